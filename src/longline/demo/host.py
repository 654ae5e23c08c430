"""The embedded SSH host: asyncssh's server on loopback, behaving like sshd."""

import asyncio
import getpass
import os
import shutil
import signal
from pathlib import Path
from typing import Any, Self, cast

import asyncssh
from asyncssh.channel import SSHChannel

from longline.demo.loop import LoopThread
from longline.demo.session import Session

LOOPBACK = "127.0.0.1"


def write_key(path: Path) -> asyncssh.SSHKey:
    """Make a throwaway key pair, `path` and `path.pub`."""
    key = asyncssh.generate_private_key("ssh-ed25519")
    path.touch(0o600)
    key.write_private_key(path)
    key.write_public_key(f"{path}.pub")
    return key


class EmbeddedHost:
    """Serves commands, shells, terminals, SFTP and forwards to whoever holds `key_file`, from a thread of its own.

    A subclass changes what a session does in `handle`, and how people log in through `listen_options`.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.home = folder / "home"
        self.home.mkdir(parents=True, exist_ok=True)
        self.key_file = folder / "client_key"
        self.username = getpass.getuser()
        self.port = 0
        self.connections: set[asyncssh.SSHServerConnection] = set()
        self.accepted: list[str] = []
        self._sessions: set[Session] = set()
        self._thread: LoopThread | None = None
        self._host_key = asyncssh.generate_private_key("ssh-ed25519")
        write_key(self.key_file)

    @property
    def fingerprint(self) -> str:
        return self._host_key.get_fingerprint()

    def entry(self, **extra: object) -> dict[str, object]:
        """This host as an entry under `servers:`. A key given as None is left out."""
        entry = {"host": LOOPBACK, "port": self.port, "username": self.username, "key_file": str(self.key_file)}
        return {key: value for key, value in (entry | extra).items() if value is not None}

    def logins(self) -> int:
        return len(self.accepted)

    def start(self) -> None:
        """Listen on a free port, or after `stop` on the same port again."""
        self._thread = LoopThread("embedded-host")
        self._listener = self._thread.run(self._listen())
        self.port = self._listener.get_port()

    def stop(self) -> None:
        """Drop every connection and kill the commands that still run."""
        if self._thread:
            self._thread.run(self._shut_down())
            self._thread.close()
            self._thread = None

    def restart(self) -> None:
        self.stop()
        self.start()

    def rekey(self) -> None:
        """Come back with another host key, as a rebuilt host does."""
        self._host_key = asyncssh.generate_private_key("ssh-ed25519")
        self.restart()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def listen_options(self) -> dict[str, Any]:
        """The arguments of `asyncssh.listen`."""
        return {
            "server_factory": lambda: Connection(self),
            "server_host_keys": [self._host_key],
            "authorized_client_keys": f"{self.key_file}.pub",
            "encoding": None,
            "line_editor": False,
            "agent_forwarding": False,
            "gss_host": None,
            "config": None,
        }

    def open_session(self) -> Session:
        return Session(self._serve, self.open_sftp, sftp_version=3, allow_scp=False)

    def open_sftp(self, channel: SSHChannel[bytes]) -> asyncssh.SFTPServer:
        return _Files(channel, self.home)

    async def handle(self, session: Session) -> None:
        """Serve an exec request, or a shell request when `session.command` is None."""
        shell = shutil.which("bash") or "/bin/sh"
        arguments = ["-l"] if session.command is None else ["-c", session.command]
        peer_address, peer_port = session.get_extra_info("peername")
        env = {
            "HOME": str(self.home),
            "USER": self.username,
            "LOGNAME": self.username,
            "SHELL": shell,
            "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "SSH_CLIENT": f"{peer_address} {peer_port} {self.port}",
            "SSH_CONNECTION": f"{peer_address} {peer_port} {LOOPBACK} {self.port}",
        }
        if session.term_type:
            env["TERM"] = session.term_type
        await session.run([shell, *arguments], self.home, env)

    async def _serve(self, process: asyncssh.SSHServerProcess[bytes]) -> None:
        session = cast(Session, process)
        self._sessions.add(session)
        try:
            await self.handle(session)
        finally:
            self._sessions.discard(session)
            session.close()

    async def _listen(self) -> asyncssh.SSHAcceptor:
        return await asyncssh.listen(LOOPBACK, self.port, reuse_address=True, **self.listen_options())

    async def _shut_down(self) -> None:
        self._listener.close()
        for connection in list(self.connections):
            connection.abort()
        while running := [session for session in self._sessions if session.pid]:
            for session in running:
                session.signal_group(signal.SIGKILL)
            await asyncio.sleep(0.005)


class Connection(asyncssh.SSHServer):
    """One client's connection to the embedded host."""

    def __init__(self, host: EmbeddedHost) -> None:
        self.host = host

    def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
        self.connection = conn
        self.host.connections.add(conn)

    def connection_lost(self, exc: Exception | None) -> None:
        self.host.connections.discard(self.connection)

    def auth_completed(self) -> None:
        self.host.accepted.append(self.connection.get_extra_info("username"))

    def session_requested(self) -> Session:
        return self.host.open_session()

    def connection_requested(self, dest_host: str, dest_port: int, orig_host: str, orig_port: int) -> bool:
        return True


class _Files(asyncssh.SFTPServer):
    """The machine's real files, with relative paths starting at the host's home folder."""

    def __init__(self, channel: SSHChannel[bytes], home: Path) -> None:
        super().__init__(cast("asyncssh.SSHServerChannel[bytes]", channel))
        self._home = os.fsencode(home)

    def map_path(self, path: bytes) -> bytes:
        return os.path.join(self._home, path)
