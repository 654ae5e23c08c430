"""Listing and reading a host's files, and what all file actions share."""

import stat
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import TypeVar

from longline.core.errors import InvalidArgument
from longline.core.text import printable, size
from longline.files import failures
from longline.files.backend import Located, Stat, kind_of
from longline.files.lines import PAGE_BYTES, as_text, within
from longline.files.paths import show
from longline.guard.policy import Decision
from longline.service.action import Action, Demand, Job
from longline.service.judging import judge

R_co = TypeVar("R_co", covariant=True)

MAX_ENTRIES = 1000
MAX_IMAGE_BYTES = 3 << 20
"""In base64, it stays below the 5 MB that models take."""
_IMAGE_TYPES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg"}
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
class Image(Binary):
    media_type: str
    data: bytes | None
    """None if it is too large, or several hosts were asked."""


@dataclass(frozen=True)
class Written:
    path: str
    size: int
    how: str
    """created, replaced, appended, edited, restored, truncated, removed or unchanged"""
    in_place: str = ""
    made_directory: str | None = None
    change: str = ""
    not_kept: str = ""
    """Why there is no change id."""
    validated: bool = False
    diff: str = ""
    places: int = 0

    @property
    def summary(self) -> str:
        if self.how == "unchanged":
            return f"Nothing changed: {self.path} is already as asked"
        verb = "Appended to" if self.how == "appended" else self.how.capitalize()
        facts = [size(self.size)] * (self.how != "removed")
        facts += [f"{self.places} places"] * (self.places > 1) + ["validated"] * self.validated
        return f"{verb} {self.path}" + f" ({', '.join(facts)})" * bool(facts)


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
        found = await job.locate(self.path)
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
        file = await job.locate(self.path)
        size = failures.regular(file).size
        if self.tail:
            part = await job.files.tail(file, self.tail)
        else:
            part = await job.files.head(file, self.from_byte or 0, (self.offset or 1) - 1, self.limit)
        if size and part.start == 0 and (image := await _image(job, file, part.data + part.after)):
            return image
        if size and not file.path.startswith(b"/proc/") and part.binary:
            return Binary(show(file.path), size)
        part = within(part, job.host.max_read_bytes or PAGE_BYTES, from_end=bool(self.tail))
        masked = part.masked(job.redactor.masks)
        text = as_text(masked)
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
            escaped=text.encode() != masked,
            tail_short=part.start > 0 and part.lines < (self.tail or 0),
        )


async def _image(job: Job, file: Located, head: bytes) -> Image | None:
    media_type = next((kind for magic, kind in _IMAGE_TYPES.items() if head.startswith(magic)), None)
    if media_type is None:
        return None
    length, data = failures.regular(file).size, None
    if len(job.registry.find(job.caller, job.run).parts) == 1:
        data = head if len(head) == length else await job.files.whole(file, MAX_IMAGE_BYTES)
    return Image(show(file.path), length, media_type, data)


def _at_least(least: int, **arguments: int | None) -> None:
    for name, value in arguments.items():
        if value is not None and not least <= value < 1 << 62:
            raise InvalidArgument(f"{name} must be at least {least}." if value < least else f"{name} is too large.")
