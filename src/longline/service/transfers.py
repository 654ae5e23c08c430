"""Copying a file or a directory: to a host, from one, or between two."""

import os
import posixpath
from abc import abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic
from typing import ClassVar

from longline.core.errors import InvalidArgument
from longline.core.text import size
from longline.files import failures, local, paths
from longline.files.backend import KERNEL, Source, kind_of
from longline.files.sync_plan import looks_same
from longline.files.sync_survey import differing
from longline.files.tree import WHOLE_BYTES, Step
from longline.files.tree_local import download
from longline.service.action import Action, Demand, Job
from longline.service.changes import Changer, changing
from longline.service.syncing import MASK_SOUGHT_BYTES, Mirror, changed_since_approval, refuse_mask
from longline.service.transfer_ends import End, HostEnd, LocalEnd
from longline.service.transferred import Copied, Synced

Transferred = Copied | Synced


@dataclass(frozen=True, kw_only=True)
class _Transfer(Action[Transferred]):
    exclude: str = ""
    delete: bool = False
    dry_run: bool = False
    only_file: bool = False
    by_person: bool = False
    """The local path was typed at a terminal, so the allowed folders don't bind it."""
    verb: ClassVar[str]

    @abstractmethod
    async def ends(self, job: Job) -> tuple[End, End]:
        """The source, and what is to become like it."""

    @abstractmethod
    async def copy_file(self, job: Job, began: float) -> Copied | Mirror:
        """Gives the work to be done instead, if the source is a directory."""

    async def preview(self, job: Job) -> str:
        source, target = await self.ends(job)
        if mirror := self._mirror(source, target):
            return f"{job.demand.title}\n\n{await mirror.preview(job)}"
        job.agreed = repr(source.root)
        assert source.root
        old = (
            f"It replaces {target.name}, of {size(target.root.stat.size)}"
            if target.root
            else f"It creates {target.name}"
        )
        version = source.root.stamp or source.root.stat.mtime
        return f"{job.demand.title}\n\n{source.name}: {source.root.stat.size} bytes, version {version}\n{old}"

    async def perform(self, job: Job) -> Transferred:
        began = monotonic()
        done = await self.copy_file(job, began)
        return await done.perform(job, self.verb, began, dry_run=self.dry_run) if isinstance(done, Mirror) else done

    def _local(self, job: Job, path: str | Path, *, write: bool) -> LocalEnd:
        return LocalEnd(job, path, write=write, by_person=self.by_person)

    def _demand(self, summary: str, remote_path: str, *, writes: bool) -> Demand:
        summary += ", deleting what the source lacks" * self.delete + f", excluding {self.exclude!r}" * bool(
            self.exclude
        )
        if writes and not self.dry_run:
            return Demand(summary, writes=(remote_path,))
        return Demand(f"dry run: {summary}" if self.dry_run else summary, reads=(remote_path,))

    def _mirror(self, source: End, target: End) -> Mirror | None:
        if source.root and source.root.is_folder:
            if self.only_file:
                raise InvalidArgument(f"{source.name} is a directory, and this copies one file. Nothing was copied.")
            return Mirror(source, target, self.exclude, self.delete)
        return None

    def _admit_file(self, job: Job, source: End) -> None:
        if self.delete:
            raise InvalidArgument(f"delete is for directories, and {source.name} is not one. Nothing was changed.")
        if job.agreed and job.agreed != repr(source.root):
            raise changed_since_approval()

    async def _without_copying(self, source: End, target: End, began: float) -> Copied | None:
        """The result, if the target is already the same or this is a dry run."""
        new, old = source.root, target.root
        assert new
        if old and old.kind != new.kind:
            raise InvalidArgument(f"{target.name} is a {kind_of(old.stat.mode)}, not a regular file.")
        same = bool(old and looks_same(new, old)) and not source.tree.root.startswith(KERNEL)
        same = same and not await differing(source.tree, target.tree, [Step(b"", new, old)])
        if not (same or self.dry_run):
            return None
        how = "unchanged" if same else "replaced" if old else "created"
        return Copied(self.verb, source.name, target.name, new.stat.size, how, monotonic() - began, self.dry_run)

    async def _write(self, job: Job, name: str, source: Source, changer: Changer, began: float) -> Copied:
        if not source.size:
            HostEnd.check_emptying(job, changer.file.target.path)
        written = await changer.write(source)
        return Copied(self.verb, name, written.path, source.size, written.how, monotonic() - began, written=written)


