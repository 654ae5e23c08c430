"""Running a command."""

import posixpath
from dataclasses import dataclass

from longline.commands.command import Command
from longline.core.results import Exit
from longline.service.action import Action, Demand, Job


@dataclass(frozen=True)
class Execute(Action[Exit]):
    command: str
    cwd: str | None = None
    stdin: str | None = None
    pty: bool = False

    def demand(self) -> Demand:
        return Demand(self.command, commands=(self.command,), cwd=self.cwd, stdin=self.stdin)

    async def perform(self, job: Job) -> Exit:
        command = Command(
            self.command,
            cwd=directory(job.host.cwd, self.cwd),
            stdin=(self.stdin or "").encode(),
            pty=self.pty,
            changes=job.changes,
        )
        return await job.remote.runner.run(command, job.output)


def directory(base: str | None, cwd: str | None) -> str | None:
    """A call's directory, which is relative to its host's."""
    return posixpath.join(base, cwd) if base and cwd and not cwd.startswith("~") else cwd or base
