"""Drivers of OpenSSH's clients and rsync, which start a process for each piece of work."""

import shlex
import subprocess
import time

from bench.driver import HOST, Driver
from bench.timing import expect


class Program(Driver):
    def spawn(self, *argv, stdin=""):
        done = subprocess.run(argv, input=stdin, capture_output=True, text=True, env=self.env, cwd=self.work)
        if done.returncode:
            raise RuntimeError(f"{argv[0]} exited with {done.returncode}: {done.stderr[-500:]}")
        return done.stdout


class Rsync(Program):
    """Each run logs in, as rsync does unless it is set up otherwise."""

    def configure(self):
        entry, config = self.entry, self.home / "ssh_config"
        config.write_text(
            f"HostName {entry['host']}\nPort {entry['port']}\nUser {entry['username']}\n"
            f"IdentityFile {entry['key_file']}\nIdentityAgent none\nUserKnownHostsFile {self.home}/known_hosts\n"
            f"StrictHostKeyChecking accept-new\nBatchMode yes\nLogLevel error\nControlPath {self.home}/%n\n"
        )
        self.options = ["-F", str(config)]
        return {}

    def _rsync(self, source, target):
        self.spawn("rsync", "-a", "-e", shlex.join(["ssh", *self.options]), source, target)

    def upload(self, here, there):
        self._rsync(here, f"{HOST}:{there}")

    def download(self, there, here):
        self._rsync(f"{HOST}:{there}", here)

    def upload_tree(self, here, there):
        self._rsync(f"{here}/", f"{HOST}:{there}/")

    def download_tree(self, there, here):
        self._rsync(f"{HOST}:{there}/", f"{here}/")


class ControlMaster(Rsync):
    """ssh for commands and small files, scp for large ones and rsync for directories, all through a kept master."""

    def start(self):
        for name in self.names:
            argv = ["ssh", *self.options, "-oKexAlgorithms=curve25519-sha256", "-MN", name]  # a quicker login
            master = self.enter_context(subprocess.Popen(argv, stdin=subprocess.DEVNULL, env=self.env))
            self.callback(master.terminate)
            while not (self.home / name).exists():
                expect(master.poll(), None)
                time.sleep(0.002)
        self.options.append("-oProxyCommand=false")  # so a client that misses its master can't log in by itself

    def run(self, command, stdin=""):
        return self.spawn("ssh", *self.options, HOST, command, stdin=stdin)

    def run_everywhere(self, command, line):
        argv = ["xargs", "-P", "0", "-I", "HOST", "ssh", "-n", *self.options, "HOST", command]
        return self.spawn(*argv, stdin="\n".join(self.names)).count(line)

    def read(self, path):
        return self.run(f"cat {shlex.quote(str(path))}")

    def write(self, path, content):
        self.run(f"cat > {shlex.quote(str(path))}", content)

    def upload(self, here, there):
        self.spawn("scp", *self.options, here, f"{HOST}:{there}")

    def download(self, there, here):
        self.spawn("scp", *self.options, f"{HOST}:{there}", here)
