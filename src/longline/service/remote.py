"""Everything that Longline holds open for one host."""

from typing import TYPE_CHECKING

from longline.commands.runner import Runner
from longline.config.model import Host
from longline.ssh.link import Link
from longline.ssh.login import Dialer

if TYPE_CHECKING:
    from longline.files.remote import RemoteFiles


class Remote:
    def __init__(self, host: Host, dialer: Dialer) -> None:
        self.host = host
        self.link = Link(host, dialer)
        self.runner = Runner(self.link)
        self._files: RemoteFiles | None = None

    @property
    def files(self) -> "RemoteFiles":
        if self._files is None:
            from longline.files.remote import RemoteFiles

            self._files = RemoteFiles(self.link, self.runner)
        return self._files

    async def disconnect(self) -> None:
        files, self._files = self._files, None
        if files:
            await files.close()
        await self.runner.close()
        await self.link.close()
