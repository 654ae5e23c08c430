"""A run is one request at work on its hosts. It goes on whether or not anyone waits for it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from time import monotonic
from typing import Any

from longline.commands.command import NOT_STARTED
from longline.core.errors import Cancelled, CommandTimeout, LonglineError
from longline.core.ids import new_id
from longline.core.results import Exit, Launched
from longline.service.action import Job
from longline.service.demand import Caller

log = logging.getLogger(__name__)

UNREACHED_FOR_S = 2.5
SLOWER_BY_S = 10


class Part:
    """A run's share on one host. When `done`, it has a result or an error."""

    def __init__(self, job: Job, timeout_s: float) -> None:
        self.job = job
        self.host = job.host.name
        self.output = job.output
        self.result: Any = None
        self.error: LonglineError | None = None
        self.seen = 0
        """The offset up to which the output has been shown."""
        self.summarised = False
        """Whether the ends of the finished output have been shown."""
        self._timeout_s = timeout_s
        self._began: float | None = None
        self.ended_at: float | None = None
        self._deadline: asyncio.Timeout | None = None
        self._stopped = False

    @property
    def done(self) -> bool:
        return self.ended_at is not None

    @property
    def seconds(self) -> float:
        return (self.ended_at or monotonic()) - self._began if self._began else 0

    @property
    def begun(self) -> bool:
        return self._began is not None

    @property
    def succeeded(self) -> bool:
        return self.done and not self.error and not (isinstance(self.result, Exit) and self.result.code != 0)

    @property
    def handed_over(self) -> bool:
        """Of one that started something detached: whether only its host can say more."""
        unsure = self.error and self.error.code in ("OUTCOME_UNKNOWN", "CANCELLED", "COMMAND_TIMEOUT")
        return isinstance(self.result, Launched) or bool(unsure)

    async def work(self, perform: Callable[[Job], Awaitable[Any]]) -> None:
        self._began = monotonic()
        try:
            if self._stopped:
                raise Cancelled(f"Stopped on request. {NOT_STARTED}")
            async with asyncio.timeout(self._timeout_s) as self._deadline:
                await self.job.follow_roots()
                self.result = await perform(self.job)
        except LonglineError as error:
            self.error = error
        except Exception as error:
            self.error = self._explain(error)
        finally:
            self._deadline = None
            self.ended_at = monotonic()
            self.output.finish()

    def stop(self) -> None:
        """Bring the deadline forward. Unlike a second cancellation, this can't interrupt a stop that is under way."""
        if not self.done and not (self._deadline and self._deadline.expired()):
            self._stopped = True
            if self._deadline:
                self._deadline.reschedule(0)

    async def stop_children(self) -> None:
        """Of a command that has exited: those that it left holding its output."""
        if isinstance(self.result, Exit) and (stop := self.result.stop):
            self.result = replace(self.result, lingers=False, stop=None)
            self.output.note(f"It had left a child in the background. {await stop()}")

    def _explain(self, error: Exception) -> LonglineError:
        if not (isinstance(error, TimeoutError) and self._deadline and self._deadline.expired()):
            log.error("Unexpected failure on %s", self.host, exc_info=error)
            return LonglineError.unexpected(error)
        notes, self.output.notes = " ".join(self.output.notes), []
        if self._stopped:
            return Cancelled(f"Stopped on request. {notes}".strip())
        can_be_raised = self.job.demand.commands and self._timeout_s < self.job.host.timeout_s
        return CommandTimeout(
            f"The limit of {self._timeout_s:g} s was reached on {self.host}. {notes}".strip(),
            "Allow more time with timeout." if can_be_raised else "",
        )


class Run:
    def __init__(self, caller: Caller, summary: str, parts: Sequence[Part]) -> None:
        self.id = new_id("run")
        self.owner = caller.owner
        self.summary = summary
        self.parts = parts
        self._began = monotonic()
        self.mentioned = False
        """Whether its caller has been told the id. If not, nobody can ask for it once it has ended."""
        self.task: asyncio.Task[None]

    @property
    def done(self) -> bool:
        return self.task.done()

    @property
    def ended_at(self) -> float:
        """The present, while any part is at work."""
        return max(part.ended_at or monotonic() for part in self.parts)

    @property
    def seconds(self) -> float:
        return self.ended_at - self._began

    @property
    def held_up(self) -> bool:
        """Whether a few slow or unreachable hosts are keeping the answers of the others waiting."""
        ends = [part.ended_at for part in self.parts if part.ended_at]
        rest = [part for part in self.parts if not part.done]
        if not ends or not all(part.begun for part in rest):
            return False
        last = max(ends)
        if not any(part.job.remote.link.connected for part in rest):
            return monotonic() - last > UNREACHED_FOR_S
        return len(ends) >= len(rest) and monotonic() - last > max(SLOWER_BY_S, last - self._began)

    async def wait(self, seconds: float | None) -> bool:
        await asyncio.wait([self.task], timeout=seconds)
        return self.done

    def stop(self) -> None:
        for part in self.parts:
            part.stop()

    def discard(self) -> None:
        for part in self.parts:
            part.output.close()
