"""Running a command."""

import re
from dataclasses import dataclass

from longline.commands.command import Command, directory
from longline.core.results import Exit
from longline.service.action import Action, Demand, Job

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

    def demand(self) -> Demand:
        return Demand(
            self.command,
            commands=(self.command,),
            cwd=self.cwd,
            stdin=self.stdin,
            sudo=self.sudo,
            inspecting=self.inspecting,
        )

    async def perform(self, job: Job) -> Exit:
        command = Command(
            self.command,
            cwd=directory(job.host.cwd, self.cwd),
            stdin=(self.stdin or "").encode(),
            pty=bool(job.host.pty and not self.stdin) if self.pty is None else self.pty,
            sudo=self.sudo,
            templated=True,
            elevates=job.ruling.elevates,
            changes=job.changes,
        )
        exit_ = await job.remote.runner.run(command, job.output)
        if job.ruling.elevates and any(_SUDO_ASKED.search(text.head + text.tail) for text in job.output.excerpts()):
            job.output.note("sudo wanted a password: leave it out of the command, and pass sudo: true")
        return exit_
