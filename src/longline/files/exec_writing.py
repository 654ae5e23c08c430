"""Writing over exec: one script takes the content into a draft, reports on the target, and waits to be told how."""

import posixpath
import stat
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from longline.core.errors import ConnectionFailed
from longline.files import failures, scripts, ties
from longline.files.backend import Draft, Located, Progress, Source
from longline.files.exec_stream import Stream, Streams
from longline.files.paths import draft_name

_BLOCK_BYTES = 256 << 10
_WAITING = b"waiting\n"


@asynccontextmanager
async def stage(
    streams: Streams, target: Located, source: Source, mode: int | None, progress: Progress, *, append: bool = False
) -> AsyncIterator[Draft]:
    old, room = target.stat, draft_name()
    folder, name = posixpath.split(target.path)
    backup = b"older" if name == b"old" else b"old"
    owner = (old.uid, old.gid) if old else source.owner
    script = scripts.fill(
        scripts.STAGE,
        folder=folder,
        name=name,
        base=posixpath.dirname((*target.missing_parents, target.path)[0]),
        parents=b"".join(posixpath.basename(parent) + b"/" for parent in target.missing_parents),
        room=room,
        backup=backup,
        size=source.size,
        replacing=old is not None,
        flush=not append and (old is not None or source.size <= _BLOCK_BYTES),
        owner=":".join(map(str, owner)).encode() if owner and not append else b"",
        when=scripts.moment(source.mtime),
        mode=scripts.octal(mode),
        final=scripts.octal(stat.S_IMODE(old.mode) if old and mode is None else mode),
        masked=not old and mode is None and source.new_mode != Source.new_mode and source.new_mode,
    )
    async with streams.open(script, stdin=None, writes=True) as stream:
        for offset in range(0, source.size, _BLOCK_BYTES):
            if stream.process.channel.exited or stream.process.channel.closed:
                break
            await source.ready()
            block = source.read(offset, min(_BLOCK_BYTES, source.size - offset))
            await stream.write(block)
            progress(offset + len(block), source.size)
        draft = _Draft(stream, target, append)
        await draft.prepare(room, backup)
        yield draft


async def truncate(streams: Streams, target: Located, size: int, mode: int | None) -> None:
    was = failures.regular(target).size
    await _change(streams, scripts.TRUNCATE, "write", target.path, was=was, size=size, mode=scripts.octal(mode))


async def unlink(streams: Streams, target: Located, directories: int) -> None:
    await _change(streams, scripts.UNLINK, "remove", target.path, made=directories)


async def _change(streams: Streams, body: str, verb: str, path: bytes, **values: bytes | int) -> None:
    folder, name = posixpath.split(path)
    async with streams.open(scripts.fill(body, folder=folder, name=name, **values)) as stream:
        with failures.past_return(path):
            await stream.rest()
            if stream.code() == 4:
                raise failures.mode_not_set(path)
            stream.check(verb, path)


class _Draft:
    def __init__(self, stream: Stream, target: Located, append: bool) -> None:
        self.path = self._backup = b""
        self._stream = stream
        self._target = target
        self._append = append
        self._in_place = ""

    async def prepare(self, room: bytes, backup: bytes) -> None:
        report = await self._report()
        remarks = report.split(b"\n")
        folder, name = posixpath.split(self._target.path)
        room = posixpath.join(b"/tmp" if b"elsewhere" in remarks else folder, room)
        self.path, self._backup = posixpath.join(room, name), posixpath.join(room, backup)
        if self._append or not self._target.stat:
            return
        found = ties.read(report)
        if found is None:
            self._in_place = "its links and attributes could not be seen"
        elif b"elsewhere" in remarks:
            self._in_place = ties.CLOSED_DIRECTORY
        elif b"foreign" in remarks:
            self._in_place = ties.OTHER_OWNER
        elif found.links > 1:
            self._in_place = ties.hard_links(found.links)
        elif found.marked:
            await self._stream.write(b"copy %s\n" % found.labels)
            if not ties.copied(await self._report()):
                self._in_place = ties.ATTRIBUTES

    async def commit(self) -> str:
        if not (self._append or self._in_place):
            if await self._ends_with(b"swap\n"):
                self._stream.check("write", self._target.path)
                return ""
            self._in_place = ties.MOUNT_POINT
        await self._ends_with(b"append\n" if self._append else b"overwrite\n")
        if self._stream.code() == scripts.MOVED:
            raise self._stream.failure("write", self._target.path)
        backup = None if self._append else self._backup
        failures.check_poured(self._stream.code(), self._stream.said, self._target.path, backup)
        return self._in_place

    async def _report(self) -> bytes:
        """The script's own words stand on lines of their own, which nothing that `ls` prints of a name can."""
        lines: list[bytes] = []
        while (line := await self._stream.until(b"\n", patient=True)) is not None:
            if line + b"\n" == _WAITING:
                return b"".join(lines)
            lines.append(line + b"\n")
        raise self._stream.failure("write", self._target.path)

    async def _ends_with(self, step: bytes) -> bool:
        if not self._stream.process.channel.usable:
            raise ConnectionFailed("The connection was lost; nothing was changed.", "Try again.")
        self._stream.must_finish, self._stream.stderr = True, b""
        with failures.past_return(self._target.path):
            await self._stream.write(step)
            if await self._stream.until(_WAITING, patient=True) is not None:
                return False
            self._stream.code()
            return True
