"""A request as the door sees it: first what it asks for, then how it is done on one host."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Generic, TypeVar

from longline.commands.command import NOT_STARTED, directory
from longline.config.model import Config, Host
from longline.core.errors import FileNotFound, PermissionDenied
from longline.core.output import Output
from longline.guard.policy import Decision, Ruling
from longline.guard.redact import Redactor
from longline.guard.verdict import Risk
from longline.service.demand import Caller, Demand
from longline.service.judging import check_resolved, judge, refusal
from longline.store.database import Store

if TYPE_CHECKING:
    from longline.files.backend import Located
    from longline.files.remote import RemoteFiles
    from longline.service.registry import Registry
    from longline.service.remote import Remote

__all__ = ["Action", "Demand", "Job"]

R_co = TypeVar("R_co", covariant=True)


@dataclass
class Job:
    """One action on one host, with all that it may use."""

    remote: "Remote"
    config: Config
    output: Output
    demand: Demand
    caller: Caller
    registry: "Registry"
    store: Store
    redactor: Redactor
    ruling: Ruling = Ruling(Decision.REFUSE, Risk.UNKNOWN)  # noqa: RUF009
    roots: Sequence[Sequence[str]] | None = None
    """Each policy's `allowed_paths`, with their links followed."""
    approved: bool = False
    limit_s: float = 0
    run: str = ""
    summary: str = ""
    """The run's, which is redacted."""
    audit_row: int = 0
    agreed: str = ""
    """What the preview stood for, so that the work can tell whether it still holds."""
    partners: Sequence["Job"] = ()
    """The same action on the other hosts that it needs."""
    done: int = 0
    total: int = 0

    @property
    def host(self) -> Host:
        return self.caller.bound(self.remote.host)

    @property
    def files(self) -> "RemoteFiles":
        """Nothing runs under sudo before a person who must be asked has agreed, not even for the preview."""
        may_raise = self.approved or self.ruling.decision is Decision.ALLOW
        return self.remote.files.as_root if self.demand.sudo and may_raise else self.remote.files

    @property
    def with_partners(self) -> list["Job"]:
        return [self, *self.partners]

    @property
    def changes(self) -> bool:
        """Whether the action might change the host."""
        return self.ruling.risk is not Risk.READ

    async def confirm_language(self) -> None:
        """Only the host can say that it runs PowerShell, which the guard must not have vouched for."""
        if not self.demand.commands or self.demand.session:
            return
        try:
            await self.remote.runner.login()
        except asyncio.CancelledError:
            self.output.note(NOT_STARTED)
            raise
        if self.remote.opaque:
            self.reconsider(self.demand)

    def reconsider(self, demand: Demand) -> None:
        """Judge again with what has been learnt since, and raise if the answer is now a stricter one."""
        ruling = judge(self.host, demand, opaque=self.remote.opaque)
        if ruling.decision > self.ruling.decision or (self.approved and demand.cwd != self.demand.cwd):
            if ruling.decision is Decision.ASK:
                ruling = ruling._replace(advice="Repeat the call, and a person will be asked.")
            raise refusal(ruling, [self.host.name])
        self.demand, self.ruling = demand, ruling

    async def follow_roots(self) -> None:
        for partner in self.partners:
            await partner.follow_roots()
        groups = [policy.allowed_paths for policy in self.host.policies if policy.allowed_paths]
        if groups and (self.demand.reads or self.demand.writes):
            self.roots = [await asyncio.gather(*map(self._followed, group)) for group in groups]

    async def _followed(self, root: str) -> str:
        resolved = [root]
        with suppress(FileNotFound, PermissionDenied):
            await self.files.locate(root, resolved.append)
        return resolved[-1]

    def progress(self, done: int, total: int) -> None:
        self.done, self.total = done, total

    async def locate(self, path: str) -> "Located":
        """Have the host resolve a path that is to be read. Raises unless policy allows where it leads."""
        return await self.files.locate(path, partial(self.check_path, write=False))

    def check_path(self, path: str, *, write: bool) -> None:
        """Raises unless policy allows this path, which the host has resolved."""
        roots = self.roots or [policy.allowed_paths for policy in self.host.policies if policy.allowed_paths]
        check_resolved(self.host, self.demand, roots, path, write=write)


class Action(ABC, Generic[R_co]):
    @abstractmethod
    def demand(self) -> Demand: ...

    def partners(self) -> Sequence[tuple[str | None, Demand]]:
        """Other hosts that it needs, and what for. Each is judged and audited in its own right."""
        return ()

    @abstractmethod
    async def perform(self, job: Job) -> R_co:
        """The door applies the deadline, by cancelling."""

    async def preview(self, job: Job) -> str:
        """What a person must see to approve this. It may read from the host, and must change nothing."""
        demand = job.demand
        cwd = directory(job.host.cwd, demand.cwd) if demand.commands else None
        extras = {"In the directory": cwd, "With this input": demand.stdin, "With this content": demand.content}
        return "\n\n".join([demand.title, *(f"{label}:\n{text}" for label, text in extras.items() if text)])
