"""Changing one file so that it can be undone: what it replaces is in the store before the host is touched."""

import asyncio
import hashlib
import logging
import stat
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial

from longline.core.errors import (
    FileChanged,
    InvalidArgument,
    LonglineError,
    OutcomeUnknown,
    StoreFailed,
    ValidationFailed,
)
from longline.files import failures
from longline.files.backend import Draft, Source, Stat
from longline.files.claim import Claim
from longline.files.paths import show
from longline.service.action import Job
from longline.service.files import Written
from longline.service.validation import Checker
from longline.store.changes import Change

log = logging.getLogger(__name__)

MAX_KEPT_BYTES = 8 << 20
RESTORE_S = 20

_UNREAD = f"the old content is unreadable or over {MAX_KEPT_BYTES >> 20} MiB"
_UNCHECKED = "not validated"


@asynccontextmanager
async def changing(
    job: Job, path: str, *, name: bytes | None = None, checker: Checker | None = None
) -> AsyncIterator["Changer"]:
    """If `path` is a directory, or ends in a slash, the file is `name` in it."""
    async with job.files.claim(path, partial(job.check_path, write=True), name) as file:
        yield Changer(job, file, checker)


async def machine(job: Job) -> str:
    """Clones share a host key and addresses are reused, so it takes both to tell a machine."""
    route = " > ".join(hop.endpoint for hop in job.host.route)
    return f"{job.host.username}@{route} {(await job.remote.link.connect()).fingerprint}"


