"""A run is one request at work on its hosts. It goes on whether or not anyone waits for it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from time import monotonic
from typing import Any

from longline.commands.command import NOT_STARTED
from longline.core.errors import Cancelled, CommandTimeout, LonglineError
from longline.core.ids import new_id
from longline.service.action import Job
from longline.service.demand import Caller

log = logging.getLogger(__name__)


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
        self._began = monotonic()
        self._ended: float | None = None
        self._deadline: asyncio.Timeout | None = None
        self._stopped = False

    @property
    def done(self) -> bool:
        return self._ended is not None

    @property
    def seconds(self) -> float:
        return (self._ended or monotonic()) - self._began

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
            self._ended = monotonic()
            self.output.finish()

    def stop(self) -> None:
        """Bring the deadline forward. Unlike a second cancellation, this can't interrupt a stop that is under way."""
        if not self.done and not (self._deadline and self._deadline.expired()):
            self._stopped = True
            if self._deadline:
                self._deadline.reschedule(0)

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
        self.mentioned = False
        """Whether its caller has been told the id. If not, nobody can ask for it once it has ended."""
        self.task: asyncio.Task[None]

    @property
    def done(self) -> bool:
        return self.task.done()

    async def wait(self, seconds: float | None) -> bool:
        await asyncio.wait([self.task], timeout=seconds)
        return self.done

    def stop(self) -> None:
        for part in self.parts:
            part.stop()

    def discard(self) -> None:
        for part in self.parts:
            part.output.close()
