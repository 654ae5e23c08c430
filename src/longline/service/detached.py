"""Detached runs as their callers see them. The host has the truth, and is asked only while somebody waits."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from time import monotonic
from typing import TYPE_CHECKING

from longline.core.errors import ConnectionFailed, HostNotFound, LonglineError, OutcomeUnknown, StoreFailed, Unsupported
from longline.core.results import Exit
from longline.core.tasks import Tasks, set_within
from longline.service.demand import Caller, Demand
from longline.service.detached_start import ending, folder, place
from longline.service.masking import masked
from longline.service.runs import Part, Run
from longline.shell.detached import LAYOUT, State
from longline.store.detached import Detached

if TYPE_CHECKING:
    from longline.commands.detached import Folder
    from longline.service.door import Service

log = logging.getLogger(__name__)

MAX_CACHED_RUNS = 16
RETRY_S = 1
_NET = {
    "armed": "its rollback is armed, and will run: only the call that made the change can disarm it",
    "fired": "its rollback is running",
    "disarmed": "a new login succeeded, and the rollback was disarmed",
}


class DetachedPart(Part):
    """A local copy of what one host keeps of a run."""

    def __init__(self, plain: Part, row: Detached) -> None:
        from longline.commands.detached import Transcript

        super().__init__(plain.job, 0)
        self.row = row
        self.transcript = Transcript(self.output, (row.seen_at, row.seen_past))
        self.trouble: LonglineError | None = None
        """Why the latest look at the host failed."""
        self.looked = asyncio.Event()
        self.watchers = 0
        self.watching: asyncio.Task[None] | None = None
        self.final = False
        self.resumed = False
        self._began = monotonic()
        self._seconds = time.time() - row.started

    @property
    def seconds(self) -> float:
        return self._seconds if self.done else time.time() - self.row.started

    async def in_contact(self, seconds: float) -> None:
        """Raises unless the host is answering, or does within `seconds`: only it can say that the run goes on."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self.trouble and self.trouble.retriable and not self.done:
                    self.output.changed.clear()
                    await self.output.changed.wait()
        if self.trouble and not self.done:
            raise self.trouble

    def take(self, state: State) -> None:
        if not self.resumed:
            self.resumed, self.seen = True, self.transcript.seen or 0
        self._seconds = state.seconds or self._seconds
        self.trouble = None
        self.output.notes[:] = [_NET[state.net]] if state.net in _NET else []
        if self.transcript.disk_filled:
            self.output.note("the host's disk filled up, and the rest of the output was lost")
        if state.settled:
            end = ending(state)
            self.result, self.error = (end, None) if isinstance(end, Exit) else (None, end)
            self.final = not state.lingers and state.how != "missing"
            self.ended_at = self.ended_at or monotonic()
            self.output.finish()
        else:
            self.result = self.error = self.ended_at = None
        self.output.changed.set()


class DetachedRun(Run):
    """Its parts are detached, except on hosts where the call that began it has failed or is still at work."""

    def __init__(self, caller: Caller, id_: str, summary: str, parts: Sequence[Part]) -> None:
        super().__init__(caller, summary, parts)
        self.id, self.mentioned = id_, True

    @property
    def done(self) -> bool:
        return all(part.done for part in self.parts)

    @property
    def seconds(self) -> float:
        return max(part.seconds for part in self.parts)


