"""This machine's end of a transfer. Paths arrive resolved and already judged."""

import asyncio
import errno
import os
import secrets
import shutil
import stat
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from longline.core.errors import FileChanged, FileFailed, FileNotFound, InvalidArgument, PermissionDenied
from longline.core.text import printable
from longline.files.backend import Sink, Source, kind_of

_PRIVATE = 0o600


@contextmanager
def source(path: Path) -> Iterator[Source]:
    with _worded("read", path):
        _require_regular(path, path.stat())
        file = path.open("rb", buffering=0)
    with file:
        before = os.fstat(file.fileno())
        changed = FileChanged(
            f"The local file {printable(str(path))} changed while it was being sent; the host was left as it was.",
            "Try again when it is at rest.",
        )

        def read(offset: int, length: int) -> bytes:
            with _worded("read", path):
                file.seek(offset)
                data = file.read(length)
            if len(data) < length:
                raise changed
            return data

        def verify() -> None:
            now = os.fstat(file.fileno())
            if (now.st_size, now.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
                raise changed

        yield Source(before.st_size, read, _permissions(before.st_mode), verify)


@asynccontextmanager
async def landing(path: Path, new_mode: int) -> AsyncIterator[Sink]:
    """What the sink is given replaces `path` when the block ends well. Otherwise nothing is left of it."""
    draft = path.with_name(f".longline-{secrets.token_hex(8)}.tmp")
    new_parents: list[Path] = []
    try:
        with _worded("write", path):
            new_parents = [parent for parent in path.parents if not parent.exists()]
            old = path.stat() if path.exists() else None
            if old:
                _require_regular(path, old)
                if not os.access(path, os.W_OK):
                    raise PermissionError(errno.EACCES, "it is read-only")
            path.parent.mkdir(parents=True, exist_ok=True)
            permissions = _PRIVATE if old else _permissions(new_mode)
            file = open(draft, "xb", opener=lambda name, flags: os.open(name, flags, permissions))  # noqa: SIM115

        def sink(offset: int, data: memoryview) -> None:
            with _worded("write", path):
                file.seek(offset)
                file.write(data)

        with _closing(file, path):
            yield sink
            if old:
                with _worded("write", path):
                    file.flush()
                    await asyncio.to_thread(os.fsync, file.fileno())
        with _worded("write", path):
            if old:
                _replace(draft, path, old)
            else:
                draft.replace(path)
        new_parents = []
    finally:
        with suppress(OSError):
            draft.unlink()
        for parent in new_parents:
            with suppress(OSError):
                parent.rmdir()


def _replace(draft: Path, path: Path, old: os.stat_result) -> None:
    if old.st_nlink == 1 and _dress(draft, path, old):
        try:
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
        os.utime(draft)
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
            "Transfers take one regular file.",
        )


@contextmanager
def _closing(file: BinaryIO, path: Path) -> Iterator[None]:
    try:
        yield
    finally:
        with _worded("write", path):
            file.close()


@contextmanager
def _worded(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        shown = printable(str(path))
        if isinstance(error, FileNotFoundError) and verb == "read":
            raise FileNotFound(f"The local file {shown} does not exist; nothing was sent.") from error
        kind = PermissionDenied if isinstance(error, PermissionError) else FileFailed
        raise kind(f"Could not {verb} the local file {shown}: {error.strerror}.") from error
