"""Everything that Longline holds open for one host."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from longline.commands.runner import Runner
from longline.config.model import Host
from longline.ssh.link import Link
from longline.ssh.login import Dialer

if TYPE_CHECKING:
    from longline.files.remote import RemoteFiles


class Remote:
    def __init__(self, host: Host, dialer: Dialer, on_secret: Callable[[], None]) -> None:
        """`on_secret` is called when a secret may have been fetched, so that redaction learns it."""
        self.host = host
        self.link = Link(host, dialer, on_secret)
        self.runner = Runner(self.link, on_secret)
        self._files: RemoteFiles | None = None

    @property
    def files(self) -> "RemoteFiles":
        if self._files is None:
            from longline.files.remote import RemoteFiles

            self._files = RemoteFiles(self.link, self.runner)
        return self._files

    @property
    def opaque(self) -> bool:
        """Whether, as far as is known yet, its commands are in a language that the guard can't read."""
        login = self.runner.known_login
        return self.host.transport == "device" or bool(login and login.powershell)

    async def disconnect(self) -> None:
        files, self._files = self._files, None
        if files:
            await files.close()
        await self.runner.close()
        await self.link.close()
