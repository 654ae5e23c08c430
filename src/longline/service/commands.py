"""Running a command: in a fresh shell or in a session, once or until it succeeds."""

import asyncio
import re
from dataclasses import dataclass, replace
from itertools import count
from time import monotonic

from longline.commands.command import NOT_STARTED, Command, directory
from longline.core.errors import ConnectionFailed, InvalidArgument, OutcomeUnknown
from longline.core.results import Exit
from longline.service.action import Action, Demand, Job
from longline.service.sessions import SessionHandle

MAX_PAUSE_S = 2

_SUDO_ASKED = re.compile("sudo: (a password is required|a terminal is required|no tty present|no password was)")


@dataclass(frozen=True)
class Execute(Action[Exit]):
    command: str
    cwd: str | None = None
    stdin: str | None = None
    pty: bool | None = None
    """None leaves it to the host's setting."""
    sudo: bool = False
    inspecting: bool = False
    session: SessionHandle | None = None
    retry_for_s: float = 0

    def __post_init__(self) -> None:
        if self.session and self.pty:
            raise InvalidArgument("A session has no terminal.", "Leave out session, or use ssh_terminal.")
        if self.retry_for_s and not self.inspecting:
            raise InvalidArgument("Only a command that is known to be read-only may be repeated.")

    def demand(self) -> Demand:
        state = self.session.shell.state if self.session else None
        return Demand(
            self.command,
            commands=(self.command,),
            cwd=directory(state.cwd, self.cwd) if state else self.cwd,
            stdin=self.stdin,
            sudo=self.sudo,
            inspecting=self.inspecting,
            session=self.session.id if self.session else None,
            shell=None if self.sudo else state,
            repeats=bool(self.retry_for_s),
        )

    async def perform(self, job: Job) -> Exit:
        exit_ = await (self._repeat(job) if self.retry_for_s else self._once(job))
        if job.ruling.elevates and any(_SUDO_ASKED.search(text.head + text.tail) for text in job.output.excerpts()):
            job.output.note("sudo wanted a password: leave it out of the command, and pass sudo: true")
        return exit_

    async def _once(self, job: Job) -> Exit:
        if self.session is None:
            return await job.remote.runner.run(self._command(job), job.output)
        waiting = True
        try:
            async with self.session.turn():
                waiting = False
                return await self._in_session(job, self.session)
        except asyncio.CancelledError:
            if waiting:
                job.output.note(f"{NOT_STARTED} The session was busy with an earlier command.")
            raise

    async def _in_session(self, job: Job, session: SessionHandle) -> Exit:
        job.reconsider(self.demand())  # the commands that it waited for may have moved the session
        if self.sudo:
            session.shell.require_alive()
            job.output.note("under sudo it ran in the session's directory, but without its variables and functions")
            return await job.remote.runner.run(self._command(job), job.output)
        shielded = job.ruling.programs if self.inspecting else None
        return await session.shell.run(replace(self._command(job), cwd=self.cwd), job.output, shielded)

    async def _repeat(self, job: Job) -> Exit:
        """It only reads, so it is safe to send again even when its outcome was lost."""
        give_up = monotonic() + self.retry_for_s
        for attempt in count(1):
            last = monotonic() >= give_up
            job.output.restart()
            try:
                await job.confirm_language()
                if (exit_ := await self._once(job)).code == 0 or last:
                    break
            except (ConnectionFailed, OutcomeUnknown):
                if last:
                    raise
            await asyncio.sleep(min(0.1 * attempt, MAX_PAUSE_S, give_up - monotonic()))
        if attempt > 1:
            job.output.note(f"this was attempt {attempt}" + ("" if exit_.code == 0 else "; retry_for has run out"))
        return exit_

    def _command(self, job: Job) -> Command:
        return Command(
            self.command,
            cwd=directory(job.host.cwd, job.demand.cwd),
            stdin=(self.stdin or "").encode(),
            pty=bool(job.host.pty and not self.stdin) if self.pty is None else self.pty,
            sudo=self.sudo,
            templated=True,
            elevates=job.ruling.elevates,
            changes=job.changes,
        )
