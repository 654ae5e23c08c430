"""What `files` needs from a way to reach a host's file system. Paging, locking and policy stay above this line."""

import stat
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from longline.ssh.sftp_wire import Entry, Stat

__all__ = ["Backend", "Draft", "Entry", "Fetched", "Located", "Progress", "Sink", "Source", "Stat", "kind_of"]

Progress = Callable[[int, int], None]
"""Called with the bytes done and the total."""

Sink = Callable[[int, memoryview], None]
"""Called with an offset and the bytes that belong there, in any order."""

KERNEL = (b"/proc/", b"/sys/")
"""Files here are made up as they are read, whatever size they report."""

_KINDS = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "directory",
    stat.S_IFLNK: "symbolic link",
    stat.S_IFIFO: "named pipe",
    stat.S_IFSOCK: "socket",
    stat.S_IFCHR: "character device",
    stat.S_IFBLK: "block device",
}


def kind_of(mode: int) -> str:
    return _KINDS.get(stat.S_IFMT(mode), "special file")


@dataclass(frozen=True)
class Located:
    path: bytes
    """Absolute, with every link followed."""
    stat: Stat | None
    """None if nothing is there."""
    missing_parents: tuple[bytes, ...] = ()
    """Outermost first."""


async def always_ready() -> None:
    pass


@dataclass(frozen=True)
class Resumable:
    identity: object
    """Its repr is equal only for the same file, unchanged."""
    digest: Callable[[int], Awaitable[str]]
    """The SHA-256 of so many bytes from the start; empty if it can't be had."""
    skip: Callable[[int], None] = lambda length: None
    """Called before the first read, if that is not at the start."""


@dataclass(frozen=True)
class Source:
    size: int
    read: Callable[[int, int], bytes]
    """Takes an offset and a length, and returns exactly that many bytes."""
    new_mode: int = 0o666
    """For a file that does not exist yet, before the host's umask."""
    verify: Callable[[], None] = lambda: None
    """Raises if the bytes may have changed while they were read."""
    ready: Callable[[], Awaitable[None]] = always_ready
    """Awaited before each block is read, for content that is still arriving."""
    owner: tuple[int, int] | None = None
    """The user and group of a file that does not exist yet, where the account may give them."""
    mtime: int | None = None
    """For the copy, where it can be given."""
    resumable: Resumable | None = None

    @classmethod
    def of(cls, data: bytes) -> "Source":
        return cls(len(data), lambda offset, length: data[offset : offset + length])


@dataclass(frozen=True)
class Fetched:
    size: int
    grew: bool
    """The file became longer meanwhile, as a log does, and only what was there at the start was delivered."""


class Draft(Protocol):
    """The whole new content, on the host but not yet in effect."""

    path: bytes

    async def commit(self) -> str:
        """Returns why the file had to be rewritten in place, or "" if it was swapped."""


class Backend(Protocol):
    """A lost link raises ConnectionFailed while no target can have changed, and OutcomeUnknown from then on."""

    async def locate(self, path: bytes) -> Located:
        """`path` is as `paths.parse` gives it."""

    def scan(self, directory: bytes) -> AsyncGenerator[list[Entry]]:
        """Batches in no order, without `.` and `..`."""

    async def link_targets(self, links: Sequence[bytes]) -> list[bytes | None]: ...

    def read(self, path: bytes, start: int, size: int) -> AsyncGenerator[bytes]:
        """The bytes from `start` to `size`, in order. With size 0, which /proc reports, to the real end."""

    async def fetch(self, path: bytes, sink: Sink, progress: Progress, start: int = 0) -> Fetched:
        """Delivers the file as fast as it can. It may leave out what lies before `start`."""

    def stage(
        self, target: Located, source: Source, mode: int | None, progress: Progress
    ) -> AbstractAsyncContextManager[Draft]:
        """Leaving the block without a commit leaves the host as it was."""

    async def append(self, target: Located, data: bytes, mode: int | None) -> None:
        """Adds all of `data` to an existing file, or none of it."""

    async def truncate(self, target: Located, size: int, mode: int | None) -> None:
        """Takes an append back, unless the file's length has changed since it was located."""

    async def unlink(self, target: Located, directories: int) -> None:
        """Removes a file, and up to so many directories above it if that empties them."""

    async def close(self) -> None: ...
