"""Changes to one file take turns, whichever backend makes them."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from weakref import WeakValueDictionary


class Turns:
    def __init__(self) -> None:
        self._locks: WeakValueDictionary[bytes, asyncio.Lock] = WeakValueDictionary()
        self._changed_since: dict[object, set[bytes]] = {}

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
