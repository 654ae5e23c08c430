"""What is measured. A row prepares one peer, then gives samples in seconds, one burst for each turn."""

import secrets
import shlex
import time
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from bench.client import StdioClient
from bench.files import FILE_ROWS
from bench.fleet import FanOut
from bench.peers import HOST, environment
from bench.timing import expect, timed

PAUSE_S = 0.25
WARM_UP_CALLS = 5  # enough to use up whatever a server prepared while it was another's turn


def reading(run, file, token):
    file.write_text(token)
    seconds, result = timed(lambda: run(f"cat {shlex.quote(str(file))}"))
    expect(result, (0, token))
    return seconds


def writing(run, file, token):
    seconds, result = timed(lambda: run(f"echo {token} > {shlex.quote(str(file))}"))
    expect((result, file.read_text()), ((0, ""), f"{token}\n"))
    return seconds


@dataclass(frozen=True)
class Command:
    work: Callable
    round_trip_ms: int
    paused: bool
    target: float
    in_session: bool = False
    """Longline's commands run in a session. A peer that has none runs them as ever."""
    baseline = "mcp-ssh-multi"

    @property
    def name(self):
        link = f"{self.round_trip_ms} ms" if self.round_trip_ms else "loopback"
        kind = "Session command" if self.in_session else "Command"
        return f"{kind}, {self.work.__name__}, {link}, {'with a pause' if self.paused else 'back to back'}"

    def suits(self, peer):
        return peer.run is not None

    @contextmanager
    def prepare(self, peer, argv, entry, folder):
        with StdioClient(argv, environment(folder, {HOST: entry}), folder) as client:
            run = partial(peer.run, client)
            if self.in_session and peer.name == "Longline":
                run = partial(run, session=client.call("ssh_session").split()[0])

            def sample():
                if self.paused:
                    time.sleep(PAUSE_S)
                return self.work(run, folder / "data", secrets.token_hex(8))

            def burst():
                if self.paused:
                    return [sample() for _ in range(4)]
                return [sample() for _ in range(WARM_UP_CALLS + (10 if self.round_trip_ms else 60))][WARM_UP_CALLS:]

            sample()  # logs in
            yield burst


@dataclass(frozen=True)
class Start:
    name = "Start to `tools/list`"
    round_trip_ms = 0
    baseline = "empty SDK server"
    target = 1.0

    def suits(self, peer):
        return peer.name not in ("parallel ssh", "rsync")

    @contextmanager
    def prepare(self, peer, argv, entry, folder):
        env = environment(folder, {HOST: entry})

        def sample():
            start = time.perf_counter()
            with StdioClient(argv, env, folder) as client:
                expect(bool(client.request("tools/list")["tools"]), True)
                return time.perf_counter() - start

        sample()  # compiles the modules and fills the disk cache
        yield lambda: [sample(), sample()]


ROWS = [
    *(
        Command(work, round_trip_ms, paused, target)
        for round_trip_ms, target in ((40, 0.55), (0, 0.65))
        for work in (reading, writing)
        for paused in (False, True)
    ),
    Command(reading, 40, paused=False, target=0.55, in_session=True),
    Command(reading, 0, paused=False, target=0.5, in_session=True),
    FanOut(reading=True, paused=False),
    FanOut(reading=True, paused=True),
    FanOut(reading=False, paused=False),
    *FILE_ROWS,
    Start(),
]
