"""One call of a tool: its way to the service, and the patience of the client that waits for it."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from longline.core.text import size
from longline.service.action import Action
from longline.service.demand import Caller
from longline.service.door import Options, Service
from longline.service.runs import Run
from longline.tools.replies import render_run

PROGRESS_EVERY_S = 1.0

Report = Callable[[float, float | None, str], Awaitable[None]]


@dataclass(frozen=True)
class Call:
    service: Service
    caller: Caller
    report: Report
    began: float = field(default_factory=monotonic)

    @property
    def patience_s(self) -> float:
        """How much longer the client can be expected to wait."""
        whole = self.service.config.reply_after_s
        return max(whole - (monotonic() - self.began), whole / 10)

    async def reply(
        self,
        host: str | None,
        action: Action[Any],
        options: Options = Options(),  # noqa: B008
        watch: Callable[[Run], None] = lambda run: None,
    ) -> str:
        """Do `action` and say how it went, or that it is still running."""
        run = await self.service.start(self.caller, host, action, options)
        watch(run)
        await self.wait(run, self.patience_s, impatient=not options.batch)
        try:
            return render_run(run)
        finally:
            if not run.mentioned:
                self.service.registry.forget(run)

    async def wait(self, run: Run, seconds: float, *, impatient: bool = False) -> None:
        """Wait for a run that this call began, reporting progress. If the client gives up, the run is stopped."""
        give_up = monotonic() + seconds
        reported = 0.0
        try:
            while not await run.wait(min(PROGRESS_EVERY_S, give_up - monotonic())) and monotonic() < give_up:
                if impatient and run.held_up:
                    return
                done, total, message = _progress(run)
                if done > reported:  # the protocol wants it to grow
                    await self.report(reported := done, total, message)
        except asyncio.CancelledError:
            run.stop()
            raise


def _progress(run: Run) -> tuple[float, float | None, str]:
    if len(run.parts) > 1:
        done = sum(part.done for part in run.parts)
        return done, len(run.parts), f"{done} of {len(run.parts)} hosts"
    part = run.parts[0]
    if part.job.total:
        return part.job.done, part.job.total, f"{size(part.job.done)} of {size(part.job.total)}"
    stdout, stderr = part.output.excerpts(1000)
    text = stdout.tail or stdout.head or stderr.tail or stderr.head
    return round(part.seconds, 1), None, text.rstrip().rpartition("\n")[2][-200:]
