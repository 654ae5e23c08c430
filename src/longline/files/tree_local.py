"""A directory on this machine. Its root arrives resolved, and its entries already judged."""

import asyncio
import hashlib
import os
import stat
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from longline.core.errors import ConnectionFailed, LonglineError
from longline.files import local, resuming
from longline.files.backend import Fetched, Progress, Source, Stat
from longline.files.paths import draft_name
from longline.files.resuming import Note, Notes
from longline.files.sync_plan import looks_same
from longline.files.tree import Node, Step, Tree, join, parent
from longline.files.tree_host import HostTree

_UNTOLD = 0o022 if os.name == "nt" else 0
"""Windows calls everything writable by all."""


def node_of(found: os.stat_result, link: bytes = b"") -> Node:
    mode = found.st_mode & ~_UNTOLD
    return Node(Stat(mode, found.st_size, found.st_mtime_ns // 10**9), link, found.st_ctime_ns)


def look(path: Path) -> Node | None:
    with local.worded("read", path), suppress(FileNotFoundError, NotADirectoryError):
        return node_of(path.stat())
    return None


class LocalTree:
    width = 1000

    def __init__(self, root: Path) -> None:
        self.root = os.fsencode(root)
        self._flushing = asyncio.Semaphore(16)

    async def entries(self, folder: bytes) -> list[tuple[bytes, Node]]:
        await asyncio.sleep(0)
        entries = []
        with local.worded("read", full := join(self.root, folder)), os.scandir(full) as listing:
            for entry in listing:
                with suppress(FileNotFoundError):
                    found = entry.stat(follow_symlinks=False)
                    link = os.readlink(entry.path) if stat.S_ISLNK(found.st_mode) else b""
                    entries.append((entry.name, node_of(found, link)))
        return entries

    async def digests(self, paths: Sequence[bytes]) -> dict[bytes, str]:
        given_up = threading.Event()

        def hash_all() -> dict[bytes, str]:
            sums = {}
            for path in paths:
                with suppress(OSError), open(join(self.root, path), "rb", buffering=0, opener=local.plainly) as file:
                    hashed = hashlib.sha256()
                    while block := file.read(64 << 10):
                        if given_up.is_set():
                            return {}
                        hashed.update(block)
                    sums[path] = hashed.hexdigest()
            return sums

        try:
            return await asyncio.to_thread(hash_all)
        finally:
            given_up.set()

    async def read(self, path: bytes, node: Node) -> bytes:
        full = join(self.root, path)
        with local.worded("read", full), open(full, "rb", opener=local.plainly) as file:
            data = file.read(node.stat.size)
            if len(data) < node.stat.size or not _is_as_seen(os.fstat(file.fileno()), node):
                raise local.changed(full)
        return data

    @asynccontextmanager
    async def source(self, path: bytes, node: Node) -> AsyncIterator[Source]:
        with local.source(full := self._path(path)) as source:
            with local.worded("read", full):
                if not _is_as_seen(full.lstat(), node):
                    raise local.changed(full)
            yield source

    async def prepare(self, replaced: Sequence[bytes]) -> None:
        pass

    async def put(self, step: Step, data: bytes) -> None:
        if step.old:
            target = self._path(step.path)
            landing = local.landing(target, target.with_name(draft_name(bulk=True).decode()), step.new.stat, exact=True)
            async with self._flushing, landing as draft:
                draft.write(0, memoryview(data))
            return
        full, mtime = join(self.root, step.path), step.new.stat.mtime
        name = join(parent(full), draft_name(bulk=True))
        with local.worded("write", full):
            try:
                with open(name, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                    file.write(data)
                os.chmod(name, step.mode)
                os.utime(name, (mtime, mtime))
                os.replace(name, full)
            except BaseException:
                local.discard(name)
                raise

    async def receive(self, step: Step, origin: Tree, progress: Progress) -> None:
        assert isinstance(origin, HostTree)
        await download(origin, step.path, step.new, self._path(step.path), progress, exact=True)

    async def make_folder(self, path: bytes, mode: int | None) -> None:
        with local.worded("create", full := join(self.root, path)):
            if not path:
                os.makedirs(os.path.dirname(full), exist_ok=True)
            os.mkdir(full, 0o777 if mode is None else mode)

    async def make_link(self, step: Step) -> None:
        full = join(self.root, step.path)
        with local.worded("write", full):
            # A new link never takes the place of anything, whatever case the file system ignores.
            name = join(parent(full), draft_name(bulk=True)) if step.old else full
            os.symlink(step.new.link, name)
            if step.old:
                try:
                    os.replace(name, full)
                finally:
                    local.discard(name)

    async def settle(self, path: bytes, mode: int, mtime: int) -> None:
        with local.worded("write", full := join(self.root, path)):
            found = os.lstat(full).st_mode
            if not stat.S_ISLNK(found):
                os.chmod(full, mode | (found & stat.S_ISGID if stat.S_ISDIR(found) else 0))
                os.utime(full, (mtime, mtime))

    async def remove(self, path: bytes, node: Node) -> None:
        with local.worded("delete", full := join(self.root, path)), suppress(FileNotFoundError):
            (os.rmdir if node.is_folder else os.unlink)(full)

    def _path(self, path: bytes) -> Path:
        return Path(os.fsdecode(join(self.root, path)))


async def download(
    origin: HostTree, path: bytes, node: Node, target: Path, progress: Progress, *, exact: bool = False
) -> Fetched:
    """One file of any size. After a lost link or a kill, its draft is there for the next attempt."""
    full, key, notes = join(origin.root, path), os.fsencode(target), Notes("this machine")
    # The last three decide the draft's mode.
    identity = full, node.stat.size, node.stat.mtime, node.mode, exact, os.path.lexists(target)

    async def agrees(note: Note) -> bool:
        there = await origin.prefix_digest(path, note.length)
        with suppress(LonglineError), local.source(Path(os.fsdecode(note.draft))) as kept:
            return there == await resuming.digest(kept.read, note.length)
        return False

    def discard(note: Note) -> None:
        local.discard(note.draft)
        note.erase()

    def write(offset: int, data: memoryview) -> None:
        draft.write(offset, data)
        note.advance(draft.whole_up_to)

    resumed = await notes.resume(key, identity, agrees, discard)
    note = resumed or notes.begin(os.path.join(os.path.dirname(key), draft_name()), key, identity)
    try:
        name = Path(os.fsdecode(note.draft))
        async with local.landing(target, name, node.stat, exact=exact, start=note.length) as draft:
            try:
                got = await origin.backend.fetch(full, write, progress, draft.whole_up_to)
            except ConnectionFailed:
                draft.kept = note.keep(draft.whole_up_to)
                raise
            draft.size = got.size
    finally:
        note.erase()
    return got


def _is_as_seen(found: os.stat_result, node: Node) -> bool:
    now = node_of(found)
    return looks_same(now, node) and now.stamp == node.stamp
