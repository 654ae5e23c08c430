"""A change that its host takes back, unless a new login shows that the host can still be reached.

The host runs both commands and keeps the time, so nothing here has to work for the rollback to happen.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import TYPE_CHECKING

from longline.core.errors import AuthFailed, InvalidArgument, LonglineError, OutcomeUnknown, RolledBack
from longline.core.results import Exit
from longline.service.action import Action, Demand, Job
from longline.service.detached_start import ending, folder, launch, record
from longline.shell.detached import Plan, State
from longline.store.detached import Detached

if TYPE_CHECKING:
    from longline.service.remote import Remote

GRACE_S = 900
"""Beyond the change's own limit, for the logins and the rollback."""
SETTLE_S = 1  # a reload returns before the daemon has taken up its new settings
RETRY_S = 1.5
MIN_WINDOW_S = 5
MAX_REFUSALS = 2  # before the rollback, and again after it: fail2ban's default bans at five


@dataclass(frozen=True)
class GuardedChange(Action[Exit]):
    command: str
    rollback: str
    cwd: str | None = None
    stdin: str | None = None
    sudo: bool = False

    def __post_init__(self) -> None:
        if not self.rollback.strip():
            raise InvalidArgument("rollback is blank, so it would take nothing back.")

    def demand(self) -> Demand:
        summary = f"{self.command}\n# Its rollback:\n{self.rollback}"
        return Demand(summary, (self.command, self.rollback), self.cwd, self.stdin, self.sudo)

    async def perform(self, job: Job) -> Exit:
        window_s = max(2 * job.host.connect_timeout_s, MIN_WINDOW_S)
        stdin = (self.stdin or "").encode()
        plan = Plan(self.command, stdin, job.limit_s, job.ruling.elevates, self.rollback, window_s)
        return await _Net(job, await record(job), plan).see_through()


