"""One end of a directory transfer, on this machine or on a host. No operation follows a link below the root."""

import stat
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol

from longline.files.backend import Progress, Source, Stat

WHOLE_BYTES = 1 << 20
"""A file up to this size is moved in one piece, with many others in flight."""


class Node(NamedTuple):
    stat: Stat
    link: bytes = b""
    """Where it points, if it is a link."""
    stamp: int = 0
    """Changes with every write, where the file system tells."""

    @property
    def kind(self) -> int:
        return stat.S_IFMT(self.stat.mode)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.stat.mode)

    @property
    def mode(self) -> int:
        """The bits that travel: set-id bits never do."""
        return self.stat.mode & (0o1777 if self.is_folder else 0o777)


class Step(NamedTuple):
    path: bytes
    """Relative to the roots, which are b"" themselves."""
    new: Node
    old: Node | None = None

    @property
    def mode(self) -> int:
        """A shared directory keeps handing down its group, and a file whose mode stays keeps its set-id bits."""
        if self.old and self.old.is_folder:
            return self.new.mode | self.old.stat.mode & stat.S_ISGID
        return stat.S_IMODE(self.old.stat.mode) if self.old and self.old.mode == self.new.mode else self.new.mode


class Tree(Protocol):
    """Paths are relative to `root`. Every failure is a LonglineError that names the path."""

    root: bytes
    width: int
    """How many operations are worth having in flight."""

    async def entries(self, folder: bytes) -> list[tuple[bytes, Node]]: ...

    async def digests(self, paths: Sequence[bytes]) -> dict[bytes, str]:
        """SHA-256, of those files for which it can be had."""

    async def read(self, path: bytes, node: Node) -> bytes:
        """A file seen with at most WHOLE_BYTES. If it has changed since: all of it as it is now, or an error."""

    def source(self, path: bytes, node: Node) -> AbstractAsyncContextManager[Source]: ...

    async def prepare(self, replaced: Sequence[bytes]) -> None:
        """Called once, before these files are replaced."""

    async def put(self, step: Step, data: bytes) -> None:
        """The file lands whole, with its mode and time, or not at all."""

    async def receive(self, step: Step, origin: "Tree", progress: Progress) -> None:
        """As `put`, for a file of any size."""

    async def make_folder(self, path: bytes, mode: int | None) -> None:
        """Fails if anything is there already. Without a mode, it gets the default."""

    async def make_link(self, step: Step) -> None: ...

    async def settle(self, path: bytes, mode: int, mtime: int) -> None: ...

    async def remove(self, path: bytes, node: Node) -> None:
        """A directory must be empty."""


def join(folder: bytes, name: bytes) -> bytes:
    return folder.rstrip(b"/") + b"/" + name if folder and name else folder or name


def parent(path: bytes) -> bytes:
    return path.rpartition(b"/")[0]


def depth(path: bytes) -> int:
    return path.count(b"/") + bool(path)
