"""What every way of running commands on a host offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from longline.commands.command import MAX_CAPTURE_BYTES, Buffer, Command, Sink
from longline.core.errors import Unsupported
from longline.core.results import Exit
from longline.shell.logins import Login
from longline.shell.posix import in_sh
from longline.ssh.link import Link


@dataclass(frozen=True)
class Captured:
    code: int | None
    stdout: bytes
    stderr: bytes


class Transport(ABC):
    def __init__(self, link: Link) -> None:
        self.known_login: Login | None = None
        self.epoch = 0
        """How often the host was disconnected on purpose, which ends its sessions."""
        self._link = link
        self._host = link.host

    @abstractmethod
    async def run(self, command: Command, sink: Sink) -> Exit:
        """Cancelling this stops the command on the host, and tells `sink` how that went."""

    @abstractmethod
    async def login(self) -> Login: ...

    @abstractmethod
    async def require_posix(self) -> None: ...

    @abstractmethod
    def changed(self) -> None: ...

    @abstractmethod
    async def close(self) -> None: ...

    async def capture(
        self, script: str, stdin: bytes = b"", *, sudo: bool = False, templated: bool = False
    ) -> Captured:
        """Run a short POSIX script of Longline's own, and return all that it prints."""
        await self.require_posix()
        return await self.collect(Command(in_sh(script), stdin=stdin, sudo=sudo, templated=templated, changes=False))

    async def collect(self, command: Command) -> Captured:
        buffer = Buffer()
        exit_ = await self.run(command, buffer)
        if buffer.overflowed:
            raise Unsupported(f"{self._host.name} answered with more than {MAX_CAPTURE_BYTES >> 20} MiB.")
        return Captured(exit_.code, bytes(buffer.stdout), bytes(buffer.stderr))
