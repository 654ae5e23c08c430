"""Writing over SFTP: a draft beside the target, then a rename, or a copy on the host where a rename would do harm.

Replacing a file takes three round trips after locating it:
1. create the draft, while the shell looks for hard links and ACLs;
2. fill it, flush it and give it the target's owner;
3. give it the target's mode, close it and rename it.
The rename never travels with the data: it would go ahead after a write that failed.
"""

import asyncio
import posixpath
import stat
from collections.abc import AsyncIterator, Awaitable
from contextlib import ExitStack, aclosing, asynccontextmanager, suppress

from longline.core.errors import ConnectionFailed, LonglineError, OutcomeUnknown, Unsupported
from longline.files import failures
from longline.files.backend import Draft, Located, Progress, Source
from longline.files.host_shell import HostShell
from longline.files.paths import draft_name, show
from longline.files.resuming import Note, Notes
from longline.files.sftp_reading import entries
from longline.files.stripes import STRIPE_FROM_BYTES, Extras, Stripes
from longline.files.ties import ATTRIBUTES, CLOSED_DIRECTORY, MOUNT_POINT, OTHER_OWNER, Ties, hard_links
from longline.ssh.sftp import Handle, Reply, Sftp
from longline.ssh.sftp_channels import SftpChannels
from longline.ssh.sftp_wire import Open, Refused

_PRIVATE = 0o600
_SPARE_DIRECTORY = b"/tmp"
_CLEAN_UP_S = 2.0
_NEARLY_FULL_BYTES = 1 << 20
_MAX_ORPHANS = 1000


class Writer:
    def __init__(self, channels: SftpChannels, shell: HostShell, notes: Notes) -> None:
        self.channels = channels
        self.shell = shell
        self.notes = notes
        self.orphans: list[bytes] = []
        """Drafts that a lost link may have left on the host."""

    def sweep(self, sftp: Sftp) -> None:
        while self.orphans:
            self.remove(sftp, self.orphans.pop())

    async def resume(self, sftp: Sftp, target: Located, source: Source, identity: object) -> Note | None:
        async def agrees(note: Note) -> bool:
            if not source.resumable:
                return False
            there = self.shell.detach(self.shell.prefix_digest(note.draft, note.length))
            return "" != await source.resumable.digest(note.length) == await there

        return await self.notes.resume(target.path, identity, agrees, lambda note: self.remove(sftp, note.draft, note))

    async def close(self) -> None:
        if self.orphans:
            with suppress(LonglineError, Refused, TimeoutError):
                async with asyncio.timeout(_CLEAN_UP_S):
                    self.sweep(sftp := await self.channels.kept())
                    await sftp.realpath(b".")

    def remove(self, sftp: Sftp, draft: bytes, note: Note | None = None) -> Reply[None]:
        def remember_if_lost(reply: Reply[None]) -> None:
            lost = isinstance(reply.exception(), ConnectionFailed)
            if lost and len(self.orphans) < _MAX_ORPHANS:
                self.orphans.append(draft)
            if note:
                (note.release if lost else note.erase)()

        removal = sftp.remove(draft)
        removal.add_done_callback(remember_if_lost)
        return removal

    @asynccontextmanager
    async def stage(
        self, target: Located, source: Source, mode: int | None, progress: Progress, *, append: bool = False
    ) -> AsyncIterator[Draft]:
        draft = _Draft(self, await self.channels.kept(), target, mode, append)
        try:
            with failures.worded("write", target.path):
                await draft.prepare(source, progress)
                yield draft
        finally:
            await draft.discard()

    async def append(self, target: Located, data: bytes, mode: int | None) -> None:
        """Never by rename, which would cut off every program that has the file open for logging."""
        sftp = await self.channels.kept()
        if len(data) > sftp.block_bytes:
            async with self.stage(target, Source.of(data), mode, lambda *_: None, append=True) as draft:
                await draft.commit()
            return
        with failures.worded("write", target.path), sftp.open(target.path, Open.WRITE | Open.APPEND) as file:
            found = sftp.stat(target.path)
            handle = await file.opened()
            size = (await found).size
            sftp.require_open()
            with failures.past_return(target.path):
                # A server acts on a request only once all of it has arrived.
                moded = None if mode is None else sftp.chmod(handle, mode)
                written = sftp.write(handle, size, data) if data else asyncio.sleep(0)
                closed = file.close()
                try:
                    await written
                    await closed
                except Refused:
                    await _take_back(sftp, target.path, size, len(data))
                    await _blame_disk(sftp, target.path, target.path)
                    raise
                if moded:
                    await _set_mode(moded, target.path)

    async def truncate(self, target: Located, size: int, mode: int | None) -> None:
        sftp = await self.channels.kept()
        with failures.worded("write", target.path), sftp.open(target.path, Open.WRITE) as file:
            handle = await file.opened()
            if (await sftp.fstat(handle)).size != failures.regular(target).size:
                raise failures.changed_meanwhile(target.path)
            with failures.past_return(target.path):
                await sftp.truncate(handle, size)
                if mode is not None:
                    await _set_mode(sftp.chmod(handle, mode), target.path)

    async def unlink(self, target: Located, directories: int) -> None:
        sftp, path = await self.channels.kept(), target.path
        with failures.worded("remove", path), failures.past_return(path):
            await sftp.remove(path)
        with suppress(Refused, ConnectionFailed):
            for _ in range(directories):
                await sftp.rmdir(path := posixpath.dirname(path))


