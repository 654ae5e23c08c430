"""Starting a run that its host keeps, and putting into words how one ended."""

import asyncio
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from longline.commands.command import STOPPED, UNCONFIRMED, directory
from longline.config.model import Host
from longline.core.errors import (
    Cancelled,
    CommandTimeout,
    InvalidArgument,
    LonglineError,
    OutcomeUnknown,
    RolledBack,
    Unsupported,
)
from longline.core.results import Exit, Launched
from longline.service.action import Action, Demand, Job
from longline.shell.detached import KEEP_DAYS, LAYOUT, Plan, State
from longline.store.detached import Detached

if TYPE_CHECKING:
    from longline.commands.detached import Folder
    from longline.service.remote import Remote

_PURPOSE = "background and rollback"
_CHECK = "Check its effects on the host before running it again."
_UNKNOWN = {
    "died": "It died without an exit code: something killed it together with its supervisor.",
    "rebooted": "It died without an exit code: the host has restarted since it began.",
    "missing": f"The host has no trace of it: it never started, or its files were removed ({KEEP_DAYS} days are kept).",
}


@dataclass(frozen=True)
class Detach(Action[Launched]):
    command: str
    cwd: str | None = None
    stdin: str | None = None
    sudo: bool = False
    limit_s: float | None = None

    def demand(self) -> Demand:
        summary = f"{self.command}  # detached"
        return Demand(summary, commands=(self.command,), cwd=self.cwd, stdin=self.stdin, sudo=self.sudo)

    async def perform(self, job: Job) -> Launched:
        row = await record(job)
        unsure = f"It may have started all the same: ssh_output on {job.run} tells, and ssh_close stops it."
        try:
            await launch(job, row, Plan(self.command, (self.stdin or "").encode(), self.limit_s, job.ruling.elevates))
        except OutcomeUnknown as error:
            error.suggestion = unsure
            raise
        except asyncio.CancelledError:
            job.output.notes[:] = [unsure]
            raise
        return Launched(job.run)


async def record(job: Job) -> Detached:
    """From here on, a later Longline can find the run, whatever becomes of this one."""
    if job.host.transport == "plain":
        raise Unsupported(f"{job.host.name} takes only plain commands, so it can't be used with {_PURPOSE}.")
    await job.remote.channels(_PURPOSE).require_posix()
    await job.remote.link.connect()
    who = (job.run, job.host.name, job.caller.owner, place(job.host))
    summary = job.summary[:200].encode(errors="backslashreplace").decode()
    row = Detached(*who, LAYOUT, job.demand.sudo, summary, job.audit_row, time.time())
    job.store.detached.add(row)
    return row


async def launch(job: Job, row: Detached, plan: Plan) -> None:
    cwd = directory(job.host.cwd, job.demand.cwd)
    try:
        await folder(job.remote, row).launch(plan, cwd)
    except LonglineError as error:
        if not isinstance(error, OutcomeUnknown):
            job.store.detached.remove(row)
        if cwd and isinstance(error, Unsupported) and "cd:" in error.output:  # as every shell begins its complaint
            raise InvalidArgument(
                f"The directory {cwd!r} can't be entered on {job.host.name}. Nothing was run.", output=error.output
            ) from None
        raise
    finally:
        job.remote.runner.changed()


def place(host: Host) -> str:
    return f"{host.username}@{host.endpoint}"


def folder(remote: "Remote", row: Detached) -> "Folder":
    from longline.commands.detached import Folder

    name = f"{row.run}-{row.audit}"  # the hosts of one run may share a home folder
    return Folder(remote.channels(_PURPOSE), row.host, name, sudo=bool(row.sudo))


def ending(state: State) -> Exit | LonglineError:
    """Of a run that has settled."""
    if state.net.startswith("undone-"):
        code = state.net.removeprefix("undone-")
        undone = (
            "the host rolled back (exit 0)" if code == "0" else f"the host ran the rollback, which FAILED (exit {code})"
        )
        unconfirmed = " but no new login confirmed it in time" * (state.code == 0)
        return RolledBack(f"{_of_change(state)}{unconfirmed}, so {undone}.", "Check the host before another try.")
    if state.net == "lost":
        return OutcomeUnknown(
            f"{_of_change(state)}, but the rollback was neither disarmed nor run to its end: the host restarted, or "
            "what kept the rollback was killed. It will not run now.",
            "Check the host: the change may be in force.",
        )
    if state.code is not None:
        return Exit(state.code, lingers=state.lingers)
    if state.how in _UNKNOWN:
        return OutcomeUnknown(_UNKNOWN[state.how], _CHECK)
    stopped = UNCONFIRMED if state.how.endswith("-unsure") else STOPPED
    if state.how.startswith("timeout"):
        return CommandTimeout(f"Its timeout was reached. {stopped}")
    return Cancelled(f"Stopped on request. {stopped}")


def _of_change(state: State) -> str:
    if state.code is not None:
        return f"The change ended with exit {state.code}"
    if state.how in _UNKNOWN:
        return "The change died without an exit code"
    why = "at its timeout" if state.how.startswith("timeout") else "on request"
    return f"The change was stopped {why}" + " (some of it may still be running)" * state.how.endswith("-unsure")
