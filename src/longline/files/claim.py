"""A file whose turn has come: policy allows changing it, and no other call of this process will meanwhile."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from dataclasses import dataclass, replace

from longline.core.errors import FileNotFound
from longline.files import failures
from longline.files.backend import Backend, Draft, Located, Progress, Source
from longline.files.turns import Turns


@dataclass(frozen=True)
class Claim:
    target: Located
    backend: Backend
    locate: Callable[[bytes], Awaitable[Located]]
    pipelined: bool
    """Whether reading beside a write needs no channel of its own."""
    turns: Turns

    async def again(self) -> "Claim":
        """The same claim, on the file as it is now."""
        found = await self.locate(self.target.path)
        if found.path != self.target.path:
            raise failures.changed_meanwhile(self.target.path)
        return replace(self, target=found)

    async def content(self, max_bytes: int, start: int = 0) -> bytes | None:
        """From `start` on. None if there is no file, or more than `max_bytes`."""
        if self.target.stat is None or (size := failures.regular(self.target).size) - start > max_bytes:
            return None
        if size <= start:
            return b""
        async with aclosing(self.backend.read(self.target.path, start, size)) as chunks:
            return b"".join([chunk async for chunk in chunks])

    async def require_same(self, content: bytes | None) -> None:
        """The bytes are compared too, since a host gives a file's time in whole seconds."""
        try:
            same = content is None or await self.content(len(content)) == content
        except FileNotFound:
            same = False
        if not same or (await self.again()).target.stat != self.target.stat:
            raise failures.changed_meanwhile(self.target.path)

    @asynccontextmanager
    async def still_holding(self, content: bytes | None) -> AsyncIterator[None]:
        """Around a commit, so that none through another name of the file comes between the look and the swap."""
        async with self.turns.among_equals(content):
            await self.require_same(content)
            yield

    def stage(self, source: Source, mode: int | None, progress: Progress) -> AbstractAsyncContextManager[Draft]:
        return self.backend.stage(self.target, source, mode, progress)

    @asynccontextmanager
    async def stage_and_read(
        self, source: Source, mode: int | None, progress: Progress, max_bytes: int
    ) -> AsyncIterator[tuple[Draft, bytes | None]]:
        """The old content comes in the round trips that the draft takes anyway. None if it can't be had."""

        async def read() -> bytes | None:
            try:
                return await self.content(max_bytes)
            except failures.Denied:
                return None

        reading = asyncio.create_task(read())
        try:
            if not self.pipelined:
                await reading
            async with self.stage(source, mode, progress) as draft:
                yield draft, await reading
        finally:
            if not reading.cancel() and not reading.cancelled():
                reading.exception()  # where both fail, the draft's error is the one to tell