class Detachments:
    def __init__(self, service: "Service", new_part: Callable[[Caller, str, Demand], Part]) -> None:
        self._service = service
        self._new_part = new_part
        self._cache: dict[str, dict[str, DetachedPart]] = {}
        self._tasks = Tasks()

    def rows(self, caller: Caller, id_: str) -> list[Detached]:
        """A broken store must not keep an ordinary run from being read or stopped."""
        try:
            rows = self._service.store.detached.find(caller.owner, id_)
        except StoreFailed:
            if self._first(id_):
                return []
            raise
        hidden = self._service.hidden_from(caller) if rows else ()
        if rows and all(row.host in hidden for row in rows):
            raise HostNotFound(f"No host of {id_} is open to this caller any more.")
        return [row for row in rows if row.host not in hidden]

    def find(self, caller: Caller, id_: str) -> Run:
        """Any run of this caller's, detached or not."""
        rows = self.rows(caller, id_)
        if not rows:
            return self._service.registry.find(caller, id_)
        first = self._first(id_)
        parts = {part.host: part for part in first.parts} if first else {}
        cached = self._cache[id_] = self._cache.pop(id_, {})
        for row in rows:
            if row.host not in parts or parts[row.host].handed_over:
                try:
                    parts[row.host] = cached[row.host] = cached.get(row.host) or self._load(caller, row)
                except HostNotFound:
                    if len(rows) == 1:
                        raise
        self._trim()
        if not parts:
            raise HostNotFound(f"No host of {id_} is registered any more.")
        if first and not any(isinstance(part, DetachedPart) for part in parts.values()):
            return first
        return DetachedRun(caller, id_, rows[0].summary, list(parts.values()))

    @asynccontextmanager
    async def attending(self, parts: Sequence[Part], patience_s: float) -> AsyncIterator[None]:
        """Inside, the detached ones are up to date and follow their hosts. What is seen there is remembered."""
        ours = [part for part in parts if isinstance(part, DetachedPart)]
        for part in ours:
            part.watchers += 1
            if not part.final and (part.watching is None or part.watching.done()):
                part.looked.clear()
                part.watching = self._tasks.start(self._watch(part))
        try:
            await asyncio.gather(*(set_within(part.looked, patience_s) for part in ours))
            for part in ours:
                if not part.looked.is_set():
                    self._failed(part, ConnectionFailed("It has not answered in full yet."))
            yield
        finally:
            for part in ours:
                part.watchers -= 1
                if not part.watchers and part.watching:
                    part.watching.cancel()
                    part.watching = None
                mark = part.transcript.bookmark(part.seen)
                if part.resumed and mark != (part.row.seen_at, part.row.seen_past):
                    part.row.seen_at, part.row.seen_past = mark
                    self._save(part)

    async def stop(self, caller: Caller, id_: str, patience_s: float) -> Run:
        """Stop it on every host, fetch the last of its output, and remove its files."""
        first, started = self._first(id_), {row.host for row in self.rows(caller, id_)}
        if first and first.owner == caller.owner:
            for part in first.parts:  # a start that is under way could otherwise arrive after its stop
                if part.host not in started or len(part.job.demand.commands) > 1:
                    part.stop()
            await first.wait(patience_s)
        run = self.find(caller, id_)
        if stops := [self._tasks.start(self._stop(part)) for part in run.parts if isinstance(part, DetachedPart)]:
            await asyncio.wait(stops, timeout=patience_s)
        return run

    async def close(self) -> None:
        await self._tasks.close()
        self._trim(0)

    def _first(self, id_: str) -> Run | None:
        """The run of the call that began it, if this process still has that."""
        return next((run for run in self._service.registry if run.id == id_), None)

    def _load(self, caller: Caller, row: Detached) -> DetachedPart:
        if row.layout > LAYOUT:
            raise Unsupported(f"{row.run} was started by a newer Longline.", "Upgrade this one.")
        self._require_host(row)
        return DetachedPart(self._new_part(caller, row.host, Demand(row.summary, sudo=bool(row.sudo))), row)

    def _require_host(self, row: Detached) -> None:
        host = self._service.config.hosts.get(row.host)
        if host is None or place(host) != row.place:
            raise HostNotFound(f"{row.run} was started on {row.host} ({row.place}), which is no longer registered.")

    def _folder(self, part: DetachedPart) -> "Folder":
        self._require_host(part.row)
        part.job.remote = self._service.fleet.remote(self._service.config.hosts[part.host])
        return folder(part.job.remote, part.row)

    async def _watch(self, part: DetachedPart) -> None:
        while True:
            try:
                await self._folder(part).follow(part.transcript, lambda state: self._learn(part, state))
                return
            except LonglineError as error:
                self._failed(part, error)
                if part.done or not isinstance(error, ConnectionFailed):
                    return
            await asyncio.sleep(RETRY_S)

    async def _stop(self, part: DetachedPart) -> None:
        lingered = isinstance(part.result, Exit) and part.result.lingers
        part.trouble = ConnectionFailed(f"{part.host} has not confirmed the stop of {part.row.run} yet.")
        try:
            await self._folder(part).order("stop")
            async with self.attending([part], self._service.config.reply_after_s):
                if part.watching:
                    await asyncio.wait([part.watching], timeout=self._service.config.reply_after_s)
            if part.final:
                part.trouble = None
                with suppress(LonglineError):  # the host's own sweep gets it later
                    await self._folder(part).order("remove")
                if lingered:
                    part.output.note("the child that it had left in the background was stopped")
        except LonglineError as error:
            self._failed(part, error, "was not stopped, or its stop was not confirmed")

    def _learn(self, part: DetachedPart, state: State) -> None:
        row = part.row
        known = State.parse(row.state) if row.state else State()
        if state.how == "missing" and known.settled and known.how != "missing":
            part.take(replace(known, lingers=False))
            part.output.note("its output is no longer on the host")
        else:
            part.take(state)
            if not part.looked.is_set() or state.settled:
                row.state, row.ended = str(state), state.settled
                self._save(part)
            if state.settled and (state.how, state.net) != (known.how, known.net):
                self._service.gate.conclude(row.audit, part)
                part.job.remote.runner.changed()
        part.looked.set()

    def _failed(self, part: DetachedPart, error: LonglineError, what: str = "could not be looked at") -> None:
        cause = error.message
        for untrue_here in ("Nothing was started.", "Nothing was run.", "The command was not started."):
            cause = cause.replace(untrue_here, "")
        kind = ConnectionFailed if isinstance(error, OutcomeUnknown) else type(error)
        message = f"The detached run {what}. {cause.strip()}"
        if part.row.ended and not part.done and part.row.state:
            part.take(State.parse(part.row.state))
            part.final = part.resumed = False
        part.trouble = masked(kind(message, error.suggestion, output=error.output), self._service.redactor.text)
        part.output.notes[:] = [part.trouble.message]
        part.looked.set()

    def _save(self, part: DetachedPart) -> None:
        try:
            self._service.store.detached.update(part.row)
        except LonglineError as error:  # the host still knows, and the caller must hear what it said
            log.error("What was learnt of %s is not in the store: %s", part.row.run, error.message)

    def _trim(self, keep: int = MAX_CACHED_RUNS) -> None:
        for id_ in list(self._cache)[: max(0, len(self._cache) - keep)]:
            if not any(part.watchers for part in self._cache[id_].values()):
                for part in self._cache.pop(id_).values():
                    part.output.close()


def last_known(row: Detached) -> str:
    """A few words for a list, without asking the host."""
    state = State.parse(row.state) if row.state else State()
    if not state.settled:
        return "running when last seen"
    end = ending(state)
    return f"exit {end.code}" if isinstance(end, Exit) else f"failed {end.code}"
