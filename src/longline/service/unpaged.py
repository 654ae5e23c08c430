"""Reading for a caller that can't page: a file or a directory in one piece, up to a limit that the caller names."""

import stat
from dataclasses import dataclass, replace

from longline.core.errors import FileNotFound
from longline.core.results import Exit
from longline.core.text import decode
from longline.files import failures
from longline.files.paths import show
from longline.service.action import Demand, Job
from longline.service.commands import Execute
from longline.service.files import FileAction, FileInfo, Listing

MAX_READ_BYTES = 16 << 20
MAX_ENTRIES = 25_000


@dataclass(frozen=True)
class Describe(FileAction[FileInfo | None]):
    """Gives None if nothing is there."""

    path: str

    def demand(self) -> Demand:
        return Demand(f"look for {self.path}", reads=(self.path,))

    async def act(self, job: Job) -> FileInfo | None:
        try:
            found = await job.locate(self.path)
        except (FileNotFound, failures.BelowAFile):
            return None
        return found.stat and FileInfo.of(found.path, found.stat)


@dataclass(frozen=True)
class ListWhole(FileAction[Listing]):
    path: str
    offset: int = 0
    limit: int = MAX_ENTRIES
    directories_first: bool = False

    def demand(self) -> Demand:
        return Demand(f"list {self.path}", reads=(self.path,))

    async def act(self, job: Job) -> Listing:
        found = await job.locate(self.path)
        if found.stat is None:
            raise failures.not_found(found.path)
        if not stat.S_ISDIR(found.stat.mode):
            raise FileNotFound(f"{show(found.path)} is not a directory.")
        count = MAX_ENTRIES if self.directories_first else min(self.limit, MAX_ENTRIES)
        page = await job.files.list(found, self.offset, count)
        entries = page.entries
        if self.directories_first:
            entries = sorted(entries, key=lambda pair: not stat.S_ISDIR(pair[0].stat.mode))[: self.limit]
        rows = tuple(FileInfo.of(entry.name, entry.stat, target) for entry, target in entries)
        return Listing(show(found.path), rows, self.offset, page.total)


@dataclass(frozen=True)
class Content:
    path: str
    size: int
    """As the host reports it: 0 for most of /proc."""
    text: str
    limit: int
    """The one that applied."""
    more: bool
    escaped: bool = False


@dataclass(frozen=True)
class ReadUpTo(FileAction[Content]):
    path: str
    max_bytes: int = MAX_READ_BYTES
    or_start: bool = False
    """Whether a larger file gives its start, rather than no text."""

    def demand(self) -> Demand:
        return Demand(f"read {self.path}", reads=(self.path,), sudo=self.sudo)

    async def act(self, job: Job) -> Content:
        file = await job.locate(self.path)
        size = failures.regular(file).size
        limit = min(self.max_bytes, job.host.max_read_bytes or MAX_READ_BYTES, MAX_READ_BYTES)
        if size > limit and not self.or_start:
            return Content(show(file.path), size, "", limit, more=True)
        part = await job.files.start(file, limit)
        masked = part.masked(job.redactor.masks)
        text = decode(masked)
        return Content(show(file.path), size, text, limit, part.more, escaped=text.encode() != masked)


@dataclass(frozen=True)
class ExecuteOnFile(Execute):
    """A command that stands in for a file tool, so that `allowed_paths` binds the file that it reads."""

    path: str = ""

    def demand(self) -> Demand:
        return replace(super().demand(), reads=(self.path,))

    async def perform(self, job: Job) -> Exit:
        if job.roots:
            await job.locate(self.path)
        return await super().perform(job)
