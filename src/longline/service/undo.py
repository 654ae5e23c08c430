"""Listing changes to files, and reverting one."""

import time
from dataclasses import dataclass

from longline.core.errors import FileChanged, IdNotFound
from longline.files.paths import show
from longline.service.action import Demand, Job
from longline.service.changes import MAX_KEPT_BYTES, changing, machine
from longline.service.demand import Caller
from longline.service.door import Service
from longline.service.files import FileAction, Written
from longline.service.selection import select
from longline.service.writing import diff_preview, look
from longline.store.changes import MAX_AGE_S, Change

_NAMED_HOSTS = 5


@dataclass(frozen=True)
class Undo(FileAction[Written]):
    changes: tuple[Change, ...]
    """One for each host."""

    @classmethod
    def of(cls, service: Service, caller: Caller | None, id_: str, selector: str | None) -> "Undo":
        """With no `caller`, it may be anybody's change."""
        if not (changes := _find(service, caller, id_.strip(), selector)):
            raise _not_kept(id_ + (f" on {selector}" if selector else ""))
        return cls(tuple(sorted(changes, key=lambda change: change.host)), sudo=changes[0].sudo)

    @property
    def hosts(self) -> str:
        return ",".join(change.host for change in self.changes)

    def demand(self) -> Demand:
        paths = tuple(dict.fromkeys(change.path for change in self.changes))
        return Demand(f"undo {self.changes[0].id} in {', '.join(paths)}", writes=paths, sudo=self.sudo)

    async def preview(self, job: Job) -> str:
        change, old = await self._kept(job)
        if change.old_mode is None:
            return f"{job.demand.title}\n\nThe file will be removed."
        mode = f"\n\nIts mode will be {change.old_mode:04o}." * (change.old_mode != change.new_mode)
        seen = await look(job, change.path, MAX_KEPT_BYTES)
        if seen and (seen[1] is not None or seen[0].stat is None):
            now = seen[1] or b""
            return await diff_preview(job, now, now[: change.start or 0] + old) + mode
        when, size = _when(change), (change.start or 0) + len(old)
        return f"{job.demand.title}\n\nThe file gets back the {size} bytes that it had until {when} UTC.{mode}"

    async def act(self, job: Job) -> Written:
        change, old = await self._kept(job)
        async with changing(job, change.path) as changer:
            if show(changer.file.target.path) != change.path:
                raise FileChanged(f"{change.path} now leads elsewhere through a link, so it was left alone.")
            return await changer.revert(change, old)

    async def _kept(self, job: Job) -> tuple[Change, bytes]:
        change = next((change for change in self.changes if change.host == job.host.name), None)
        if change is None or (old := job.store.changes.old(change)) is None:
            raise _not_kept(f"{self.changes[0].id} on {job.host.name}")
        if await machine(job) != change.machine:
            raise FileChanged(
                f"{change.host} has another address, account or host key than when {change.id} was made, "
                "so it may be another machine. Nothing was changed."
            )
        return change, old


def history(service: Service, caller: Caller | None, selector: str | None, count: int) -> str:
    """A line for each of the latest changes."""
    groups: dict[str, list[Change]] = {}
    for change in _find(service, caller, None, selector):
        groups.setdefault(change.id, []).append(change)
    if not groups:
        return "There is no change to undo."
    rows = [_row(group) for group in list(groups.values())[:count]]
    heading = f"The latest {count} of {len(groups)} changes" if len(groups) > count else "Changes"
    return service.redactor.text("\n".join([f"{heading}, newest first (times in UTC):", *rows]))


def _find(service: Service, caller: Caller | None, id_: str | None, selector: str | None) -> list[Change]:
    found = service.store.changes.find(caller.owner if caller else None, id_)
    if selector:
        names = {host.name for host in select(service.view(caller) if caller else service.config, selector)}
        return [change for change in found if change.host in names]
    hidden = service.hidden_from(caller) if caller else ()
    return [change for change in found if change.host not in hidden]


def _row(group: list[Change]) -> str:
    first, hosts = group[-1], sorted(change.host for change in group)
    where = ",".join(hosts[:_NAMED_HOSTS]) + f" and {len(hosts) - _NAMED_HOSTS} more" * (len(hosts) > _NAMED_HOSTS)
    verbs = "/".join(sorted({change.verb for change in group}))
    remarks = ["sudo"] * first.sudo + sorted({change.doubt for change in group} - {""})
    remarks += ["the path differs by host"] * any(change.path != first.path for change in group)
    return f"{first.id} {_when(first)} {where} {verbs} {first.path}" + f" ({', '.join(remarks)})" * bool(remarks)


def _when(change: Change) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(change.time))


def _not_kept(what: str) -> IdNotFound:
    return IdNotFound(
        f"No change {what[:200]!r} is kept. Changes are kept for up to {MAX_AGE_S // 86400} days.",
        "Leave out the change to list those that are.",
    )
