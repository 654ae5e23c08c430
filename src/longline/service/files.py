"""Listing, reading and writing a host's files."""

import re
import stat
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from longline.core.errors import InvalidArgument, RemotePathNotAllowed
from longline.core.text import printable
from longline.files import failures
from longline.files.backend import Change, Source, Stat, kind_of
from longline.files.diffs import unified
from longline.files.lines import PAGE_BYTES, as_text, within
from longline.files.paths import encode, show
from longline.guard.policy import Decision
from longline.service.action import Action, Demand, Job
from longline.service.judging import judge

R_co = TypeVar("R_co", covariant=True)

MAX_ENTRIES = 1000
MAX_CONTENT_BYTES = 16 << 20
MAX_DIFFED_BYTES = 256 << 10
_ROW_OVERHEAD_BYTES = 42


@dataclass(frozen=True)
class FileInfo:
    name: str
    kind: str
    mode: int
    size: int
    mtime: int
    owner: str
    target: str | None = None

    @classmethod
    def of(cls, name: bytes, found: Stat, target: bytes | None = None) -> "FileInfo":
        owner = printable(found.owner) or ("" if found.uid is None else f"{found.uid}:{found.gid}")
        link = None if target is None else show(target)
        return cls(show(name), kind_of(found.mode), found.mode, found.size, found.mtime, owner, link)


@dataclass(frozen=True)
class Listing:
    path: str
    entries: tuple[FileInfo, ...]
    offset: int
    total: int


@dataclass(frozen=True)
class Text:
    path: str
    size: int
    """As the host reports it: 0 for most of /proc."""
    text: str
    start: int
    end: int
    """The bytes of the file that `text` shows."""
    lines: int
    first_line: int | None
    more: bool
    cut: bool
    escaped: bool
    tail_short: bool
    """Fewer lines than `tail` asked for fitted."""


@dataclass(frozen=True)
class Binary:
    path: str
    size: int


@dataclass(frozen=True)
class Written:
    path: str
    size: int
    how: str
    """created, replaced or appended"""
    in_place: str = ""
    made_directory: str | None = None

    @classmethod
    def of(cls, change: Change, size: int, append: bool = False) -> "Written":
        target = change.target
        how = "created" if target.stat is None else "appended" if append else "replaced"
        made = show(target.missing_parents[-1]) if target.missing_parents else None
        return cls(show(target.path), size, how, change.in_place, made)


@dataclass(frozen=True)
class FileAction(Action[R_co]):
    sudo: bool = field(default=False, kw_only=True)

    @abstractmethod
    async def act(self, job: Job) -> R_co: ...

    async def perform(self, job: Job) -> R_co:
        try:
            return await self.act(job)
        except failures.Denied as error:
            could_raise = job.files.as_root is not job.files
            if could_raise and judge(job.host, replace(job.demand, sudo=True)).decision is not Decision.REFUSE:
                error.suggestion = "If this is work for root, repeat the call with sudo: true."
            raise


@dataclass(frozen=True)
class ListDir(FileAction[Listing | FileInfo]):
    path: str = "."
    offset: int = 0
    limit: int = 200

    def __post_init__(self) -> None:
        _at_least(0, offset=self.offset)
        _at_least(1, limit=self.limit)

    def demand(self) -> Demand:
        return Demand(f"list {self.path}", reads=(self.path,), sudo=self.sudo)

    async def act(self, job: Job) -> Listing | FileInfo:
        found = await job.files.locate(self.path, partial(job.check_path, write=False))
        if found.stat is None:
            raise failures.not_found(found.path)
        if not stat.S_ISDIR(found.stat.mode):
            return FileInfo.of(found.path, found.stat)
        page = await job.files.list(found, self.offset, min(self.limit, MAX_ENTRIES))
        rows: list[FileInfo] = []
        room = PAGE_BYTES
        for entry, target in page.entries:
            row = FileInfo.of(entry.name, entry.stat, target)
            room -= _ROW_OVERHEAD_BYTES + len(f"{row.name}{row.owner}{row.target or ''}".encode())
            if room < 0 and rows:
                break
            rows.append(row)
        return Listing(show(found.path), tuple(rows), self.offset, page.total)


