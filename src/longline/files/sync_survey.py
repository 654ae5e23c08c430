"""Looking at both ends of a directory transfer. Nothing here changes either."""

import asyncio
import hashlib
import stat
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from typing import TypeVar

from longline.core.errors import FileChanged, FileFailed, FileNotFound, InvalidArgument, PermissionDenied
from longline.files import sync_plan
from longline.files.backend import KERNEL, kind_of
from longline.files.paths import is_draft, show
from longline.files.sync_plan import Excluded, Survey
from longline.files.tree import Node, Step, Tree, depth, join

T = TypeVar("T")

Objection = Callable[[bytes, Node], str]
"""Why an entry is to be left out, or ""."""

MAX_ENTRIES = 500_000
_MAX_DEPTH = 200
_FETCHED_BYTES = 256 << 10
_RECENT_S = 600


async def each(items: Iterable[T], work: Callable[[T], Awaitable[None]], width: int) -> None:
    """At most `width` at a time. The first failure stops the rest, which have cleaned up when it is raised."""
    listed = list(items)
    waiting = iter(listed)

    async def worker() -> None:
        for item in waiting:
            await work(item)

    try:
        async with asyncio.TaskGroup() as workers:
            for _ in range(min(width, len(listed))):
                workers.create_task(worker())
    except ExceptionGroup as failed:
        raise failed.exceptions[0] from None


async def survey(
    tree: Tree,
    root: Node | None,
    excluded: Excluded,
    objection: Objection,
    enters: Callable[[bytes], bool] = lambda folder: True,
) -> Survey:
    """Goes down one level at a time, with all of a level's directories in flight."""
    found = Survey({b"": root} if root else {})
    below = list(found.nodes)

    async def look(folder: bytes) -> None:
        try:
            entries = await tree.entries(folder)
        except (PermissionDenied, FileNotFound):
            if not folder:
                raise
            del found.nodes[folder]
            found.hidden[folder] = "it could not be listed"
            return
        for name, node in entries:
            if name in (b"", b".", b"..") or b"/" in name or b"\0" in name:
                raise FileFailed(f"The listing of {show(join(tree.root, folder))} holds a false name: {name[:80]!r}.")
            path = join(folder, name)
            if path in found.nodes or path in found.hidden:
                continue
            if excluded(path, node.is_folder):
                found.hidden[path] = ""
            elif why := objection(path, node):
                found.hidden[path] = why
            else:
                found.nodes[path] = node
                if node.is_folder and enters(path):
                    below.append(path)
        if len(found.nodes) + len(found.hidden) > MAX_ENTRIES or depth(folder) > _MAX_DEPTH:
            raise InvalidArgument(
                f"{show(tree.root)} has over {MAX_ENTRIES} entries or {_MAX_DEPTH} levels. Nothing was changed.",
                "Use exclude, or transfer it in parts.",
            )

    while below:
        level, below[:] = list(below), []
        await each(level, look, min(tree.width, 64))
    return Survey(dict(sorted(found.nodes.items())), dict(sorted(found.hidden.items())))


def unfit(root: bytes, path: bytes, node: Node) -> str:
    """Why an entry of a source can't be copied, or ""."""
    if node.kind not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
        return f"it is a {kind_of(node.stat.mode)}"
    if node.kind == stat.S_IFLNK and not node.link:
        return "the link could not be read"
    if (join(root, path) + b"/").startswith(KERNEL):
        return "the kernel makes it up"
    return "it is an unfinished draft" if is_draft(path) else ""


async def _digests(tree: Tree, files: dict[bytes, Node]) -> dict[bytes, str]:
    """A small file that the host can't hash is fetched."""
    sums = await tree.digests(list(files))

    async def fetch(path: bytes) -> None:
        with suppress(PermissionDenied, FileNotFound, FileChanged):
            sums[path] = hashlib.sha256(await tree.read(path, files[path])).hexdigest()

    left = [path for path, node in files.items() if path not in sums and node.stat.size <= _FETCHED_BYTES]
    await each(left, fetch, min(tree.width, 64))
    return sums


async def differing(source: Tree, target: Tree, steps: Sequence[Step]) -> set[bytes]:
    """Of files that look the same, those that are not, or are fresh and can't be shown to be."""
    now = time.time()
    doubted = {path: new for path, new, old in steps if old and sync_plan.doubtful(new, old)}
    if not doubted:
        return set()
    there, here = await asyncio.gather(_digests(target, doubted), _digests(source, doubted))
    return {
        path
        for path, node in doubted.items()
        if (here[path] != there[path] if path in here and path in there else now - node.stat.mtime < _RECENT_S)
    }