@dataclass(frozen=True)
class Upload(_Transfer):
    local_path: str
    remote_path: str
    verb = "Uploaded"

    def demand(self) -> Demand:
        return self._demand(f"upload {self.local_path} to {self.remote_path}", self.remote_path, writes=True)

    async def ends(self, job: Job) -> tuple[End, End]:
        here = self._local(job, self.local_path, write=False)
        if not (here.root and here.root.is_folder):
            with local.source(here.path) as source:
                _refuse_mask(here, source)
        return here, await self._target(job, here)

    async def copy_file(self, job: Job, began: float) -> Copied | Mirror:
        here = self._local(job, self.local_path, write=False)
        if here.root and here.root.is_folder and (mirror := self._mirror(here, await self._target(job, here))):
            return mirror
        with local.source(here.path) as source:
            self._admit_file(job, here)
            _refuse_mask(here, source)
            if self.dry_run and (done := await self._without_copying(here, await self._target(job, here), began)):
                return done
            async with changing(job, self.remote_path, name=os.fsencode(here.named.name)) as changer:
                # A small file is compared in the round trips that its write takes anyway.
                if source.size > WHOLE_BYTES:
                    there = HostEnd(job, found := changer.file.target, await job.files.tree(found.path))
                    if done := await self._without_copying(here, there, began):
                        return done
                return await self._write(job, here.name, source, changer, began)

    async def _target(self, job: Job, here: LocalEnd) -> HostEnd:
        name = b"" if here.root and here.root.is_folder else os.fsencode(here.named.name)
        return await HostEnd.locate(job, self.remote_path, write=True, name=name)


@dataclass(frozen=True)
class Download(_Transfer):
    remote_path: str
    local_path: str
    verb = "Downloaded"

    def demand(self) -> Demand:
        return self._demand(f"download {self.remote_path} to {self.local_path}", self.remote_path, writes=False)

    async def ends(self, job: Job) -> tuple[HostEnd, LocalEnd]:
        here = self._local(job, self.local_path, write=True)
        there = await HostEnd.locate(job, self.remote_path, write=False)
        into_folder = self.local_path.endswith(("/", os.sep)) or (here.root and here.root.is_folder)
        if into_folder and not (there.root and there.root.is_folder):
            # The name comes from the caller's path, never from the host.
            here = self._local(job, here.named / os.fsdecode(_base_name(self.remote_path)), write=True)
        return there, here

    async def copy_file(self, job: Job, began: float) -> Copied | Mirror:
        there, here = await self.ends(job)
        if mirror := self._mirror(there, here):
            return mirror
        self._admit_file(job, there)
        job.files.require_readable(there.found)
        if done := await self._without_copying(there, here, began):
            return done
        assert there.root
        got = await download(there.tree, b"", there.root, here.path, job.progress)
        how = "replaced" if here.root else "created"
        return Copied(self.verb, there.name, here.name, got.size, how, monotonic() - began, grew=got.grew)


@dataclass(frozen=True)
class Copy(_Transfer):
    """It is performed on the receiving host."""

    from_host: str | None
    path: str
    to_host: str
    to_path: str
    verb = "Copied"

    def demand(self) -> Demand:
        return self._demand(self._summary, self.to_path, writes=True)

    def partners(self) -> tuple[tuple[str | None, Demand], ...]:
        return ((self.from_host, self._demand(self._summary, self.path, writes=False)),)

    async def ends(self, job: Job) -> tuple[HostEnd, HostEnd]:
        source = await HostEnd.locate(job.partners[0], self.path, write=False)
        name = b"" if source.root and source.root.is_folder else _base_name(self.path)
        if name and source.found.path.startswith(KERNEL):
            raise InvalidArgument(f"The kernel makes {source.name} up as it is read.", "Use ssh_read_file.")
        if name:
            failures.regular(source.found)
        target = await HostEnd.locate(job, self.to_path, write=True, name=name)
        holds_source = source.found.path.startswith(target.found.path.rstrip(b"/") + b"/")
        if self.delete and holds_source and _way(source.job) == _way(job):
            raise InvalidArgument(f"{source.name} is inside {target.name}, so delete would remove the source itself.")
        source.name, target.name = f"{source.job.host.name}:{source.name}", f"{job.host.name}:{target.name}"
        return source, target

    async def copy_file(self, job: Job, began: float) -> Copied | Mirror:
        source, target = await self.ends(job)
        if mirror := self._mirror(source, target):
            return mirror
        self._admit_file(job, source)
        if done := await self._without_copying(source, target, began):
            return done
        assert source.root
        async with (
            source.tree.source(b"", source.root) as stream,
            changing(job, self.to_path, name=_base_name(self.path)) as changer,
        ):
            done = await self._write(job, source.name, stream, changer, began)
        return replace(done, target=f"{job.host.name}:{done.target}")

    @property
    def _summary(self) -> str:
        return f"copy {self.from_host or ''}:{self.path} to {self.to_host}:{self.to_path}"


def _way(job: Job) -> list[str]:
    return [hop.endpoint for hop in job.host.route]


def _base_name(remote_path: str) -> bytes:
    return posixpath.basename(paths.parse(remote_path).rstrip(b"/"))


def _refuse_mask(here: LocalEnd, source: Source) -> None:
    if source.size <= MASK_SOUGHT_BYTES:
        refuse_mask(here.name, source.read(0, source.size))
