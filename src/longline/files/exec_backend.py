"""The backend for work under sudo and for hosts without SFTP. Each operation is one script in the host's `sh`."""

import posixpath
import stat
from collections.abc import AsyncGenerator, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial

from longline.commands.runner import Runner
from longline.core.errors import FileFailed, Unsupported
from longline.files import exec_writing, failures, scripts
from longline.files.backend import KERNEL, Draft, Entry, Fetched, Located, Progress, Sink, Source, Stat
from longline.files.exec_stream import Streams
from longline.files.paths import show
from longline.ssh.link import Link

_PAUSE_FROM_BYTES = 128 << 10
_MAX_RECORD_BYTES = 64 << 10


class ExecBackend:
    def __init__(self, link: Link, runner: Runner, *, sudo: bool) -> None:
        self._runner = runner
        self._streams = Streams(runner, link.host.name, sudo=sudo)

    @property
    def streams(self) -> Streams:
        return self._streams

    async def locate(self, path: bytes) -> Located:
        return await failures.again_if_stale(partial(self._locate, path), was_warm=self._runner.known_login is not None)

    async def scan(self, directory: bytes) -> AsyncGenerator[list[Entry]]:
        async with self._streams.open(scripts.fill(scripts.SCAN, folder=directory)) as stream:
            last = b""
            while chunk := await stream.read():
                *whole, last = (last + chunk).split(b"\n/")
                if len(last) > _MAX_RECORD_BYTES:
                    raise FileFailed(f"The host's listing of {show(directory)} makes no sense.")
                yield list(map(_entry, whole))
            # An entry that is removed during the scan fails `stat`, and is rightly left out.
            if stream.code() not in (1, 123) or not stream.said.endswith("No such file or directory"):
                stream.check("list", directory)
            if last:
                yield [_entry(last.removesuffix(b"\n"))]

    async def link_targets(self, links: Sequence[bytes]) -> list[bytes | None]:
        if not links:
            return []
        async with self._streams.open(scripts.LINK_TARGETS, stdin=b"\0".join(links) + b"\0") as stream:
            targets = (await stream.rest()).split(b"\0")[:-1]
            stream.code()
        return [target or None for target in targets] if len(targets) == len(links) else [None] * len(links)

    async def read(self, path: bytes, start: int, size: int) -> AsyncGenerator[bytes]:
        if 0 < size <= start:
            return
        folder, name = posixpath.split(path)
        skip = start // scripts.BLOCK_BYTES
        at = skip * scripts.BLOCK_BYTES
        pause = size - at > _PAUSE_FROM_BYTES and not path.startswith(KERNEL)
        pauses_at = at + scripts.FIRST_BLOCKS * scripts.BLOCK_BYTES
        script = scripts.fill(scripts.READ, folder=folder, name=name, skip=skip, pause=pause)
        async with self._streams.open(script, stdin=None if pause else b"") as stream:
            while chunk := await stream.read():
                if wanted := chunk[max(0, start - at) : size - at if size else None]:
                    yield wanted
                at += len(chunk)
                if 0 < size <= at:
                    return
                if pause and at == pauses_at:
                    await stream.write(b"\n")
            stream.check("read", path)

    async def fetch(self, path: bytes, sink: Sink, progress: Progress, start: int = 0) -> Fetched:
        folder, name = posixpath.split(path)
        async with self._streams.open(scripts.fill(scripts.FETCH, folder=folder, name=name)) as stream:
            if (heading := await stream.until(b"\n")) is None:
                raise stream.failure("read", path)
            before, length = _entry(heading).stat, 0
            while chunk := await stream.read():
                wanted = memoryview(chunk)[: before.size - length if before.size else None]
                sink(length, wanted)
                length += len(wanted)
                progress(length, before.size)
            stream.check("read", path)
            after = _entry(stream.stderr.rstrip(b"\n").rpartition(b"\n")[2]).stat
        if failures.was_rewritten(before, after) or (length < before.size and not path.startswith(KERNEL)):
            raise failures.changed_while_read(path)
        return Fetched(length, grew=after.size > before.size)

    def stage(
        self, target: Located, source: Source, mode: int | None, progress: Progress
    ) -> AbstractAsyncContextManager[Draft]:
        return exec_writing.stage(self._streams, target, source, mode, progress)

    async def append(self, target: Located, data: bytes, mode: int | None) -> None:
        source = Source.of(data)
        async with exec_writing.stage(self._streams, target, source, mode, lambda *_: None, append=True) as draft:
            await draft.commit()

    async def truncate(self, target: Located, size: int, mode: int | None) -> None:
        await exec_writing.truncate(self._streams, target, size, mode)

    async def unlink(self, target: Located, directories: int) -> None:
        await exec_writing.unlink(self._streams, target, directories)

    async def close(self) -> None:
        await self._streams.close()

    async def _locate(self, path: bytes) -> Located:
        """A home is the command's directory, which the login's shell expands before sudo changes its meaning."""
        first, slash, rest = path.partition(b"/")
        home = "~" if first == b"." else first.decode(errors="replace")
        script = scripts.fill(scripts.LOCATE, path=b"." + slash + rest if home else path)
        async with self._streams.open(script, cwd=home or None) as stream:
            answer = await stream.rest()
            if stream.code() and home and not stream.began:
                raise failures.unknown_home(first)
            if stream.code() == 127 or not stream.began:
                raise Unsupported(f"The host lacks a program that the file tools need: {stream.said}")
            stream.check("reach", path)
        folder, name, below, details = answer.split(b"\0")
        real = folder if name == b"." else posixpath.join(folder, name)
        found = _entry(details).stat if details else None
        if found and not stat.S_ISDIR(found.mode) and (below or path.endswith(b"/")):
            raise failures.not_a_directory(path.rstrip(b"/").removesuffix(below), below=bool(below))
        if found and not below:
            return Located(real, found)
        missing = []
        for part in below.split(b"/")[1:]:
            if part in (b".", b".."):
                raise failures.not_found(path)
            missing.append(real)
            real = posixpath.join(real, part)
        return Located(real, None, tuple(missing[1:] if found else missing))


def _entry(record: bytes) -> Entry:
    try:
        mode, size, mtime, uid, gid, links, user, group, *_, name = record.removeprefix(b"/").split(b"/")
        owner = b"%s:%s" % (uid if user == b"UNKNOWN" else user, gid if group == b"UNKNOWN" else group)
        text = owner.decode(errors="replace")
        return Entry(name, Stat(int(mode, 16), int(size), int(mtime), int(uid), int(gid), text, int(links)))
    except ValueError as error:
        raise FileFailed(f"The host's stat printed something unexpected: {record[:200]!r}.") from error