class _Net:
    def __init__(self, job: Job, row: Detached, plan: Plan) -> None:
        from longline.commands.detached import Transcript

        self._job, self._row, self._plan = job, row, plan
        self._transcript = Transcript(job.output)
        self._patience_s = plan.window_s / 2
        self._state = State(net="armed")
        self._heard_at = monotonic()
        self._failure = ""
        self._disarm_sent = False

    async def see_through(self) -> Exit:
        try:
            with suppress(OutcomeUnknown, TimeoutError):  # the change may cut the link before the answer is out
                async with asyncio.timeout(self._patience_s + len(self._plan.stdin) / 50_000):
                    await launch(self._job, self._row, self._plan)
            await self._over_old_link(lambda state: state.ended)
            reached = await self._confirm() or await self._await_return()
        except asyncio.CancelledError:
            await self._give_up()
            raise
        return await self._report(reached)

    async def _confirm(self) -> bool:
        """Try new logins for as long as one could still disarm the rollback. Says whether one saw things settle."""
        refusals, self._heard_at = 0, monotonic()
        while self._state.net == "armed" and self._state.how in ("running", "exit-0"):
            if refusals == MAX_REFUSALS or monotonic() - self._heard_at > self._plan.window_s:
                break
            await asyncio.sleep(RETRY_S if self._failure else SETTLE_S)
            try:
                async with asyncio.timeout(None) as deadline:
                    if self._state.ended:  # a login that hangs must not keep us from hearing of the rollback
                        deadline.reschedule(_in(self._heard_at + self._plan.window_s - monotonic()))
                    if await self._log_in():
                        return True
            except TimeoutError:
                self._failure = self._failure or "The host did not answer."
            except LonglineError as error:
                self._failure, refusals = error.message, refusals + isinstance(error, AuthFailed)
        if refusals == MAX_REFUSALS and self._state.ended:
            await self._stop_over_old_link()
        return False

    async def _await_return(self) -> bool:
        """The host rolls back now, or soon. Says whether a new login works after that."""
        await self._over_old_link(lambda state: state.settled)
        due = monotonic() if self._state.settled else self._heard_at + self._plan.window_s
        refusals, give_up = 0, max(due, monotonic()) + self._plan.window_s
        while refusals < MAX_REFUSALS and monotonic() < give_up:
            await asyncio.sleep(max(due - monotonic(), 0) + SETTLE_S + refusals * self._patience_s)
            try:
                if await self._log_in():
                    return True
                give_up = monotonic() + self._plan.window_s
            except TimeoutError:
                self._failure = "The host did not answer."
            except LonglineError as error:
                self._failure, refusals = error.message, refusals + isinstance(error, AuthFailed)
        return False

    async def _log_in(self) -> bool:
        """A login proves something only of what had ended before it began. Says whether it has proved enough."""
        before = self._state
        async with self._job.remote.anew(self._job.config) as remote:
            if not before.ended:
                await self._follow(remote, lambda state: state.ended)
                return False
            if before.code == 0 and before.net == "armed":
                self._disarm_sent = True
                async with asyncio.timeout(self._patience_s):
                    self._state = await folder(remote, self._row).order("disarm")
            with suppress(LonglineError, TimeoutError):
                await self._follow(remote, lambda state: state.settled)
            if not (before.settled or self._state.net == "disarmed"):
                return False
            with suppress(LonglineError, TimeoutError):
                async with asyncio.timeout(self._patience_s):
                    await folder(remote, self._row).order("remove")
            return True

    async def _follow(self, remote: "Remote", enough: Callable[[State], bool]) -> None:
        def heard(state: State) -> None:
            if not self._state.ended or state.net == "fired":
                self._heard_at = monotonic()
            if not (self._state.settled and state.how == "missing"):
                self._state = state
            if not deadline.expired():
                deadline.reschedule(_in(self._patience_s))

        async with asyncio.timeout(self._patience_s) as deadline:
            await folder(remote, self._row).follow(self._transcript, heard, enough)

    async def _over_old_link(self, enough: Callable[[State], bool]) -> None:
        """Never by reconnecting: a refusal there would pause the host's logins for everyone."""
        if self._job.remote.link.connected:
            with suppress(LonglineError, TimeoutError):
                await self._follow(self._job.remote, enough)

    async def _stop_over_old_link(self) -> None:
        if self._job.remote.link.connected:
            with suppress(LonglineError, TimeoutError):
                async with asyncio.timeout(self._patience_s):
                    self._state = await folder(self._job.remote, self._row).order("stop")

    async def _give_up(self) -> None:
        await self._stop_over_old_link()
        self._job.output.notes[:] = [
            "The change is kept: its rollback had been disarmed."
            if self._state.net == "disarmed"
            else f"Unless it had just been disarmed, the host runs the rollback. ssh_output on {self._row.run} tells."
        ]

    async def _report(self, reached: bool) -> Exit:
        job, state = self._job, self._state
        job.remote.runner.changed()
        if state.settled and state.how != "missing":
            self._row.state, self._row.ended = str(state), True
            with suppress(LonglineError):
                job.store.detached.update(self._row)
        failure = self._failure.replace("Nothing was started.", "").replace("Nothing was run.", "").strip()
        if not state.settled:
            known = f"ended with exit {state.code}" if state.code is not None else "may have run"
            unless = " unless an order to disarm it, which got no answer, arrived" * self._disarm_sent
            raise OutcomeUnknown(
                f"The change {known}, and access has NOT come back: {failure} The host runs the rollback by itself at "
                f"most {self._plan.window_s:g} s after the change ends{unless}. That could not be seen from here.",
                f"Tell the user. Once the host answers, ssh_output on {self._row.run} says what happened.",
            )
        end = ending(state)
        if isinstance(end, Exit):
            job.output.note("a new login succeeded, so the change is kept and the rollback is disarmed")
            return Exit(end.code)
        if isinstance(end, RolledBack) and reached:
            end.message += f" While it was in force: {failure}" * bool(failure) + " Access is back: a new login works."
        elif not reached:
            end.message += f" Access has NOT come back: {failure}"
            end.suggestion = "Tell the user now: they may need the host's console."
        raise end


def _in(seconds: float) -> float:
    return asyncio.get_running_loop().time() + seconds
