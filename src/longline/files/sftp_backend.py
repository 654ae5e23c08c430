"""The backend for hosts with SFTP. Requests that don't depend on each other's answers travel together."""

import posixpath
import stat
from collections.abc import AsyncGenerator, Awaitable, Sequence
from contextlib import AbstractAsyncContextManager, aclosing
from functools import partial
from typing import TypeVar

from longline.commands.runner import Runner
from longline.files import failures
from longline.files.backend import Draft, Entry, Fetched, Located, Progress, Sink, Source
from longline.files.exec_stream import Streams
from longline.files.host_shell import HostShell
from longline.files.resuming import Notes
from longline.files.sftp_reading import Block, entries, stream
from longline.files.sftp_writing import Writer
from longline.files.stripes import Extras, Stripes
from longline.files.tree_sftp import SftpTree
from longline.ssh.link import Link
from longline.ssh.sftp import Sftp
from longline.ssh.sftp_channels import SftpChannels
from longline.ssh.sftp_wire import Open, Refused

T = TypeVar("T")

_MAX_LINKS = 16
_STREAM_BELOW_BYTES = 128 << 10
"""Files in /proc and /sys report a size of 0 or one page, whatever they hold."""


class SftpBackend:
    def __init__(self, link: Link, runner: Runner) -> None:
        self._channels = SftpChannels(link)
        self._shell = HostShell(runner)
        place = " > ".join(f"{hop.username}@{hop.endpoint}" for hop in link.host.route)
        self._writer = Writer(self._channels, self._shell, Notes(place))

    async def locate(self, path: bytes) -> Located:
        return await failures.again_if_stale(partial(self._locate, path), was_warm=self._channels.is_warm)

    async def scan(self, directory: bytes) -> AsyncGenerator[list[Entry]]:
        sftp = await self._channels.kept()
        with failures.worded("list", directory):
            async with aclosing(entries(sftp, directory)) as batches:
                async for batch in batches:
                    yield batch

    async def link_targets(self, links: Sequence[bytes]) -> list[bytes | None]:
        sftp = await self._channels.kept()
        return [await _unless_refused(reply) for reply in [sftp.readlink(link) for link in links]]

    async def read(self, path: bytes, start: int, size: int) -> AsyncGenerator[bytes]:
        sftp = await self._channels.kept()
        with failures.worded("read", path), sftp.open(path, Open.READ) as file:
            async with aclosing(stream(sftp, await file.opened(), start, size)) as chunks:
                async for chunk in chunks:
                    yield chunk

    async def fetch(self, path: bytes, sink: Sink, progress: Progress, start: int = 0) -> Fetched:
        sftp = await self._channels.kept()
        changed = failures.changed_while_read(path)

        async def land(block: Block) -> None:
            data = await block.data()
            if len(data) < block.length:
                raise changed
            sink(block.offset, data)

        def move(channel: Sftp, handle: bytes, offset: int, length: int) -> Awaitable[None]:
            return land(Block(channel, handle, offset, length))

        with failures.worded("read", path), sftp.open(path, Open.READ) as file:
            handle = await file.opened()
            before = await sftp.fstat(handle)
            if before.size < _STREAM_BELOW_BYTES:
                length = 0
                async for chunk in stream(sftp, handle, 0, before.size):
                    sink(length, memoryview(chunk))
                    length += len(chunk)
            else:
                length = before.size
                extras = Extras(self._channels, path, Open.READ, is_same=lambda now: now == before)
                await Stripes(length, move, progress, min(start, length)).run(sftp, handle, extras)
            after = await sftp.fstat(handle)
        if failures.was_rewritten(before, after):
            raise changed
        return Fetched(length, grew=after.size > before.size)

    def stage(
        self, target: Located, source: Source, mode: int | None, progress: Progress
    ) -> AbstractAsyncContextManager[Draft]:
        return self._writer.stage(target, source, mode, progress)

    async def append(self, target: Located, data: bytes, mode: int | None) -> None:
        await self._writer.append(target, data, mode)

    async def truncate(self, target: Located, size: int, mode: int | None) -> None:
        await self._writer.truncate(target, size, mode)

    async def unlink(self, target: Located, directories: int) -> None:
        await self._writer.unlink(target, directories)

    async def tree(self, root: bytes, streams: Streams) -> SftpTree:
        return SftpTree(root, self, streams, self._writer, await self._channels.kept())

    async def close(self) -> None:
        await self._writer.close()
        await self._shell.close()
        self._channels.close()

    async def _locate(self, path: bytes) -> Located:
        sftp = await self._channels.kept()
        self._writer.sweep(sftp)
        with failures.worded("reach", path):
            return await _resolve(sftp, await _expand_user(sftp, path), _MAX_LINKS)


async def _expand_user(sftp: Sftp, path: bytes) -> bytes:
    if not path.startswith(b"~"):
        return path
    user, slash, rest = path.partition(b"/")
    home = await _unless_refused(sftp.expand(user + b"/"))
    if home is None:
        raise failures.unknown_home(user)
    return home + slash + rest


async def _resolve(sftp: Sftp, path: bytes, links_left: int) -> Located:
    parent, name = posixpath.split(path.rstrip(b"/"))
    real, found, itself = sftp.realpath(path), sftp.stat(path), sftp.stat(path, follow=False)
    # Servers differ on the real path of something absent, so that of its parent is asked for in the same trip.
    real_parent, found_parent = sftp.realpath(parent or b"/"), sftp.stat(parent or b"/")
    try:
        return Located(await real, await found)
    except Refused as error:
        if error.denied:
            raise
        failure = error
    link = await _unless_refused(itself)
    if link and stat.S_ISLNK(link.mode):
        if not links_left:
            raise failures.link_loop(path)
        return await _resolve(sftp, posixpath.join(parent, await sftp.readlink(path)), links_left - 1)
    if not parent or name in (b"", b".", b".."):
        raise failure
    try:
        above = Located(await real_parent, await found_parent)
    except Refused:
        above = await _resolve(sftp, parent, links_left)
    if above.stat and not stat.S_ISDIR(above.stat.mode):
        raise failures.not_a_directory(parent, below=True)
    if link:
        raise failures.not_a_directory(path.rstrip(b"/"), below=False)
    if not failure.missing:
        raise failure
    missing = () if above.stat else (*above.missing_parents, above.path)
    return Located(posixpath.join(above.path, name), None, missing)


async def _unless_refused(reply: Awaitable[T]) -> T | None:
    try:
        return await reply
    except Refused:
        return None