class Changer:
    """Makes one change."""

    def __init__(self, job: Job, file: Claim, checker: Checker | None = None, *, keep: bool = True) -> None:
        self.file = file
        self._job = job
        self._path = show(file.target.path)
        self._was = file.target.stat
        self._before = checker if checker and checker.takes_candidate else None
        self._after = None if self._before else checker
        self._keep = keep
        self._change: Change | None = None

    async def write(self, source: Source, mode: int | None = None) -> Written:
        sent: dict[int, bytes] = {}  # a source may be a stream, which can't be read twice

        def read(offset: int, length: int) -> bytes:
            sent[offset] = source.read(offset, length)
            return sent[offset]

        tapped = replace(source, read=read) if source.size <= MAX_KEPT_BYTES else source
        async with self.file.stage_and_read(tapped, mode, self._job.progress, MAX_KEPT_BYTES) as (draft, old):
            whole = sum(map(len, sent.values())) == source.size
            new = b"".join(sent[offset] for offset in sorted(sent)) if whole else None
            if old is not None and old == new and self._has_mode(mode):
                return self._unchanged()
            if self._before:
                await self._check_candidate(self._before, draft)
                await self.file.require_same(old)
            source.verify()
            written = await self._commit(draft, old, new, source.size, mode, "replaced")
        return await self._checked(written, old)

    async def rewrite(self, old: bytes | None, source: Source, mode: int | None, verb: str) -> Written:
        """For content that is right only while the file still holds `old`."""
        new = source.read(0, source.size)
        if old == new and self._has_mode(mode):
            return self._unchanged()
        async with self.file.stage(source, mode, self._job.progress) as draft:
            if self._before:
                await self._check_candidate(self._before, draft)
            async with self.file.still_holding(old):
                written = await self._commit(draft, old, new, source.size, mode, verb)
        return await self._checked(written, old)

    async def append(self, data: bytes, mode: int | None = None) -> Written:
        """Only the old length is kept, so the file may have any size."""
        if self._was is None:
            return await self.write(Source.of(data), mode)
        if not data and self._has_mode(mode):
            return self._unchanged()
        if self._before:
            if (old := await self.file.content(MAX_KEPT_BYTES)) is None:
                raise InvalidArgument(f"No candidate can be made for validate, since {_UNREAD}.", "Leave out %s.")
            async with self.file.stage(Source.of(old + data), mode, self._job.progress) as draft:
                await self._check_candidate(self._before, draft)
                await self.file.require_same(old)
        start = self._was.size
        async with self._keeping("appended", b"", _mark(start + len(data), data), mode, start):
            await self.file.backend.append(self.file.target, data, mode)
        return await self._checked(self._written("appended", len(data)), b"")

    async def revert(self, change: Change, old: bytes) -> Written:
        was, start = self._was, change.start or 0
        now = await self.file.content(MAX_KEPT_BYTES, start)
        mode = None if self._has_mode(change.old_mode) else change.old_mode
        before = None if change.old_mode is None else (start + len(old), old, change.old_mode)
        if before == (was and (was.size, now, stat.S_IMODE(was.mode))):
            return self._unchanged()
        if what := _altered(change, was, now):
            raise FileChanged(
                f"{self._path} {what} since {change.id}, so it was left alone.",
                "Undo its later changes first (ssh_undo lists them), or put it right with ssh_edit_file.",
            )
        if change.old_mode is None:
            await self.file.require_same(now)
            async with self._keeping("removed", now, "", None):
                await self.file.backend.unlink(self.file.target, change.made_directories)
            return self._written("removed", 0)
        if change.start is None:
            owner = None if change.uid is None or change.gid is None else (change.uid, change.gid)
            return await self.rewrite(now, replace(Source.of(old), owner=owner), mode, "restored")
        if old:
            return await self.append(old, mode)
        async with self._keeping("truncated", now, _mark(start, b""), mode, start):
            await self.file.backend.truncate(self.file.target, start, mode)
        return self._written("truncated", start)

    def _has_mode(self, mode: int | None) -> bool:
        return mode is None or (self._was is not None and stat.S_IMODE(self._was.mode) == mode)

    def _unchanged(self) -> Written:
        return Written(self._path, self._was.size if self._was else 0, "unchanged")

    def _written(self, how: str, size: int, in_place: str = "") -> Written:
        parents = self.file.target.missing_parents
        made = show(parents[-1]) if parents else None
        change, not_kept = (self._change.id, "") if self._change else ("", _UNREAD)
        return Written(self._path, size, how, in_place, made, change, not_kept)

    async def _commit(
        self, draft: Draft, old: bytes | None, new: bytes | None, size: int, mode: int | None, verb: str
    ) -> Written:
        verb = verb if self._was else "created"
        async with self._keeping(verb, old if self._was else b"", _mark(size, new), mode):
            in_place = await draft.commit()
        return self._written(verb, size, in_place)

    @asynccontextmanager
    async def _keeping(
        self, verb: str, old: bytes | None, mark: str, mode: int | None, start: int | None = None
    ) -> AsyncIterator[None]:
        """Wraps the step that changes the file."""
        if old is None and self._after:
            raise InvalidArgument(
                f"A failed check could not be taken back, since {_UNREAD}. Nothing was changed.",
                "Put %s in validate, so that it checks the candidate.",
            )
        if old is None or not self._keep:
            yield
            return
        change = self._change = await self._describe(verb, mark, mode, start)
        self._job.store.changes.keep(change, old)
        try:
            yield
        except OutcomeUnknown as error:
            error.suggestion += f" {self._doubt(change)}"
            raise
        except failures.ModeNotSet as error:
            self._amend(replace(change, new_mode=None))
            error.suggestion += f" ssh_undo reverts {change.id}." + " It was not validated." * bool(self._after)
            raise
        except failures.Damaged as error:
            error.suggestion += f" {self._doubt(change)}"
            raise
        except LonglineError:
            self._drop(change)
            raise
        except asyncio.CancelledError:
            self._job.output.note(self._doubt(change))
            raise
        if mark.endswith("@"):
            with suppress(LonglineError):  # the change is made, and its caller must hear that
                if left := (await self.file.again()).target.stat:
                    self._amend(replace(change, mark=f"{mark}{left.mtime}"))

    async def _describe(self, verb: str, mark: str, mode: int | None, start: int | None) -> Change:
        job, was = self._job, self._was
        old_mode = stat.S_IMODE(was.mode) if was else None
        return Change(
            id=job.run.replace("run-", "chg-"),
            host=job.host.name,
            machine=await machine(job),
            owner=job.caller.owner,
            time=time.time(),
            verb=verb,
            path=self._path,
            sudo=job.demand.sudo,
            start=start,
            old_mode=old_mode,
            uid=was.uid if was else None,
            gid=was.gid if was else None,
            new_mode=old_mode if mode is None else mode,
            mark=mark,
            made_directories=len(self.file.target.missing_parents),
            doubt=_UNCHECKED if self._after else "",
        )

    def _doubt(self, change: Change) -> str:
        self._amend(replace(change, doubt=", ".join(filter(None, ("outcome unknown", change.doubt)))))
        live = " It may be live, and was not validated." if self._after else ""
        return f"If the change to {self._path} landed, ssh_undo reverts it as {change.id}.{live}"

    def _amend(self, change: Change) -> None:
        self._change = change
        with suppress(StoreFailed):  # what happened on the host is the news
            self._job.store.changes.amend(change)

    def _drop(self, change: Change) -> None:
        with suppress(StoreFailed):
            self._job.store.changes.drop(change)

    async def _check_candidate(self, checker: Checker, draft: Draft) -> None:
        untouched = f"{self._path} is unchanged."
        try:
            objection = await checker.objection(self._job, draft.path)
        except OutcomeUnknown as error:
            raise OutcomeUnknown(f"The check gave no result, so {untouched} {error.message}") from error
        except asyncio.CancelledError:
            self._job.output.note(untouched)
            raise
        if objection:
            raise ValidationFailed(f"The check rejected the new content ({objection}). {untouched}", "See its output.")

    async def _checked(self, written: Written, old: bytes | None) -> Written:
        """A live file stays only if its check passes."""
        if not self._after:
            return replace(written, validated=True) if self._before else written
        assert self._change
        old = old or b""
        try:
            objection = await self._after.objection(self._job)
        except asyncio.CancelledError:
            self._job.output.note(f"The check did not finish. {await self._restore(self._change, old)}")
            raise
        except LonglineError as error:
            outcome = await self._restore(self._change, old)
            error.message = f"{outcome} The check gave no result: {error.message}"
            error.retriable &= self._change is None
            raise
        if objection:
            outcome = await self._restore(self._change, old)
            raise ValidationFailed(f"The check failed ({objection}). {outcome}", "See its output.")
        self._amend(replace(self._change, doubt=""))
        return replace(written, validated=True)

    async def _restore(self, change: Change, old: bytes) -> str:
        """Says how that went."""
        unchecked = f"{self._path} on {change.host} may STILL BE LIVE without a passed check"
        live = f"{unchecked}; ssh_undo reverts {change.id}."
        try:
            async with asyncio.timeout(RESTORE_S):
                await Changer(self._job, await self.file.again(), keep=False).revert(change, old)
        except FileChanged:
            log.warning("%s", unchecked)
            return f"{unchecked}, and has changed again since. Read it, and put it right with ssh_edit_file."
        except (LonglineError, TimeoutError) as error:
            log.warning("%s", live)
            return f"{live} Taking it back failed: {str(error) or 'the host did not answer in time.'}"
        except asyncio.CancelledError:
            log.warning("%s", live)
            self._job.output.note(live)
            raise
        self._drop(change)
        self._change = None
        return f"{self._path} was {'put back as it was' if self._was else 'removed again'}."


def _mark(size: int, content: bytes | None) -> str:
    """Content that is too large to fetch again is told by the file's time, which goes after the `@`."""
    if content is None or len(content) > MAX_KEPT_BYTES:
        return f"{size}@"
    return f"{size}:{hashlib.sha256(content).hexdigest()}"


def _altered(change: Change, found: Stat | None, content: bytes | None) -> str:
    """How the file differs from what the change left, if it does."""
    if found is None:
        return "has been removed" if change.mark else ""
    if change.mark not in (content is not None and _mark(found.size, content), f"{found.size}@{found.mtime}"):
        return "has changed"
    if change.new_mode is not None and (found.mode ^ change.new_mode) & 0o777:
        return "has been given another mode"
    if change.old_mode is not None and (found.uid, found.gid) != (change.uid, change.gid):
        return "has been given another owner"
    return ""
