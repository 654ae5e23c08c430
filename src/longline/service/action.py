"""A request as the door sees it: first what it asks for, then how it is done on one host."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

from longline.config.model import Config, Host
from longline.core.output import Output

if TYPE_CHECKING:
    from longline.files.remote import RemoteFiles
    from longline.service.remote import Remote

R_co = TypeVar("R_co", covariant=True)


@dataclass(frozen=True)
class Caller:
    """Who asks. What one `owner` opens, no other can see or use."""

    tool: str
    client: str = ""
    owner: str = "local"


@dataclass(frozen=True)
class Demand:
    """All that policy needs to know of an action, before anything is sent."""

    summary: str
    commands: tuple[str, ...] = ()
    cwd: str | None = None
    stdin: str | None = None
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    content: str | None = None


@dataclass
class Job:
    """One action on one host, with all that it may use."""

    remote: "Remote"
    config: Config
    output: Output
    changes: bool
    """Whether the action might change the host."""
    done: int = 0
    total: int = 0

    @property
    def host(self) -> Host:
        return self.remote.host

    @property
    def files(self) -> "RemoteFiles":
        return self.remote.files

    def progress(self, done: int, total: int) -> None:
        self.done, self.total = done, total

    def check_path(self, path: str, *, write: bool) -> None:
        """Raises unless policy allows this path, which the host has resolved."""


class Action(ABC, Generic[R_co]):
    @abstractmethod
    def demand(self) -> Demand: ...

    @abstractmethod
    async def perform(self, job: Job) -> R_co:
        """The door applies the deadline, by cancelling."""
