"""Real, throwaway accounts on this machine."""

import os
import pwd
import secrets
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

from longline.demo.host import write_key
from tests.rig.machine import TEST_ALL, kill, need

SUDO_RULES = {"password": "ALL=(ALL:ALL) ALL", "nopasswd": "ALL=(ALL:ALL) NOPASSWD: ALL"}
SUDOERS = Path("/etc/sudoers.d")
SPENT = "# Its account is gone.\n"


class Account:
    """Exists inside its `with` block. `sudo` is None, "password" or "nopasswd"."""

    def __init__(self, shell="bash", password=None, sudo=None):
        if not (TEST_ALL and os.geteuid() == 0):
            pytest.skip("creating an account needs root and LONGLINE_TEST_ALL=1")
        self.name = f"longline-{secrets.token_hex(4)}"
        self.shell = need("busybox" if shell == "ash" else shell)
        self.password = password or (secrets.token_urlsafe(12) if sudo == "password" else None)
        self._sudo_rule = sudo and need("sudo") and SUDO_RULES[sudo]

    def entry(self, server, **extra):
        return server.entry(**{"username": self.name, "key_file": str(self.key_file)} | extra)

    def __enter__(self):
        with ExitStack() as undo:
            folder = Path(undo.enter_context(tempfile.TemporaryDirectory(prefix=self.name)))
            folder.chmod(0o755)
            self.home = folder / "home"
            self.key_file = folder / "client_key"
            if self.shell.endswith("busybox"):  # it acts as the program that it is called by
                (folder / "ash").symlink_to(self.shell)
                self.shell = folder / "ash"
            _run(
                "useradd", "--no-create-home", "--no-log-init", "-d", self.home, "-s", self.shell, "-p", "*", self.name
            )
            undo.callback(self._remove)
            if self.password:
                _run("chpasswd", stdin=f"{self.name}:{self.password}\n")
            if self._sudo_rule:
                rule = SUDOERS / self.name
                undo.callback(rule.write_text, SPENT)
                rule.touch(0o440)
                rule.write_text(f"{self.name} {self._sudo_rule}\n")
            self._furnish_home()
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_):
        self._undo.close()

    def _furnish_home(self):
        keys = self.home / ".ssh" / "authorized_keys"
        keys.parent.mkdir(parents=True)
        write_key(self.key_file).write_public_key(keys)
        for path, mode in ((self.home, 0o755), (keys.parent, 0o700), (keys, 0o600)):
            shutil.chown(path, self.name, self.name)
            path.chmod(mode)

    def _remove(self):
        uid = pwd.getpwnam(self.name).pw_uid
        kill([process for process in psutil.process_iter(["uids"]) if process.info["uids"].real == uid])
        _run("userdel", "--force", self.name)


def remove_spent_rules():
    """Only when the tests are over: another test's sudo would complain of a file that vanishes after it is listed."""
    if TEST_ALL and os.geteuid() == 0:
        for rule in SUDOERS.glob("longline-*"):
            with suppress(FileNotFoundError):  # another pytest may be ending too
                if rule.read_text() == SPENT:
                    rule.unlink()


def _run(program, *arguments, stdin=None):
    done = subprocess.run([need(program), *arguments], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, f"{program}: {done.stderr}"
