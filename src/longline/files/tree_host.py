"""A directory on a host, reached through any backend and the host's `sh`. `SftpTree` speeds this up."""

import asyncio
import posixpath
import stat
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from longline.core.errors import FileChanged, LonglineError, Unsupported
from longline.files import failures, scripts
from longline.files.backend import Backend, Located, Progress, Resumable, Source
from longline.files.paths import draft_name, show
from longline.files.tree import WHOLE_BYTES, Node, Step, Tree, join

if TYPE_CHECKING:  # it loads the SSH stack, which listing the tools must not wait for
    from longline.files.exec_stream import Streams

_BLOCK_BYTES = 256 << 10


class HostTree:
    width = 4

    def __init__(self, root: bytes, backend: Backend, streams: "Streams") -> None:
        self.root = root
        self.backend = backend
        self._streams = streams

    async def entries(self, folder: bytes) -> list[tuple[bytes, Node]]:
        path = join(self.root, folder)
        async with aclosing(self.backend.scan(path)) as batches:
            entries = [entry async for batch in batches for entry in batch]
        links = [name for name, found in entries if stat.S_ISLNK(found.mode)]
        targets = dict(zip(links, await self.backend.link_targets([join(path, name) for name in links]), strict=True))
        return [(name, Node(found, targets.get(name) or b"")) for name, found in entries]

    async def digests(self, paths: Sequence[bytes]) -> dict[bytes, str]:
        full = {join(self.root, path): path for path in paths}
        sums = {}
        for line in (await self._ask(scripts.DIGESTS, list(full))).split(b"\n"):
            if line.startswith(b"\\"):  # how GNU marks a name that it has escaped
                parts = line[1:].split(b"\\\\")
                line = b"\\".join(part.replace(b"\\n", b"\n").replace(b"\\r", b"\r") for part in parts)
            if line[66:] in full:
                sums[full[line[66:]]] = line[:64].decode(errors="replace")
        return sums

    async def prefix_digest(self, path: bytes, length: int) -> str:
        """Empty if the host can't tell."""
        script = scripts.fill(scripts.PREFIX_DIGEST, file=join(self.root, path), length=length)
        return (await self._ask(script))[:64].decode(errors="replace")

    async def read(self, path: bytes, node: Node) -> bytes:
        full = join(self.root, path)
        pieces: dict[int, bytes] = {}

        def sink(offset: int, data: memoryview) -> None:
            if offset > node.stat.size + WHOLE_BYTES:
                raise failures.changed_while_read(full)
            if data:
                pieces[offset] = bytes(data)

        if (await self.backend.fetch(full, sink, lambda *_: None)).size < node.stat.size:
            raise failures.changed_while_read(full)
        return b"".join(pieces[offset] for offset in sorted(pieces))

    @asynccontextmanager
    async def source(self, path: bytes, node: Node) -> AsyncIterator[Source]:
        """It can be read only once, in order, and holds a few blocks at a time."""
        full = join(self.root, path)
        ended: LonglineError = failures.changed_while_read(full)
        # A longer file may have taken its place since `node` was seen, and the start of that is no file at all.
        if (found := await self.backend.locate(full)).path != full:
            raise ended
        node = Node(failures.regular(found))
        size = node.stat.size
        held, missing, filling = bytearray(), size, asyncio.Lock()
        chunks = self.backend.read(full, 0, size)  # nothing is asked for before the first block is wanted

        async def ready() -> None:
            nonlocal missing, ended
            async with filling:
                while missing and len(held) < _BLOCK_BYTES:
                    try:
                        chunk = await anext(chunks, b"")
                    except LonglineError as error:
                        chunk, ended = b"", error  # every stripe must hear the same cause
                    if not chunk:
                        raise ended
                    if len(chunk) == missing:
                        await chunks.aclose()
                        if failures.was_rewritten(node.stat, failures.regular(await self.backend.locate(full))):
                            raise failures.changed_while_read(full)
                    held.extend(chunk)
                    missing -= len(chunk)

        def read(offset: int, length: int) -> bytes:
            if offset != size - missing - len(held) or length > len(held):
                raise RuntimeError("a streamed source was read out of order")
            data = bytes(held[:length])
            del held[:length]
            return data

        def skip(length: int) -> None:
            nonlocal chunks, missing
            chunks, missing = self.backend.read(full, length, size), size - length

        resumable = Resumable((full, node.stat), partial(self.prefix_digest, path), skip)
        try:
            yield Source(size, read, node.mode | 0o600, ready=ready, mtime=node.stat.mtime, resumable=resumable)
        finally:
            await chunks.aclose()

    async def prepare(self, replaced: Sequence[bytes]) -> None:
        pass

    async def put(self, step: Step, data: bytes) -> None:
        await self._write(step, replace(Source.of(data), mtime=step.new.stat.mtime), lambda *_: None)

    async def receive(self, step: Step, origin: Tree, progress: Progress) -> None:
        async with origin.source(step.path, step.new) as source:
            await self._write(step, source, progress)

    async def make_folder(self, path: bytes, mode: int | None) -> None:
        await self._run("create the directory", path, scripts.MAKE_FOLDER, mode=b"" if mode is None else b"%04o" % mode)

    async def make_link(self, step: Step) -> None:
        await self._run("write", step.path, scripts.MAKE_LINK, link=step.new.link, room=draft_name())

    async def settle(self, path: bytes, mode: int, mtime: int) -> None:
        when = scripts.moment(mtime)
        await self._run("set the mode and time of", path, scripts.SETTLE, mode=b"%04o" % mode, when=when)

    async def remove(self, path: bytes, node: Node) -> None:
        await self._run("delete", path, scripts.REMOVE, is_folder=node.is_folder)

    async def _write(self, step: Step, source: Source, progress: Progress) -> None:
        """The careful way of a single write, which keeps owner, hard links and ACLs."""
        path = join(self.root, step.path)
        target = await self.backend.locate(path) if step.old else Located(path, None)
        if target.path != path:
            raise FileChanged(f"{show(path)} or its directory was replaced by a link meanwhile, and was left alone.")
        kept = stat.S_IMODE(failures.regular(target).mode) if target.stat else None
        async with self.backend.stage(target, source, None if kept == step.mode else step.mode, progress) as draft:
            source.verify()
            in_place = await draft.commit()
        if in_place:
            with suppress(failures.Denied):  # only its owner may set a file's time
                await self.settle(step.path, step.mode, step.new.stat.mtime)

    async def _run(self, verb: str, path: bytes, script: str, **values: bytes | bool) -> None:
        full = join(self.root, path)
        folder, name = posixpath.split(full)
        async with self._streams.open(scripts.fill(script, folder=folder, name=name, **values)) as stream:
            await stream.rest()
            if stream.code() and "not permitted" in stream.said:
                raise failures.denied(verb, full)
            stream.check(verb, full)

    async def _ask(self, script: str, paths: Sequence[bytes] = ()) -> bytes:
        """What a script that changes nothing prints; nothing where there is no shell."""
        chunks = []
        try:
            async with self._streams.open(script, stdin=b"".join(path + b"\0" for path in paths)) as stream:
                while chunk := await stream.read(patient=True):
                    chunks.append(chunk)
                stream.code()
        except Unsupported:
            return b""
        return b"".join(chunks)
