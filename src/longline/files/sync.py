"""Carrying out a plan. An entry that fails is noted and the rest go on; a lost link or a full disk ends it."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import groupby

from longline.core.errors import ConnectionFailed, LonglineError, OutcomeUnknown
from longline.files.backend import Progress
from longline.files.failures import DiskFull
from longline.files.sync_plan import Plan
from longline.files.sync_survey import each
from longline.files.tree import WHOLE_BYTES, Step, Tree, depth, parent

_LANES = ((16 << 10, 1000), (128 << 10, 128), (WHOLE_BYTES, 16))
"""Up to which size, and how many at a time: at most 16 MiB are held."""
_STREAMS = 3
_OWNER_ALL = 0o700


class Sync:
    def __init__(self, plan: Plan, source: Tree, target: Tree, progress: Progress) -> None:
        self.failures: dict[bytes, LonglineError] = {}
        self.copied = self.removed = 0
        self._plan = plan
        self._source = source
        self._target = target
        self._progress = progress
        self._done_bytes, self._total_bytes = 0, plan.size
        self._blocked: set[bytes] = set()
        """What stands at these paths is not what the plan expects, and may be a link. Nothing goes there or below."""

    async def run(self) -> None:
        plan, target = self._plan, self._target
        await self._by_level(plan.in_the_way, self._remove, deepest_first=True)
        self._blocked.update(self.failures)
        await self._by_level(plan.folders, self._make_folder, deepest_first=False)
        await self._copy_files()
        # Links come after everything that is written by path, so that none of that can pass through one.
        await self._all(plan.links, self._make_link, target.width)
        await each(plan.litter, partial(self._try, lambda step: target.remove(step.path, step.new)), target.width)
        if not self.failures:
            await self._by_level(plan.extra, self._remove, deepest_first=True)
        settled = plan.folders + plan.modes
        closing = [step for step in settled if step.new.is_folder and step.mode & _OWNER_ALL != _OWNER_ALL]
        # Only its owner may set a directory's time, and others may well write there.
        await each(plan.times, partial(self._try, self._settle), target.width)
        await self._all(list(set(settled) - set(closing)), self._settle, target.width)
        await self._by_level(closing, self._settle, deepest_first=True)

    async def _copy_files(self) -> None:
        left = self._plan.files
        await self._target.prepare([step.path for step in left if step.old])
        width = min(self._source.width, self._target.width)
        for most_bytes, lane in _LANES:
            await self._all([step for step in left if step.new.stat.size <= most_bytes], self._put, min(width, lane))
            left = [step for step in left if step.new.stat.size > most_bytes]
        await self._all(left, self._stream, _STREAMS)

    async def _put(self, step: Step) -> None:
        await self._target.put(step, await self._source.read(step.path, step.new))
        self.copied += 1
        self._advance(step.new.stat.size)

    async def _stream(self, step: Step) -> None:
        counted = 0

        def progress(done: int, total: int) -> None:
            nonlocal counted
            self._advance(done - counted)
            counted = done

        await self._target.receive(step, self._source, progress)
        self.copied += 1

    async def _make_folder(self, step: Step) -> None:
        self._blocked.add(step.path)
        await self._target.make_folder(step.path, step.mode | _OWNER_ALL)
        self._blocked.discard(step.path)

    async def _make_link(self, step: Step) -> None:
        await self._target.make_link(step)
        self.copied += 1

    async def _remove(self, step: Step) -> None:
        await self._target.remove(step.path, step.new)
        self.removed += 1

    async def _settle(self, step: Step) -> None:
        await self._target.settle(step.path, step.mode, step.new.stat.mtime)

    async def _try(self, work: Callable[[Step], Awaitable[None]], step: Step) -> None:
        await self._attempt(work, step)

    async def _by_level(
        self, steps: Sequence[Step], work: Callable[[Step], Awaitable[None]], *, deepest_first: bool
    ) -> None:
        ordered = sorted(steps, key=lambda step: depth(step.path), reverse=deepest_first)
        for _, level in groupby(ordered, lambda step: depth(step.path)):
            await self._all(list(level), work, self._target.width)

    async def _all(self, steps: Sequence[Step], work: Callable[[Step], Awaitable[None]], width: int) -> None:
        async def attempt(step: Step) -> None:
            if self._blocked and (step.path in self._blocked or parent(step.path) in self._blocked):
                self._blocked.add(step.path)
            elif error := await self._attempt(work, step):
                self.failures[step.path] = error

        await each(steps, attempt, width)

    async def _attempt(self, work: Callable[[Step], Awaitable[None]], step: Step) -> LonglineError | None:
        try:
            await work(step)
        except (ConnectionFailed, OutcomeUnknown, DiskFull):
            raise
        except LonglineError as error:
            return error
        return None

    def _advance(self, count: int) -> None:
        self._done_bytes += count
        self._progress(self._done_bytes, self._total_bytes)
