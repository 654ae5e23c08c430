"""A directory on a host with SFTP. A small file takes three round trips, and hundreds share them."""

import asyncio
import stat
from collections.abc import Sequence
from contextlib import suppress

from longline.files import failures
from longline.files.backend import Backend
from longline.files.exec_stream import Streams
from longline.files.paths import draft_name
from longline.files.sftp_reading import Block
from longline.files.sftp_writing import Writer
from longline.files.tree import Node, Step, join, parent
from longline.files.tree_host import HostTree
from longline.ssh.sftp import Sftp
from longline.ssh.sftp_wire import Open, Refused

_NEW = Open.WRITE | Open.CREATE | Open.EXCLUSIVE

# Prints those of the paths that have an ACL, a label or extended attributes. Mostly none has, which one look shows.
_MARKED = r"""xargs -0 sh -c '
marks() {
  LC_ALL=C ls -ldn -- "$@" | cut -c11 | tr -d " \n"
  getfattr -m "^(user|system.posix_acl)" -- "$@"
  ls -dq / >/dev/null || getfacl -s -- "$@"
} 2>/dev/null
[ -z "$(marks "$@")" ] || for path do [ -z "$(marks "$path")" ] || printf "%s\0" "$path"; done' sh"""


class SftpTree(HostTree):
    def __init__(self, root: bytes, backend: Backend, streams: Streams, writer: Writer, sftp: Sftp) -> None:
        super().__init__(root, backend, streams)
        self.width = sftp.max_handles
        self._writer = writer
        self._sftp = sftp
        self._marked: set[bytes] = set()
        self._careful = asyncio.Semaphore(HostTree.width)
        self._probing = asyncio.Lock()
        self._link_first: bool | None = None

    async def read(self, path: bytes, node: Node) -> bytes:
        sftp, full, size = self._sftp, join(self.root, path), node.stat.size
        with failures.worded("read", full), sftp.open(full, Open.READ) as file:
            handle = await file.opened()
            starts = range(0, size, sftp.block_bytes)
            blocks = [Block(sftp, handle, start, min(sftp.block_bytes, size - start)) for start in starts]
            after = sftp.fstat(handle)
            data = b"".join([await block.data() for block in blocks])
            now = await after
        if len(data) < size or failures.was_rewritten(node.stat, now):
            raise failures.changed_while_read(full)
        return data if now.size == size else await super().read(path, node)

    async def prepare(self, replaced: Sequence[bytes]) -> None:
        if replaced:
            paths = [join(self.root, path) for path in {*replaced, *map(parent, replaced)}]
            self._marked = set((await self._ask(_MARKED, paths)).split(b"\0"))

    async def put(self, step: Step, data: bytes) -> None:
        path = join(self.root, step.path)
        if self._may_swap(path, step):
            with suppress(Refused):  # The careful way then finds another, or says what is wrong.
                await self._swap(path, step, data)
                return
        async with self._careful:
            await super().put(step, data)

    async def make_folder(self, path: bytes, mode: int | None) -> None:
        with failures.worded("create the directory", full := join(self.root, path)):
            await self._sftp.mkdir(full, mode)

    async def make_link(self, step: Step) -> None:
        sftp, path = self._sftp, join(self.root, step.path)
        with failures.worded("write", path):
            if not (step.old and sftp.can_replace):
                if step.old:
                    await sftp.remove(path)
                await self._symlink(step.new.link, path)
                return
            draft = join(parent(path) or b"/", draft_name(bulk=True))
            try:
                await self._symlink(step.new.link, draft)
                await sftp.rename(draft, path)
            except BaseException:
                self._writer.remove(sftp, draft)
                raise

    async def settle(self, path: bytes, mode: int, mtime: int) -> None:
        with failures.worded("set the mode and time of", full := join(self.root, path)):
            found = await self._sftp.stat(full, follow=False)
            if not stat.S_ISLNK(found.mode):
                kept = found.mode & (stat.S_ISGID if stat.S_ISDIR(found.mode) else 0)
                await self._sftp.settle(full, mode | kept, mtime)

    async def remove(self, path: bytes, node: Node) -> None:
        with failures.worded("delete", full := join(self.root, path)):
            try:
                await (self._sftp.rmdir if node.is_folder else self._sftp.remove)(full)
            except Refused as error:
                if not error.missing:
                    raise

    async def _symlink(self, points_to: bytes, path: bytes) -> None:
        async with self._probing:
            if self._link_first is None:
                self._link_first = await self._takes_link_first(parent(path) or b"/")
        await self._sftp.symlink(*((path, points_to) if self._link_first else (points_to, path)))

    async def _takes_link_first(self, folder: bytes) -> bool:
        """The protocol says so, and OpenSSH does the opposite. A wrong guess would make a link anywhere."""
        first, second = join(folder, draft_name(bulk=True)), join(folder, draft_name(bulk=True))
        made = self._sftp.symlink(first, second)
        was_first, was_second = (self._writer.remove(self._sftp, name) for name in (first, second))
        await asyncio.wait([was_first, was_second])
        await made
        if was_first.exception():
            await was_second
        return not was_first.exception()

    def _may_swap(self, path: bytes, step: Step) -> bool:
        if step.old is None:
            return True
        write_protected = step.new.mode & ~step.old.mode & stat.S_IWUSR
        marked = path in self._marked or parent(path) in self._marked
        return self._sftp.can_replace and step.old.stat.links == 1 and not marked and not write_protected

    async def _swap(self, path: bytes, step: Step, data: bytes) -> None:
        sftp, draft = self._sftp, join(parent(path) or b"/", draft_name(bulk=True))
        try:
            with sftp.open(draft, _NEW, 0o600) as file:
                handle = await file.opened()
                starts = range(0, len(data), sftp.block_bytes)
                replies = [sftp.write(handle, start, data[start : start + sftp.block_bytes]) for start in starts]
                old = step.old and step.old.stat
                if old and old.uid is not None and old.gid is not None:
                    replies.append(sftp.chown(handle, old.uid, old.gid))
                replies.append(sftp.chmod(handle, step.mode, step.new.stat.mtime))
                if old and sftp.can_sync:
                    replies.append(sftp.fsync(handle))
                replies.append(file.close())
                for reply in reversed(replies):
                    await reply
            await sftp.rename(draft, path)
        except BaseException:
            self._writer.remove(sftp, draft)
            raise