class _Draft:
    def __init__(self, writer: Writer, sftp: Sftp, target: Located, mode: int | None, append: bool) -> None:
        self.path = b""
        self._writer = writer
        self._sftp = sftp
        self._target = target
        self._mode = mode
        self._append = append
        self._handles = ExitStack()
        self._file: Handle
        self._made_parents: list[bytes] = []
        self._in_place = "it is appended to" if append else ""
        self._ties: Ties | None = None
        self._final_mode = mode
        self._flushed = False
        self._ours = True
        self._note: Note | None = None
        self._identity: object = None
        self._mtime: int | None = None

    async def prepare(self, source: Source, progress: Progress) -> None:
        old, self._mtime = self._target.stat, source.mtime
        self._identity = source.resumable and source.resumable.identity, old, self._mode
        self._note = await self._writer.resume(self._sftp, self._target, source, self._identity)
        if self._note and source.resumable:
            self.path = self._note.draft
            source.resumable.skip(self._note.length)
        if old is None:
            await self._make_parents()
            permissions = source.new_mode if self._mode is None else _PRIVATE
            handle = await self._create(posixpath.dirname(self._target.path), permissions)
            await self._fill(handle, source, progress)
            if source.owner:
                with suppress(Refused):
                    await self._sftp.chown(handle, *source.owner)
            return
        inspection = self._writer.shell.detach(self._writer.shell.inspect(self._target.path))
        try:
            handle = await self._create(posixpath.dirname(self._target.path), _PRIVATE)
        except Refused:
            self._in_place = CLOSED_DIRECTORY
            await self._judge(await inspection)
            handle = await self._create(_SPARE_DIRECTORY, _PRIVATE)
        owned = None
        if not self._in_place and old.uid is not None and old.gid is not None:
            owned = self._sftp.chown(handle, old.uid, old.gid)
        await self._fill(handle, source, progress)
        try:
            if owned:
                await owned
        except Refused:
            self._in_place = OTHER_OWNER
        await self._judge(await inspection)
        if self._mode is None:
            self._final_mode = stat.S_IMODE(old.mode)

    async def commit(self) -> str:
        if not self._in_place:
            try:
                await self._swap()
                return ""
            except Refused:
                if self._target.stat is None:
                    raise
                self._in_place = MOUNT_POINT
                self._require_shell()
        await self._file.close()
        self._ours = False
        try:
            await self._writer.shell.pour(self.path, self._target.path, self._mode, append=self._append)
        except OutcomeUnknown as error:
            self._ours = True
            raise failures.outcome_unknown(self._target.path) from error
        except (ConnectionFailed, Unsupported):
            self._ours = True
            raise
        return self._in_place

    async def discard(self) -> None:
        """Sent before any wait, so that it happens even if the wait is cancelled. The channel keeps the order."""
        self._handles.close()
        if not self._ours:
            if self._note:
                self._note.erase()
            return
        replies = [self._writer.remove(self._sftp, self.path, self._note)] if self.path else []
        replies += map(self._sftp.rmdir, reversed(self._made_parents))
        if replies:
            await asyncio.wait(replies, timeout=_CLEAN_UP_S)

    async def _make_parents(self) -> None:
        self._made_parents = list(self._target.missing_parents)
        for parent, made in [(parent, self._sftp.mkdir(parent)) for parent in self._made_parents]:
            try:
                await made
            except Refused as error:
                self._made_parents.remove(parent)
                if error.denied:
                    raise failures.denied("create the directory", parent) from error
                # Most likely another write has just made it. If not, creating the draft fails next.

    async def _create(self, directory: bytes, permissions: int) -> bytes:
        flags = Open.WRITE
        if not (self._note and self._note.length):
            if self._note:
                self._note.erase()  # of a draft that could not be made
            self.path, flags = posixpath.join(directory, draft_name()), Open.WRITE | Open.CREATE | Open.EXCLUSIVE
            self._note = self._writer.notes.begin(self.path, self._target.path, self._identity)
        self._file = self._handles.enter_context(self._sftp.open(self.path, flags, permissions))
        return await self._file.opened()

    async def _fill(self, handle: bytes, source: Source, progress: Progress) -> None:
        sftp, note = self._sftp, self._note
        assert note
        resumable = source.resumable and not self._in_place
        one_trip = source.size <= sftp.block_bytes
        # A crash must not leave an unwritten draft under the old file's name. A large new file has none to lose.
        flush = sftp.can_sync and (one_trip or self._target.stat is not None)
        flushed: list[Reply[None]] = []

        def move(channel: Sftp, handle: bytes, offset: int, length: int) -> Awaitable[None]:
            written = channel.write(handle, offset, source.read(offset, length))
            if flush and one_trip:
                flushed.append(sftp.fsync(handle))
            return written

        def advance(done: int, total: int) -> None:
            if resumable:
                note.advance(stripes.whole_up_to)
            progress(done, total)

        if source.size >= STRIPE_FROM_BYTES:
            self._writer.shell.make_room()
        stripes = Stripes(source.size, move, advance, note.length, source.ready)
        try:
            extras = Extras(self._writer.channels, self.path, Open.WRITE, lambda now: stat.S_ISREG(now.mode))
            await stripes.run(sftp, handle, extras, flushing=flush)
            if flush and source.size:
                await (flushed[0] if flushed else sftp.fsync(handle))
        except Refused:
            await _blame_disk(sftp, self.path, self._target.path)
            raise
        except ConnectionFailed:
            self._ours = not (resumable and note.keep(stripes.whole_up_to))
            raise
        if note.length:
            note.record(0)  # It is about to get the target's mode, and may not open again.
        self._flushed = flush

    async def _judge(self, ties: Ties | None) -> None:
        self._ties = ties
        ties = ties or await _ties_without_shell(self._sftp, self._target.path)
        if not ties.writable:
            raise failures.denied("write", self._target.path)
        if not self._in_place:
            if ties.links > 1:
                self._in_place = hard_links(ties.links)
            elif not self._sftp.can_replace:
                self._in_place = "the host's SFTP server can't rename over a file"
            elif ties.marked and not await self._writer.shell.copy_attributes(self._target.path, self.path, ties):
                self._in_place = ATTRIBUTES
        if self._in_place:
            self._require_shell()

    def _require_shell(self) -> None:
        if self._ties is None:
            raise Unsupported(
                f"{show(self._target.path)} can only be written in place, since {self._in_place}. Without a POSIX "
                "shell on the host, a lost link would leave it half written, so it was not touched.",
                f"Append at most {self._sftp.block_bytes} bytes a call." if self._append else "Write to another path.",
            )

    async def _swap(self) -> None:
        sftp, handle = self._sftp, await self._file.opened()
        moded = None if self._final_mode is None else sftp.chmod(handle, self._final_mode)
        if self._mtime is not None:
            sftp.chmod(handle, None, self._mtime)  # some servers keep no times
        closed = self._file.close()
        if not self._flushed:
            await closed  # With no flush before it, this is where NFS reports a failed write.
        sftp.require_open()
        with failures.past_return(self._target.path):
            await self._rename()
            self._ours = False
            if moded:
                await _set_mode(moded, self._target.path)

    async def _rename(self) -> None:
        """Freeing the old file's blocks takes milliseconds. While it is held open, that waits until after the reply."""
        sftp, target = self._sftp, self._target.path
        if self._ties:
            with suppress(Refused), sftp.open(target, Open.READ):  # some mounts don't replace a file that is open
                return await sftp.rename(self.path, target)
        return await sftp.rename(self.path, target)


