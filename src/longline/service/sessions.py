"""Opening a session, and what the guard is told of it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from longline.commands.command import directory
from longline.core.errors import LonglineError, SessionLost
from longline.service.action import Action, Demand, Job
from longline.service.handles import Handle

if TYPE_CHECKING:
    from longline.commands.interactive_session import CarriedSession
    from longline.commands.session import Session


class SessionHandle(Handle):
    kind = "ses"
    noun = "session"

    def __init__(self, owner: str, host: str, shell: "Session | CarriedSession") -> None:
        super().__init__(owner, host)
        self.shell = shell

    @classmethod
    def missing(cls, id_: str) -> LonglineError:
        return SessionLost(
            f"There is no session {id_[:80]!r}: it was closed, or was idle for 15 minutes, or Longline has restarted. "
            "Nothing was run.",
            "Open another with ssh_session.",
        )

    @property
    def alive(self) -> bool:
        return self.shell.alive

    def describe(self) -> str:
        return f"in {self.shell.state.cwd}"

    async def close(self) -> str:
        await self.shell.close()
        return ""


@dataclass(frozen=True)
class Opened:
    id: str
    host: str
    cwd: str
    only_exports: bool = False


@dataclass(frozen=True)
class OpenSession(Action[Opened]):
    cwd: str | None = None
    carried: bool = False
    """Keep only the directory and exports, so that `exit` and a lost link do not end it."""

    def demand(self) -> Demand:
        return Demand("open a session", cwd=self.cwd)

    async def perform(self, job: Job) -> Opened:
        shell = job.remote.new_session(carried=self.carried)
        session = SessionHandle(job.caller.owner, job.host.name, shell)
        async with job.registry.opening(session):
            await shell.open(directory(job.host.cwd, self.cwd))
        return Opened(session.id, job.host.name, shell.state.cwd, only_exports=job.host.transport == "shell")
