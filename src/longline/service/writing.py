"""Writing and editing a host's files."""

import asyncio
import re
from dataclasses import dataclass, field, replace
from functools import partial

from longline.core.errors import InvalidArgument, RemotePathNotAllowed
from longline.files import failures
from longline.files.backend import Located, Source
from longline.files.diffs import unified
from longline.files.edits import Edited, edit
from longline.files.paths import encode
from longline.service.action import Demand, Job
from longline.service.changes import MAX_KEPT_BYTES, changing
from longline.service.files import FileAction, Written
from longline.service.validation import Checker

MAX_CONTENT_BYTES = 16 << 20
MAX_DIFFED_BYTES = 256 << 10
MAX_OLD_CHARS = 256 << 10


async def look(job: Job, path: str, max_bytes: int) -> tuple[Located, bytes | None] | None:
    """For a preview. None if only root can tell, which the person has not agreed to yet."""
    try:
        file = await job.files.locate(path, partial(job.check_path, write=True))
        return file, await job.files.whole(file, max_bytes) if file.stat else None
    except (failures.Denied, RemotePathNotAllowed):
        if not job.demand.sudo:
            raise
        return None


async def diff_preview(job: Job, old: bytes, new: bytes) -> str:
    change = await asyncio.to_thread(unified, old, new, job.redactor.masks)
    return f"{job.demand.title}\n\n{change or 'The content stays as it is.'}"


@dataclass(frozen=True)
class _Validated(FileAction[Written]):
    path: str
    validate: str | None = field(default=None, kw_only=True)

    @property
    def _checker(self) -> Checker | None:
        return Checker(self.validate) if self.validate and self.validate.strip() else None

    def _demand(self, summary: str, content: str | None) -> Demand:
        commands = (self._checker.foreseen(self.path),) if self._checker else ()
        summary += f", and validate it by running: {self.validate}" if commands else ""
        return Demand(summary, commands, writes=(self.path,), content=content, sudo=self.sudo)


@dataclass(frozen=True)
class WriteFile(_Validated):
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
        return self._demand(summary + (f" with mode {self.mode}" if self.mode else ""), self.content)

    async def preview(self, job: Job) -> str:
        seen = await look(job, self.path, -1 if self.append else MAX_DIFFED_BYTES)
        if seen is None or seen[1] is None:
            return await super().preview(job)
        return await diff_preview(job, seen[1], encode(self.content, "content"))

    async def act(self, job: Job) -> Written:
        data, mode = encode(self.content, "content"), int(self.mode, 8) if self.mode else None
        async with changing(job, self.path, checker=self._checker) as changer:
            return await (changer.append(data, mode) if self.append else changer.write(Source.of(data), mode))


@dataclass(frozen=True)
class EditFile(_Validated):
    old: str
    new: str
    everywhere: bool = False

    def __post_init__(self) -> None:
        if not self.old:
            raise InvalidArgument("old must not be empty.", "To create a file or add to its end, use ssh_write_file.")
        if len(self.old) > MAX_OLD_CHARS:
            raise InvalidArgument(f"old is limited to {MAX_OLD_CHARS >> 10} KiB.", "Use ssh_write_file.")

    def demand(self) -> Demand:
        """Blank content would read as emptying the file, which deleting a line is not."""
        return self._demand(f"edit {self.path}", self.new if self.new.strip() else None)

    async def preview(self, job: Job) -> str:
        if (seen := await look(job, self.path, MAX_KEPT_BYTES)) is None:
            which = "every occurrence" if self.everywhere else "the one occurrence"
            return f"{job.demand.title}\n\nReplace {which} of:\n{self.old}\n\nWith:\n{self.new}"
        before = _editable(*seen)
        return await diff_preview(job, before, (await self._edited(job, before)).data)

    async def act(self, job: Job) -> Written:
        async with changing(job, self.path, checker=self._checker) as changer:
            before = _editable(changer.file.target, await changer.file.content(MAX_KEPT_BYTES))
            edited = await self._edited(job, before)
            if not edited.data.strip():
                job.demand = replace(job.demand, content="")
                await changer.file.again()  # puts the path to the guard once more, now as a file to be emptied
            diff = await asyncio.to_thread(unified, before, edited.data, job.redactor.masks, short=True)
            written = await changer.rewrite(before, Source.of(edited.data), None, "edited")
        return replace(written, diff=diff, places=edited.count)

    async def _edited(self, job: Job, data: bytes) -> Edited:
        old, new = encode(self.old, "old text"), encode(self.new, "new text")
        return await asyncio.to_thread(
            edit, data, old, new, job.redactor.masks, everywhere=self.everywhere, max_bytes=MAX_KEPT_BYTES
        )


def _editable(file: Located, content: bytes | None) -> bytes:
    failures.regular(file)
    if content is None:
        raise InvalidArgument(f"Only files of up to {MAX_KEPT_BYTES >> 20} MiB can be edited.", "Use ssh_exec.")
    return content
