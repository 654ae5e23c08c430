"""Everything that Longline holds open for one host."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from typing import TYPE_CHECKING

from longline.commands.device import DeviceRunner
from longline.commands.interactive import ShellRunner
from longline.commands.interactive_runner import unsupported
from longline.commands.interactive_session import CarriedSession
from longline.commands.runner import Runner
from longline.commands.session import Session
from longline.commands.transport import Transport
from longline.config.model import Config, Host
from longline.shell.logins import Login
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
        self._dialer, self._on_secret = dialer, on_secret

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
        if login is Login.UNKNOWN:  # a switch, say. `plain` asks the host nothing, and is the user's word for a shell
            return self.host.transport != "plain"
        return bool(login and login.powershell)

    def among_many(self) -> AbstractContextManager[None]:
        """Around a fan-out: work that only prepares for the next command waits until it is over."""
        return self.runner.among_many() if isinstance(self.runner, Runner) else nullcontext()

    def new_session(self, *, carried: bool = False) -> Session | CarriedSession:
        if carried or isinstance(self.runner, ShellRunner):
            return CarriedSession(self.runner, self.host)
        return Session(self.channels("sessions"), self.host.name)

    @asynccontextmanager
    async def anew(self, config: Config) -> AsyncIterator["Remote"]:
        """A login that shares nothing with earlier ones: no connection, no jump host's either, and no back-off."""
        dialer = Dialer(config)
        remote = Remote(self.host, dialer, self._on_secret)
        try:
            await remote.link.connect()
            self._dialer.forgive(self.host)
            yield remote
        finally:
            await remote.disconnect()
            await dialer.close()

    async def disconnect(self) -> None:
        files, self._files = self._files, None
        if files:
            await files.close()
        await self.runner.close()
        await self.link.close()