async def _set_mode(reply: Reply[None], path: bytes) -> None:
    try:
        await reply
    except Refused as error:
        raise failures.mode_not_set(path) from error


async def _ties_without_shell(sftp: Sftp, path: bytes) -> Ties:
    """Only a listing tells the number of links, and only an attempt tells the right to write. ACLs stay unseen."""
    directory, name = posixpath.split(path)
    with sftp.open(path, Open.WRITE) as file:
        try:
            await file.opened()
        except Refused as error:
            if error.denied:
                return Ties(writable=False)
    with suppress(Refused):
        async with aclosing(entries(sftp, directory)) as batches:
            async for batch in batches:
                if links := [entry.stat.links for entry in batch if entry.name == name]:
                    return Ties(links[0])
    return Ties()


async def _take_back(sftp: Sftp, path: bytes, size: int, length: int) -> None:
    """Removes the part of an append that fitted on a full disk."""
    with suppress(Refused), sftp.open(path, Open.WRITE) as file:
        handle = await file.opened()
        if size < (await sftp.fstat(handle)).size < size + length:
            await sftp.truncate(handle, size)


async def _blame_disk(sftp: Sftp, written: bytes, target: bytes) -> None:
    """Version 3 of the protocol reports a full disk as just "Failure"."""
    with suppress(Refused):
        if await sftp.free_bytes(written) < _NEARLY_FULL_BYTES:
            raise failures.disk_full(target)
