"""The wording of what can go wrong with a remote file."""

import stat
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from longline.core.errors import (
    ConnectionFailed,
    FileChanged,
    FileFailed,
    FileNotFound,
    InvalidArgument,
    OutcomeUnknown,
    PermissionDenied,
)
from longline.files.backend import Located, Stat, kind_of
from longline.files.paths import show
from longline.ssh.sftp_wire import Refused, Stalled


class BelowAFile(InvalidArgument):
    pass


class Denied(PermissionDenied):
    """The file system said no, and root might be let through."""


class DiskFull(FileFailed):
    """No use going on to the next file."""


class ModeNotSet(PermissionDenied):
    """The content has changed all the same."""


class Damaged(FileFailed):
    """A write in place was broken off."""


def not_found(path: bytes) -> FileNotFound:
    return FileNotFound(f"{show(path)} does not exist.", "List its directory with ssh_list_dir.")


def denied(verb: str, path: bytes) -> Denied:
    return Denied(
        f"The account may not {verb} {show(path)}.", "Check its mode and owner, and its directory's, with ssh_list_dir."
    )


def link_loop(path: bytes) -> FileFailed:
    return FileFailed(f"{show(path)} is a loop of symbolic links.")


def not_a_directory(path: bytes, *, below: bool) -> InvalidArgument:
    if below:
        return BelowAFile(f"{show(path)} is not a directory, so nothing can be below it.")
    return InvalidArgument(f"{show(path)} is not a directory.", "Leave out the final slash.")


def unknown_home(user: bytes) -> InvalidArgument:
    return InvalidArgument(
        f"The host could not expand {'~' if user == b'.' else show(user)}.",
        "Give an absolute path, or put ./ before a name with a ~.",
    )


def was_rewritten(before: Stat, after: Stat) -> bool:
    return after.size < before.size or (after.size == before.size > 0 and after.mtime != before.mtime)


def changed_while_read(path: bytes) -> FileChanged:
    return FileChanged(
        f"{show(path)} changed on the host while it was being read; nothing was kept.",
        "Try again when it is at rest, or copy it on the host first.",
    )


def changed_meanwhile(path: bytes) -> FileChanged:
    return FileChanged(
        f"Something else changed {show(path)} during this call, so it was left as that made it.",
        "Read it again, and repeat the change if it is still right.",
    )


def check_poured(code: int | None, said: str, target: bytes, backup: bytes | None) -> None:
    """Takes the exit code of `scripts.OVERWRITE` or `scripts.APPEND`."""
    if code == 1:
        raise FileFailed(f"{show(target)} could not be written and is as it was: {said}")
    if code == 4:
        raise mode_not_set(target)
    if code != 0:
        raise Damaged(
            f"Writing {show(target)} in place was broken off, and it may be damaged: {said}",
            "Read it to check." + (f" Its old content is in {show(backup)}/ on the host." if backup else ""),
        )


def disk_full(path: bytes) -> DiskFull:
    return DiskFull(
        f"The host's disk has no room for {show(path)}; nothing was changed.",
        "Free some space (see `df -h`). The old and the new content must fit side by side.",
    )


def mode_not_set(path: bytes) -> ModeNotSet:
    return ModeNotSet(
        f"{show(path)} was written, but the host refused to set its mode.", "Don't write it again; check its mode."
    )


def outcome_unknown(path: bytes) -> OutcomeUnknown:
    return OutcomeUnknown(
        f"The connection was lost while {show(path)} was being changed: it has all of the change or none.",
        "Read the file to see which before trying again.",
    )


def regular(file: Located) -> Stat:
    """Opening a pipe can block for ever, and a device may have no end, so only plain files are opened."""
    if file.stat is None:
        raise not_found(file.path)
    if not stat.S_ISREG(file.stat.mode):
        advice = "Name a file in it; ssh_list_dir lists them." if stat.S_ISDIR(file.stat.mode) else "Use ssh_exec."
        raise InvalidArgument(f"{show(file.path)} is a {kind_of(file.stat.mode)}, not a regular file.", advice)
    return file.stat


async def again_if_stale(locate: Callable[[], Awaitable[Located]], *, was_warm: bool) -> Located:
    """A connection that was open may have died unnoticed, and looking twice does no harm."""
    try:
        return await locate()
    except ConnectionFailed as error:
        if not was_warm or isinstance(error, Stalled):
            raise
    return await locate()


@contextmanager
def worded(verb: str, path: bytes) -> Iterator[None]:
    try:
        yield
    except Refused as error:
        if error.denied:
            raise denied(verb, path) from error
        if error.missing and verb != "write":
            raise not_found(path) from error
        raise FileFailed(
            f"The host could not {verb} {show(path)}: {error}.",
            "SFTP gives no more detail. Look for a full disk or quota, a read-only mount, or a name that is too long.",
        ) from error


@contextmanager
def past_return(path: bytes) -> Iterator[None]:
    """Wraps the step that changes the target: from here, a lost link no longer means that nothing happened."""
    try:
        yield
    except ConnectionFailed as error:
        raise outcome_unknown(path) from error
