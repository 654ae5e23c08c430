"""One host's files. Every method has its resolved path checked before it reads or changes anything there."""

import asyncio
import posixpath
import stat
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, nullcontext
from dataclasses import dataclass
from functools import partial

from longline.commands.runner import Runner
from longline.core.errors import InvalidArgument, Unsupported
from longline.files import failures, lines, listing, paths
from longline.files.backend import KERNEL, Backend, Entry, Located
from longline.files.claim import Claim
from longline.files.exec_backend import ExecBackend
from longline.files.lines import Excerpt
from longline.files.sftp_backend import SftpBackend
from longline.files.tree_host import HostTree
from longline.files.turns import turns_on
from longline.ssh.link import MAX_CONNECTIONS, Link

Check = Callable[[str], None]
"""Raises unless policy allows a resolved path."""

_ENDLESS = (b"kmsg", b"trace_pipe", b"trace_pipe_raw")


@dataclass(frozen=True)
class Page:
    entries: list[tuple[Entry, bytes | None]]
    """Each with its target, if it is a link."""
    total: int


class RemoteFiles:
    def __init__(self, link: Link, runner: Runner, *, login: "RemoteFiles | None" = None) -> None:
        """With `login`, these are the same host's files as root sees them."""
        self._cwd = link.host.cwd
        self._exec = ExecBackend(link, runner, sudo=login is not None)
        self._backend: Backend = self._exec if login else SftpBackend(link, runner)
        self._backends = {self._backend, self._exec}
        self._turns = turns_on(link.host)
        self._scripts: asyncio.Semaphore = login._scripts if login else asyncio.Semaphore(MAX_CONNECTIONS - 2)
        """A script holds its channel while its draft is checked through another, so scripts must not take them all."""
        is_root = login or link.host.username == "root"
        self.as_root: RemoteFiles = self if is_root else RemoteFiles(link, runner, login=self)

    async def locate(self, path: str, check: Check) -> Located:
        return await self._locate(paths.parse(path, self._cwd), check)

    async def list(self, directory: Located, offset: int, limit: int) -> Page:
        entries, total = await listing.page(self._backend, directory.path, offset, limit)
        links = [entry.name for entry in entries if stat.S_ISLNK(entry.stat.mode)]
        found = await self._backend.link_targets([posixpath.join(directory.path, name) for name in links])
        targets = dict(zip(links, found, strict=True))
        return Page([(entry, targets.get(entry.name)) for entry in entries], total)

    async def head(self, file: Located, start: int, skip: int, limit: int | None) -> Excerpt:
        lead = min(start, lines.CONTEXT_BYTES)
        async with aclosing(self._backend.read(file.path, start - lead, _readable_size(file))) as chunks:
            return await lines.head(chunks, start, skip, limit, lead)

    async def whole(self, file: Located, max_bytes: int) -> bytes | None:
        """None if the file is larger."""
        if (size := _readable_size(file)) > max_bytes:
            return None
        async with aclosing(self._backend.read(file.path, 0, size)) as chunks:
            return b"".join([chunk async for chunk in chunks])

    async def start(self, file: Located, count: int) -> Excerpt:
        async with aclosing(self._backend.read(file.path, 0, _readable_size(file))) as chunks:
            return await lines.first(chunks, count)

    async def tail(self, file: Located, count: int) -> Excerpt:
        size = _readable_size(file)
        start = max(0, size - lines.TAIL_WINDOW_BYTES)
        async with aclosing(self._backend.read(file.path, start, size)) as chunks:
            return await lines.tail(chunks, start, count)

    async def tree(self, root: bytes) -> HostTree:
        """`root` was located, and what lies below it is the caller's to check."""
        if isinstance(self._backend, SftpBackend):
            return await self._backend.tree(root, self._exec.streams)
        return HostTree(root, self._exec, self._exec.streams)

    def require_readable(self, file: Located) -> None:
        _readable_size(file)

    @asynccontextmanager
    async def claim(self, path: str, check: Check, name: bytes | None = None) -> AsyncIterator[Claim]:
        """If `path` is a directory, or ends in a slash, the file is `name` in it."""
        wanted = paths.parse(path, self._cwd)
        if wanted.endswith(b"/"):
            if name is None:
                raise InvalidArgument(f"{paths.show(wanted)} names a directory.", "Add the file's name.")
            wanted, name = wanted + name, None
        with self._turns.queue() as turn:
            target = await self._locate(wanted, check)
            if name and target.stat and stat.S_ISDIR(target.stat.mode):
                target = await self._locate(posixpath.join(target.path, name), check)
            pipelined = self._backend is not self._exec
            waits = not pipelined and self._scripts.locked()
            async with turn(target.path) as changed, nullcontext() if pipelined else self._scripts:
                if changed or waits:
                    target = await self._locate(target.path, check)
                _require_writable(target, check)
                yield Claim(target, self._backend, partial(self._locate, check=check), pipelined, self._turns)

    async def close(self) -> None:
        for backend in self._backends:
            await backend.close()
        if self.as_root is not self:
            await self.as_root.close()

    async def _locate(self, path: bytes, check: Check) -> Located:
        """Every operation starts here, so this is where a host turns out to have no SFTP."""
        backend = self._backend
        try:
            found = await backend.locate(path)
        except Unsupported as no_sftp:
            if backend is self._exec:
                raise
            self._backend = self._exec
            try:
                found = await self._exec.locate(path)
            except Unsupported as no_shell:
                self._backend = backend
                no_sftp.message += f" Nor can a shell stand in for it. {no_shell.message}"
                raise no_sftp from None
        check(paths.show(found.path))
        return found


def _readable_size(file: Located) -> int:
    size = failures.regular(file).size
    if file.path.startswith(KERNEL) and posixpath.basename(file.path) in _ENDLESS:
        raise InvalidArgument(
            f"{paths.show(file.path)} is a stream of kernel messages: it has no end, and reading it consumes them.",
            "Use ssh_exec, for example with dmesg.",
        )
    return size


def _require_writable(target: Located, check: Check) -> None:
    if target.path.startswith(KERNEL):
        raise InvalidArgument(
            f"{paths.show(target.path)} is a kernel setting, not a file.",
            "Set it with ssh_exec, for example by sysctl.",
        )
    if target.stat:
        failures.regular(target)
    for parent in target.missing_parents:
        check(paths.show(parent))
