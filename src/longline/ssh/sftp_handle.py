"""An open file or directory on a host."""

import asyncio
from collections.abc import Callable

Reply = asyncio.Future


class Handle:
    """It is closed on the host even if its opener was cancelled before the answer."""

    def __init__(self, opening: Reply[bytes], close: Callable[[bytes], Reply[None]]) -> None:
        self._close = close
        self._opening = opening
        self._closing: Reply[None] | None = None

    async def opened(self) -> bytes:
        await asyncio.wait([self._opening])
        return self._opening.result()

    def close(self) -> Reply[None]:
        self._closing = self._closing or self._close(self._opening.result())
        return self._closing

    def abandon(self) -> None:
        if not self._opening.done():
            self._opening.add_done_callback(lambda _: self.abandon())
        elif not self._opening.exception():
            self.close()
