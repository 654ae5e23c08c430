"""Private OpenSSH and Dropbear servers, for root and plain users alike."""

import getpass
import os
import pwd
import shlex
import subprocess
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil
import pytest

from longline.demo.host import LOOPBACK, write_key
from tests.rig.machine import free_port, kill, need, started_through

SFTP_SERVERS = [
    "/usr/lib/openssh/sftp-server",
    "/usr/libexec/openssh/sftp-server",
    "/usr/libexec/sftp-server",
    "/usr/lib/ssh/sftp-server",
]


class Daemon:
    """A server process with its own port, keys, log and home folder."""

    READY: str
    LOGIN: str

    def __init__(self, folder):
        self.folder = Path(folder)
        self.home = self.folder / "home"
        self.home.mkdir(parents=True, exist_ok=True)
        self.username = getpass.getuser()
        self.port = free_port()
        self.key_file = self.folder / "client_key"
        self.host_key_file = self.folder / "host_key"
        self.authorized_keys = self.home / ".ssh" / "authorized_keys"
        self._log_file = self.folder / "log"
        self._log_file.touch()
        self._process = None
        self._new_host_key()

    def entry(self, **extra):
        entry = {"host": LOOPBACK, "port": self.port, "username": self.username, "key_file": str(self.key_file)}
        return {key: value for key, value in (entry | extra).items() if value is not None}

    def authorize(self, public_key_line):
        with self.authorized_keys.open("a") as file:
            print(public_key_line.strip(), file=file)

    def log(self):
        return self._log_file.read_text(errors="replace")

    def logins(self):
        return self.log().count(self.LOGIN)

    def start(self):
        starts = self.log().count(self.READY)
        argv, env = self._command()
        with self._log_file.open("ab") as log:
            self._process = subprocess.Popen(
                argv, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        while self.log().count(self.READY) == starts:
            assert self._process.poll() is None, f"{argv[0]} did not start:\n{self.log()}"
            time.sleep(0.002)

    def stop(self):
        """Kill the server and its connections. Commands go on running, as after a real crash."""
        if self._process:
            listener = psutil.Process(self._process.pid)
            servers = [listener]
            for child in listener.children(recursive=True):
                with suppress(psutil.Error):
                    if child.name().startswith(("sshd", "dropbear")) or child.ppid() == listener.pid:
                        servers.append(child)
            kill(servers)
            self._process.wait()
            self._process = None

    def restart(self):
        self.stop()
        self.start()

    def rekey(self):
        self._new_host_key()
        self.restart()

    def __enter__(self):
        self.authorize(write_key(self.key_file).export_public_key().decode())
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        kill(started_through(self.port))

    def _new_host_key(self):
        self.fingerprint = write_key(self.host_key_file).get_fingerprint()

    def _command(self):
        raise NotImplementedError


class Sshd(Daemon):
    """OpenSSH. Keyword arguments are sshd_config options; change `.options` and restart to apply others."""

    READY = "Server listening on"
    LOGIN = "Accepted "

    def __init__(self, folder, **options):
        self._program = need("sshd")
        super().__init__(folder)
        self.options = options
        self.authorized_keys = self.folder / "authorized_keys"
        # sshd starts a session in the account's real home, whatever HOME says.
        enter_home = f"cd {shlex.quote(str(self.home))}\n"
        (self.home / ".profile").write_text(enter_home)
        real_home = shlex.quote(pwd.getpwnam(self.username).pw_dir)
        for name in (".bashrc", ".zshenv"):
            (self.home / name).write_text(f'[ "$PWD" != {real_home} ] || [ "$SHLVL" -gt 1 ] || {enter_home}')

    def _command(self):
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)  # sshd's empty chroot
        config = self.folder / "sshd_config"
        config.write_text(self._config())
        argv = [self._program, "-D", "-e", "-f", str(config)]
        if _has_penalties(self._program):
            argv += ["-o", "PerSourcePenalties=no"]  # from 9.8, failed logins would lock the tests out
        return argv, {}

    def _config(self):
        sftp_server = next(filter(os.path.exists, SFTP_SERVERS), "internal-sftp")
        own_login = {"AuthorizedKeysFile": f'"{self.authorized_keys}"', "SetEnv": f'"HOME={self.home}"'}
        own_login |= {key: self.options[key] for key in own_login.keys() & self.options.keys()}
        every_login = {
            "ListenAddress": f"{LOOPBACK}:{self.port}",
            "HostKey": f'"{self.host_key_file}"',
            "PidFile": "none",
            "UsePAM": False,
            "StrictModes": False,
            "PermitRootLogin": "prohibit-password",
            "PermitUserRC": False,
            "PrintMotd": False,
            "PrintLastLog": False,
            "KbdInteractiveAuthentication": False,
            "MaxStartups": 200,
            "Subsystem": f"sftp {sftp_server}",
        } | self.options
        return _lines(every_login) + f"Match User {self.username}\n" + _lines(own_login)


@cache
def _has_penalties(sshd):
    probe = subprocess.run([sshd, "-t", "-f", os.devnull, "-o", "PerSourcePenalties=no"], capture_output=True)
    return b"Bad configuration option" not in probe.stderr


def _lines(options):
    text = ""
    for key, values in options.items():
        for value in values if isinstance(values, list) else [values]:
            if value is not None:
                text += f"{key} {('yes' if value else 'no') if isinstance(value, bool) else value}\n"
    return text


class Dropbear(Daemon):
    """Dropbear, for logins by key. It has no setting for a home folder, so nss_wrapper shows it another passwd file."""

    READY = "Not backgrounding"
    LOGIN = "auth succeeded"

    def __init__(self, folder, *flags):
        self._program = need("dropbear")
        found = [*Path("/usr").glob("lib*/libnss_wrapper.so"), *Path("/usr/lib").glob("*/libnss_wrapper.so")]
        self._wrapper = str(found[0]) if found else pytest.skip("nss_wrapper is not installed")
        super().__init__(folder)
        self.flags = flags
        self.authorized_keys.parent.mkdir(mode=0o700)
        self.home.chmod(0o755)
        self.authorized_keys.touch(0o600)

    def entry(self, **extra):
        self._write_passwd()  # the entry may be for an account made since the start
        return super().entry(**extra)

    def _write_passwd(self):
        draft = self.folder / "passwd.new"
        with draft.open("w") as file:
            for user in pwd.getpwall():
                home = self.home if user.pw_name == self.username else user.pw_dir
                print(user.pw_name, "*", user.pw_uid, user.pw_gid, "", home, user.pw_shell, sep=":", file=file)
        return draft.replace(self.folder / "passwd")

    def _command(self):
        key = self.folder / "host_key.dropbear"
        convert = [need("dropbearconvert"), "openssh", "dropbear", self.host_key_file, key]
        subprocess.run(convert, check=True, capture_output=True)
        argv = [self._program, "-F", "-E", "-m", "-r", key, "-P", self.folder / "pid", "-p", f"{LOOPBACK}:{self.port}"]
        env = {
            "LD_PRELOAD": self._wrapper,
            "NSS_WRAPPER_PASSWD": str(self._write_passwd()),
            "NSS_WRAPPER_GROUP": "/etc/group",
        }
        return [*argv, *self.flags], env
