"""A host's SFTP channels: one that stays open, and extra ones for the length of a large transfer."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import asyncssh

from longline.core.errors import Unsupported
from longline.ssh.channel import MAX_DROPPED
from longline.ssh.link import Link
from longline.ssh.sftp import Sftp
from longline.ssh.sftp_pulse import Pulse


class SftpChannels:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._pulse = Pulse()
        self._opening = asyncio.Lock()
        self._kept: Sftp | None = None

    @property
    def is_warm(self) -> bool:
        return self._kept is not None and self._kept.is_open

    @property
    def round_trip_s(self) -> float:
        return self._pulse.round_trip_s

    async def kept(self) -> Sftp:
        async with self._opening:
            if self._kept is None or not self._kept.is_open:
                sftp, slot = await self._link.open(self._start)
                sftp.ended.add_done_callback(lambda _: slot.release())
                try:
                    await sftp.handshake()
                except BaseException:
                    sftp.close()
                    raise
                self._kept = sftp
            return self._kept

    @asynccontextmanager
    async def extra(self) -> AsyncIterator[Sftp | None]:
        """None when the connection has no channel to spare."""
        opened = await self._link.open_optional(self._start)
        if opened is None:
            yield None
            return
        sftp, slot = opened
        sftp.ended.add_done_callback(lambda _: slot.release())
        try:
            await sftp.handshake(like=self._kept)
            yield sftp
        finally:
            sftp.close()

    def close(self) -> None:
        if self._kept:
            self._kept.close()

    async def _start(self, connection: asyncssh.SSHClientConnection) -> Sftp:
        if "dropbear" in connection.get_extra_info("server_version", ""):
            for _ in range(MAX_DROPPED):
                with suppress(Unsupported):  # a channel that it drops looks like a refusal
                    return await Sftp.start(connection, self._link.host.name, self._pulse)
        return await Sftp.start(connection, self._link.host.name, self._pulse)
