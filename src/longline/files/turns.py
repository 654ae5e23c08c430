"""Changes to one file take turns, whichever backend or host entry makes them."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from weakref import WeakValueDictionary

from longline.config.model import Host


class Turns:
    def __init__(self) -> None:
        self._locks: WeakValueDictionary[bytes, asyncio.Lock] = WeakValueDictionary()
        self._changed_since: dict[object, set[bytes]] = {}

    def among_equals(self, content: bytes | None) -> asyncio.Lock:
        """For all files that hold this. SFTP can't tell which of them are hard links to one."""
        return self._locks.setdefault(b"\0" + hashlib.sha256(content or b"").digest(), asyncio.Lock())

    @contextmanager
    def queue(self) -> Iterator[Callable[[bytes], AbstractAsyncContextManager[bool]]]:
        """Entered before the file is located. Its turn says whether another change has come between."""

        @asynccontextmanager
        async def turn(path: bytes) -> AsyncIterator[bool]:
            async with self._locks.setdefault(path, asyncio.Lock()):
                try:
                    yield path in self._changed_since[turn]
                finally:
                    for changed in self._changed_since.values():
                        changed.add(path)

        self._changed_since[turn] = set()
        try:
            yield turn
        finally:
            del self._changed_since[turn]


_MACHINES: WeakValueDictionary[tuple[str, ...], Turns] = WeakValueDictionary()


def turns_on(host: Host) -> Turns:
    """Shared by the entries that lead to one address, such as one for each account."""
    return _MACHINES.setdefault(tuple(hop.endpoint for hop in host.route), Turns())