@dataclass(frozen=True)
class ReadFile(FileAction[Text | Binary]):
    path: str
    offset: int | None = None
    """The first line, counting from 1."""
    limit: int | None = None
    tail: int | None = None
    from_byte: int | None = None

    def __post_init__(self) -> None:
        _at_least(0, offset=self.offset, from_byte=self.from_byte)
        _at_least(1, limit=self.limit, tail=self.tail)
        if sum(map(bool, (self.offset, self.tail, self.from_byte))) > 1 or (self.tail and self.limit):
            raise InvalidArgument("Give only one of offset, tail and from_byte, and no limit with tail.")

    def demand(self) -> Demand:
        return Demand(f"read {self.path}", reads=(self.path,), sudo=self.sudo)

    async def act(self, job: Job) -> Text | Binary:
        file = await job.files.locate(self.path, partial(job.check_path, write=False))
        size = failures.regular(file).size
        if self.tail:
            part = await job.files.tail(file, self.tail)
        else:
            part = await job.files.head(file, self.from_byte or 0, (self.offset or 1) - 1, self.limit)
        if size and not file.path.startswith(b"/proc/") and part.binary:
            return Binary(show(file.path), size)
        part = within(part, job.host.max_read_bytes or PAGE_BYTES, from_end=bool(self.tail))
        text = as_text(part.data)
        return Text(
            show(file.path),
            size,
            text,
            part.start,
            part.start + len(part.data),
            part.lines,
            part.first_line,
            part.more,
            part.cut,
            escaped=text.encode() != part.data,
            tail_short=part.start > 0 and part.lines < (self.tail or 0),
        )


@dataclass(frozen=True)
class WriteFile(FileAction[Written]):
    path: str
    content: str
    append: bool = False
    mode: str | None = None
    """In octal, as chmod takes it."""

    def __post_init__(self) -> None:
        if self.mode and not re.fullmatch(r"(0o?)?[0-7]{3,4}", self.mode):
            raise InvalidArgument(f"mode must be in octal, such as 644 or 0755, not {self.mode[:20]!a}.")
        if len(self.content) > MAX_CONTENT_BYTES:
            raise InvalidArgument(f"content is limited to {MAX_CONTENT_BYTES >> 20} MiB.", "Use ssh_upload.")

    def demand(self) -> Demand:
        summary = f"{'append to' if self.append else 'write'} {self.path}"
        summary += f" with mode {self.mode}" if self.mode else ""
        return Demand(summary, writes=(self.path,), content=self.content, sudo=self.sudo)

    async def preview(self, job: Job) -> str:
        try:
            file = await job.files.locate(self.path, partial(job.check_path, write=True))
            old = None if self.append or not file.stat else await job.files.whole(file, MAX_DIFFED_BYTES)
        except (failures.Denied, RemotePathNotAllowed):
            if not self.sudo:
                raise
            old = None  # Only root can tell, and the person has not agreed to that yet.
        if old is None:
            return await super().preview(job)
        change = unified(as_text(old), as_text(encode(self.content, "content")))
        return f"{job.demand.title}\n\n{change or 'The content stays as it is.'}"

    async def act(self, job: Job) -> Written:
        source = Source.of(encode(self.content, "content"))
        mode = int(self.mode, 8) if self.mode else None
        check = partial(job.check_path, write=True)
        change = await job.files.write(self.path, source, check, job.progress, mode=mode, append=self.append)
        return Written.of(change, source.size, self.append)


def _at_least(least: int, **arguments: int | None) -> None:
    for name, value in arguments.items():
        if value is not None and not least <= value < 1 << 62:
            raise InvalidArgument(f"{name} must be at least {least}." if value < least else f"{name} is too large.")
