"""This machine's end of a transfer. Paths arrive resolved and already judged."""

import asyncio
import errno
import os
import shutil
import stat
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from longline.core.errors import FileChanged, FileFailed, FileNotFound, InvalidArgument, PermissionDenied
from longline.core.text import printable
from longline.files.backend import Resumable, Source, Stat, kind_of
from longline.files.failures import DiskFull
from longline.files.resuming import digest

_PRIVATE = 0o600
_FLUSH_BYTES = 8 << 20


@contextmanager
def source(path: Path) -> Iterator[Source]:
    with worded("read", path):
        _require_regular(path, path.stat())
        file = path.open("rb", buffering=0)
    with file:
        before = os.fstat(file.fileno())

        def read(offset: int, length: int) -> bytes:
            with worded("read", path):
                file.seek(offset)
                data = file.read(length)
            if len(data) < length:
                raise changed(path)
            return data

        def verify() -> None:
            now = os.fstat(file.fileno())
            if (now.st_size, now.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
                raise changed(path)

        identity = before.st_dev, before.st_ino, before.st_size, before.st_mtime_ns, before.st_ctime_ns
        mode, mtime = _permissions(before.st_mode), before.st_mtime_ns // 10**9
        yield Source(
            before.st_size, read, mode, verify, mtime=mtime, resumable=Resumable(identity, partial(digest, read))
        )


class Landing:
    """A draft that takes blocks in any order."""

    def __init__(self, target: Path, file: BinaryIO, whole_up_to: int, *, flushes: bool) -> None:
        self.whole_up_to = whole_up_to
        """How much is there without a gap."""
        self.size: int | None = None
        """The final length, if the draft may be longer."""
        self.kept = False
        """It is to outlast a failure."""
        self._target = target
        self._file = file
        self._ahead: dict[int, int] = {}
        self._flushes = flushes
        self._unflushed_bytes = 0
        self._flushing: asyncio.Future[None] | None = None

    def write(self, offset: int, data: memoryview) -> None:
        with worded("write", self._target):
            self._file.seek(offset)
            self._file.write(data)
            self._file.flush()  # what counts as there must outlast a kill
            self._unflushed_bytes += len(data)
            # The disk works while the rest arrives, which leaves little to wait for before the rename.
            if self._flushes and self._unflushed_bytes > _FLUSH_BYTES and (not self._flushing or self._flushing.done()):
                self._flush()
        if offset >= self.whole_up_to:
            self._ahead[offset] = offset + len(data)
        while self.whole_up_to in self._ahead:
            self.whole_up_to = self._ahead.pop(self.whole_up_to)

    async def finish(self) -> None:
        with worded("write", self._target):
            if self.size is not None:
                self._file.truncate(self.size)
            if self._flushes:
                if self._flushing:
                    await asyncio.shield(self._flushing)
                await asyncio.shield(self._flush())

    def _flush(self) -> asyncio.Future[None]:
        if self._flushing:
            self._flushing.result()  # the kernel reports a failed write only once
        self._unflushed_bytes = 0
        self._flushing = asyncio.get_running_loop().run_in_executor(None, _sync, os.dup(self._file.fileno()))
        self._flushing.add_done_callback(asyncio.Future.exception)
        return self._flushing


@asynccontextmanager
async def landing(path: Path, name: Path, like: Stat, *, exact: bool, start: int = 0) -> AsyncIterator[Landing]:
    """The draft `name`, which holds `start` bytes already, replaces `path` when the block ends well.

    It gets the time of `like`, and if `exact` its mode too.
    """
    new_parents: list[Path] = []
    draft = None
    try:
        with worded("write", path):
            new_parents = list(takewhile(lambda parent: not parent.exists(), path.parents))
            old = path.lstat() if os.path.lexists(path) else None
            if old:
                _require_regular(path, old)
                if not os.access(path, os.W_OK) and not (exact and not like.mode & stat.S_IWUSR):
                    raise PermissionError(errno.EACCES, "it is read-only")
            path.parent.mkdir(parents=True, exist_ok=True)
            permissions = _PRIVATE if old or exact else _permissions(like.mode)
            file = open(name, "r+b" if start else "xb", opener=partial(plainly, mode=permissions))  # noqa: SIM115
        with _closing(file, path):
            draft = Landing(path, file, start, flushes=old is not None)
            yield draft
            await draft.finish()

        def settle(file: Path) -> None:
            with suppress(PermissionError):  # another's file, rewritten in place
                if exact:
                    file.chmod(like.mode & 0o777)
                os.utime(file, (like.mtime, like.mtime))

        with worded("write", path):
            if old:
                _replace(name, path, old, settle)
            else:
                settle(name)
                name.replace(path)
        new_parents = []
    finally:
        if not (draft and draft.kept):
            discard(name)
        for parent in new_parents:
            with suppress(OSError):
                parent.rmdir()


def plainly(path: str, flags: int, mode: int = _PRIVATE) -> int:
    """An opener that neither follows a link nor waits on a pipe."""
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0), mode)


