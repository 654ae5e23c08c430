"""One command on many hosts. The hosts are entries for one sshd, each with a connection of its own."""

import re
import resource
import secrets
import shlex
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from bench.client import StdioClient
from bench.peers import environment
from bench.timing import expect, timed
from tests.rig import LONGLINE

HOSTS = 200
PAUSE_S = 2.0
SIZES = (250, 500, 1000)
SCALE_NAME = "Scale: up to 1,000 hosts"


def _names(count):
    return [f"h{number}" for number in range(count)]


@contextmanager
def _longline(count, entry, folder):
    """Gives the client, and a function that runs a command everywhere and checks that each host printed a line."""
    with StdioClient([LONGLINE], environment(folder, dict.fromkeys(_names(count), entry)), folder) as client:

        def run(command, line):
            reply = client.call("ssh_exec", host="*", command=command)
            while reply.startswith("running"):
                reply = client.call("ssh_output", run=re.search(r"run-\w+", reply)[0], wait=40)
            heading, _, *output = reply.split("\n")
            expect((heading.partition(" (")[0], output), (f"{count} hosts: {count} exit 0", [line]))

        yield client, run


@contextmanager
def _parallel_ssh(ssh, count, entry, folder):
    """A master for each host, and then all the clients at once from xargs, which adds next to nothing."""
    config = folder / "ssh_config"
    config.write_text(
        f"HostName {entry['host']}\nPort {entry['port']}\nUser {entry['username']}\nIdentityFile {entry['key_file']}\n"
        f"IdentityAgent none\nUserKnownHostsFile {folder}/known_hosts\nStrictHostKeyChecking accept-new\n"
        f"BatchMode yes\nLogLevel error\nControlPath {folder}/%n\nKexAlgorithms curve25519-sha256\n"
    )
    with ExitStack() as stack:
        for name in _names(count):
            master = stack.enter_context(subprocess.Popen([ssh, "-F", config, "-MN", name], stdin=subprocess.DEVNULL))
            stack.callback(master.terminate)
            while not (folder / name).exists():
                expect(master.poll(), None)
                time.sleep(0.002)

        def run(command, line):
            # With a ProxyCommand that fails, a client that misses its master can't log in by itself.
            argv = ["xargs", "-P", "0", "-I", "HOST", ssh, "-F", config, "-noProxyCommand=false", "HOST", command]
            done = subprocess.run(argv, input="\n".join(_names(count)), stdout=subprocess.PIPE, text=True)
            expect((done.returncode, done.stdout), (0, f"{line}\n" * count))

        yield None, run


def _sample(run, file, reading=True):
    token = secrets.token_hex(8)
    file.write_text(f"{token}\n")
    command = f"cat {shlex.quote(str(file))}" + ("" if reading else f"; : > {shlex.quote(f'{file}.seen')}")
    return timed(lambda: run(command, token))[0]


@dataclass(frozen=True)
class FanOut:
    reading: bool
    paused: bool
    round_trip_ms = 0
    baseline = "parallel ssh"
    target = 0.5

    @property
    def name(self):
        work = "reading" if self.reading else "writing"
        return f"{HOSTS} connected hosts, {work}, {'with a pause' if self.paused else 'back to back'}"

    def suits(self, peer):
        return peer.name in ("Longline", self.baseline)

    @contextmanager
    def prepare(self, peer, argv, entry, folder):
        fleet = (
            _longline(HOSTS, entry, folder) if peer.name == "Longline" else _parallel_ssh(*argv, HOSTS, entry, folder)
        )
        with fleet as (_, run):

            def sample():
                time.sleep(PAUSE_S * self.paused)
                return _sample(run, folder / "data", self.reading)

            def burst():
                samples = [sample(), sample()] if self.paused else [sample() for _ in range(4)][1:]
                time.sleep(PAUSE_S)  # what one prepares after its reply must not slow the other's turn
                return samples

            sample()  # logs in
            yield burst


def scale(entry):
    """The lines of a table of Longline alone, started under the usual soft limit of 1,024 descriptors."""
    yield "Hosts", "First command, with logins", "Next commands", "A host", "Peak memory"
    yield ["---:"] * 5
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(soft, 1024), hard))
    for count in SIZES:
        with tempfile.TemporaryDirectory() as folder, _longline(count, entry, Path(folder)) as (client, run):
            seconds, peak = [], 0
            for _ in range(5):
                seconds.append(_sample(run, Path(folder, "data")))
                peak = max(peak, _peak_bytes(client.pid))
        usual = statistics.median(seconds[1:])
        yield count, f"{seconds[0]:.1f} s", f"{usual:.2f} s", f"{usual / count * 1000:.1f} ms", f"{peak / 1e6:.0f} MB"


def _peak_bytes(pid):
    """Linux keeps the high-water mark. Elsewhere the present size has to do."""
    status = Path(f"/proc/{pid}/status")
    if status.exists():
        return int(re.search(r"VmHWM:\s+(\d+)", status.read_text())[1]) * 1024
    return psutil.Process(pid).memory_info().rss
