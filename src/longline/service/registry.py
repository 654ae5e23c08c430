"""The ids that callers hold, with their caps and expiry."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from operator import attrgetter
from time import monotonic
from typing import TypeVar

from longline.core.errors import IdNotFound, LimitReached
from longline.core.tasks import Tasks
from longline.service.action import Job
from longline.service.demand import Caller
from longline.service.handles import Handle
from longline.service.runs import Run

H = TypeVar("H", bound=Handle)

# Each for one caller, so that none can crowd out another.
MAX_ACTIVE_RUNS = 256
MAX_FINISHED_RUNS = 100
MAX_SPOOLED_BYTES = 512 << 20

KEPT_S = 24 * 3600
"""After its end, so that callers who have left hold nothing for ever."""


class Registry:
    def __init__(self) -> None:
        self._runs: dict[str, Run] = {}
        self._handles: dict[str, Handle] = {}
        self._tasks = Tasks()
        self._watchers: dict[str, asyncio.Task[None]] = {}

    def __iter__(self) -> Iterator[Run]:
        return iter(list(self._runs.values()))

    def runs(self, owner: str) -> list[Run]:
        return [run for run in self._runs.values() if run.owner == owner]

    def jobs_at_work(self) -> list[Job]:
        return [job for run in self for part in run.parts if not part.done for job in part.job.with_partners]

    def make_room(self, caller: Caller) -> None:
        """Forget those of this caller's runs that ended longest ago, or refuse if it has too many at work."""
        for run in self:
            if run.owner != caller.owner and run.done and monotonic() - run.ended_at > KEPT_S:
                self.forget(run)
        runs = self.runs(caller.owner)
        finished = sorted((run for run in runs if run.done), key=attrgetter("ended_at"), reverse=True)
        if len(runs) - len(finished) >= MAX_ACTIVE_RUNS:
            raise LimitReached(f"{MAX_ACTIVE_RUNS} runs are at work already.", "Wait for some, or stop them.")
        spooled = 0
        for age, run in enumerate(finished):
            spooled += sum(part.output.spooled for part in run.parts)
            if age >= MAX_FINISHED_RUNS or (age and spooled > MAX_SPOOLED_BYTES):
                self.forget(run)

    def add(self, run: Run) -> None:
        self._runs[run.id] = run

    def find(self, caller: Caller, id_: str) -> Run:
        run = self._runs.get(id_)
        if run is None or run.owner != caller.owner:
            raise IdNotFound(
                f"There is no {id_[:80]!r}: it was closed, or has expired.", "ssh_hosts lists what is open."
            )
        return run

    def forget(self, run: Run) -> None:
        self._runs.pop(run.id, None)
        run.discard()

    def handles(self, owner: str | None = None) -> list[Handle]:
        return [handle for handle in self._handles.values() if owner in (None, handle.owner)]

    def handle(self, caller: Caller, id_: str, kind: type[H]) -> H:
        handle = self._handles.get(id_)
        if not isinstance(handle, kind) or handle.owner != caller.owner:
            raise kind.missing(id_)
        return handle

    @asynccontextmanager
    async def opening(self, handle: Handle) -> AsyncIterator[None]:
        """Keep `handle` if the block that opens it succeeds, and close it if not."""
        kin = [other for other in self.handles(handle.owner) if other.kind == handle.kind]
        if len(kin) >= handle.cap:
            dead = next((other for other in kin if not other.alive and not other.busy), None)
            if dead is None:
                raise LimitReached(f"{handle.cap} {handle.noun}s are open already.", "Close one with ssh_close.")
            self._handles.pop(dead.id)
            self._tasks.start(self.close_handle(dead))
        self._handles[handle.id] = handle
        try:
            async with handle.turn():
                yield
        except BaseException:
            await self.close_handle(handle)
            raise
        self._watchers[handle.id] = self._tasks.start(self._expire(handle))

    async def close_handle(self, handle: Handle) -> str:
        self._handles.pop(handle.id, None)
        if watcher := self._watchers.pop(handle.id, None):
            watcher.cancel()
        return await asyncio.shield(self._tasks.start(handle.close()))

    async def close(self, seconds: float) -> None:
        if closing := [self._tasks.start(self.close_handle(handle)) for handle in self.handles()]:
            await asyncio.wait(closing, timeout=seconds)
        await self._tasks.close()

    async def _expire(self, handle: Handle) -> None:
        while (left := handle.idle_since + handle.idle_limit_s - monotonic()) > 0 or handle.busy:
            await asyncio.sleep(left if left > 0 else handle.idle_limit_s)
        self._watchers.pop(handle.id, None)
        await self.close_handle(handle)