def discard(draft: Path | bytes) -> None:
    with suppress(OSError):
        os.unlink(draft)


def changed(path: Path | bytes) -> FileChanged:
    return FileChanged(
        f"The local file {_shown(path)} changed while it was being sent; the host's was left as it was.",
        "Try again when it is at rest.",
    )


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _replace(draft: Path, path: Path, old: os.stat_result, settle: Callable[[Path], None]) -> None:
    if old.st_nlink == 1 and _dress(draft, path, old):
        try:
            settle(draft)
            draft.replace(path)
            return
        except OSError as error:
            if error.errno != errno.EBUSY:  # a mount point
                raise
    # No await from here on, so that no cancellation can come between the first byte and the last.
    backup = draft.with_suffix(".old")
    backup.touch(_PRIVATE, exist_ok=False)
    try:
        shutil.copyfile(path, backup)
    except OSError:
        backup.unlink()
        raise
    try:
        _overwrite(path, draft)
    except OSError:
        _overwrite(path, backup)
        backup.unlink()
        raise
    backup.unlink()
    settle(path)


def _dress(draft: Path, path: Path, old: os.stat_result) -> bool:
    """Gives the draft the file's owner, mode and extended attributes, which hold its ACL on Linux."""
    try:
        new = draft.stat()
        if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
            shutil.chown(draft, old.st_uid, old.st_gid)
        if hasattr(os, "removexattr"):
            with suppress(OSError):
                os.removexattr(draft, "system.posix_acl_access")  # inherited from the folder
        shutil.copystat(path, draft)
    except PermissionError:
        return False
    return True


def _overwrite(path: Path, content: Path) -> None:
    """Truncates last, so that putting the old content back needs no room on a full disk."""
    with content.open("rb") as reader, path.open("r+b") as writer:
        shutil.copyfileobj(reader, writer)
        writer.truncate()


def _permissions(mode: int) -> int:
    """No set-id bits travel, and the owner can replace the copy later."""
    return mode & 0o777 | _PRIVATE


def _require_regular(path: Path, found: os.stat_result) -> None:
    if not stat.S_ISREG(found.st_mode):
        raise InvalidArgument(
            f"The local path {printable(str(path))} is a {kind_of(found.st_mode)}, not a regular file.",
        )


@contextmanager
def _closing(file: BinaryIO, path: Path) -> Iterator[None]:
    try:
        yield
    finally:
        with worded("write", path):
            file.close()


@contextmanager
def worded(verb: str, path: Path | bytes) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        shown = _shown(path)
        if isinstance(error, FileNotFoundError) and verb == "read":
            raise FileNotFound(f"The local file {shown} does not exist; nothing was sent.", local=True) from error
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        kind = PermissionDenied if isinstance(error, PermissionError) else DiskFull if full else FileFailed
        raise kind(f"Could not {verb} the local file {shown}: {error.strerror}.", local=True) from error


def _shown(path: Path | bytes) -> str:
    return printable(os.fsdecode(path))
