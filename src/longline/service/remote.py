"""Everything that Longline holds open for one host."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from longline.commands.device import DeviceRunner
from longline.commands.interactive import ShellRunner
from longline.commands.interactive_runner import Transport, unsupported
from longline.commands.runner import Runner
from longline.commands.session import Session
from longline.config.model import Host
from longline.ssh.link import Link
from longline.ssh.login import Dialer

if TYPE_CHECKING:
    from longline.files.remote import RemoteFiles
    from longline.service.status import Status

_TRANSPORTS: dict[str, Callable[[Link, Callable[[], None]], Transport]] = {"shell": ShellRunner, "device": DeviceRunner}


class Remote:
    def __init__(self, host: Host, dialer: Dialer, on_secret: Callable[[], None]) -> None:
        """`on_secret` is called when a secret may have been fetched, so that redaction learns it."""
        self.host = host
        self.link = Link(host, dialer, on_secret)
        self.runner = _TRANSPORTS.get(host.transport, Runner)(self.link, on_secret)
        self.summary: Status | None = None
        """The latest, not redacted."""
        self._files: RemoteFiles | None = None

    def channels(self, purpose: str) -> Runner:
        """The runner, for work that needs channels of its own. A host with a single terminal has none to give."""
        if not isinstance(self.runner, Runner):
            raise unsupported(self.host, purpose, "Use ssh_exec or ssh_inspect.")
        return self.runner

    @property
    def files(self) -> "RemoteFiles":
        if self._files is None:
            from longline.files.remote import RemoteFiles

            self._files = RemoteFiles(self.link, self.channels("the file tools"))
        return self._files

    @property
    def opaque(self) -> bool:
        """Whether, as far as is known yet, its commands are in a language that the guard can't read."""
        login = self.runner.known_login
        return self.host.transport == "device" or bool(login and login.powershell)

    def new_session(self) -> Session:
        return Session(self.channels("sessions"), self.host.name)

    async def disconnect(self) -> None:
        files, self._files = self._files, None
        if files:
            await files.close()
        await self.runner.close()
        await self.link.close()
