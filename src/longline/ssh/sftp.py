"""One SFTP channel. A request is on its way when its method returns, so callers pipeline by awaiting later.

asyncssh's own client is not used: see "Why a client of our own" in docs/transfers.md.
"""

import asyncio
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import asyncssh

from longline.core.errors import ConnectionFailed, LonglineError, Unsupported
from longline.core.text import decode, duration, printable
from longline.ssh import sftp_wire as wire
from longline.ssh.sftp_bulk import speed_up
from longline.ssh.sftp_handle import Handle as Handle
from longline.ssh.sftp_handle import Reply as Reply
from longline.ssh.sftp_pulse import Pulse
from longline.ssh.sftp_wire import Entry, Kind, Open, Packet, Refused, Stalled, Stat, Status, string, u32, u64

T = TypeVar("T")

STALL_S = 30.0
_WINDOW_BYTES = 32 << 20
_SSH_PACKET_BYTES = 128 << 10
_MAX_REPLY_BYTES = 4 << 20
_MAX_GREETING_BYTES = 256 << 10
_MAX_BLOCK_BYTES = 256 << 10
_PORTABLE_BLOCK_BYTES = 32 << 10
_PORTABLE_HANDLES = 64
_BUSY_REQUESTS = 16
_GATHERED_BYTES = 32 << 10

_FSYNC = b"fsync@openssh.com"
_POSIX_RENAME = b"posix-rename@openssh.com"
_LIMITS = b"limits@openssh.com"


def stalled(host_name: str) -> Stalled:
    message = f"{host_name} answered no file request for {duration(STALL_S)}."
    return Stalled(message, "The link or the host's file system has stalled. Check both, then try again.")


@dataclass(frozen=True, slots=True)
class _Request:
    reply: Reply[Any]
    expects: Kind
    parse: Callable[[Packet], Any] | None
    patient: bool


class Sftp(asyncssh.SSHClientSession[bytes]):
    def __init__(self, host_name: str, pulse: Pulse) -> None:
        self.block_bytes = _PORTABLE_BLOCK_BYTES
        self.max_handles = _PORTABLE_HANDLES
        """How many files one transfer may hold open."""
        self._host_name = host_name
        self._pulse = pulse
        self._loop = asyncio.get_running_loop()
        self.ended: Reply[None] = self._loop.create_future()
        self._version: Reply[None] = self._loop.create_future()
        self._channel: asyncssh.SSHClientChannel[bytes] | None = None
        self._extensions: set[bytes] = set()
        self._requests: dict[int, _Request] = {}
        self._last_id = 0
        self._pieces: list[bytes] = []
        self._missing_bytes = 4
        self._greeting = self._stderr = b""
        self._failure: LonglineError | None = None
        self._watchdog: asyncio.TimerHandle | None = None
        self._busy_since = 0.0
        self._gathered = bytearray()

    @classmethod
    async def start(cls, connection: asyncssh.SSHClientConnection, host_name: str, pulse: Pulse) -> "Sftp":
        sftp = cls(host_name, pulse)
        try:
            await connection.create_session(
                lambda: sftp,
                command=None,
                subsystem="sftp",
                request_pty=False,
                encoding=None,
                window=_WINDOW_BYTES,
                max_pktsize=_SSH_PACKET_BYTES,
            )
        except BaseException as error:
            sftp.close()
            refused = isinstance(error, asyncssh.ChannelOpenError) and not connection.is_closed()
            if refused and getattr(error, "code", None) == asyncssh.OPEN_REQUEST_SESSION_FAILED:
                raise sftp._not_started("its SSH server refused the sftp subsystem") from error
            raise
        return sftp

    async def handshake(self, like: "Sftp | None" = None) -> None:
        """`like` is another channel to the same server, which saves asking for its limits."""
        self._write(wire.INIT)
        await asyncio.wait([self._version], timeout=STALL_S)
        if not self._version.done():
            self._fail(self._not_started(f"it gave no answer in {duration(STALL_S)}"))
        self.require_open()
        if like:
            self.block_bytes, self.max_handles = like.block_bytes, like.max_handles
        elif _LIMITS in self._extensions:
            _, read_bytes, write_bytes, handles, *_ = await self._extended(_LIMITS, parse=Packet.numbers)
            self.block_bytes = min(limit or _PORTABLE_BLOCK_BYTES for limit in (read_bytes, write_bytes))
            self.block_bytes = min(self.block_bytes, _MAX_BLOCK_BYTES)
            self.max_handles = handles * 3 // 4 or _PORTABLE_HANDLES

    @property
    def is_open(self) -> bool:
        return self._failure is None

    @property
    def can_sync(self) -> bool:
        return _FSYNC in self._extensions

    @property
    def can_replace(self) -> bool:
        return _POSIX_RENAME in self._extensions

    def require_open(self) -> None:
        if self._failure:
            raise self._failure

    def close(self) -> None:
        self._flush()
        self._fail(ConnectionFailed(f"The file channel to {self._host_name} was closed.", "Try again."))

    def realpath(self, path: bytes) -> Reply[bytes]:
        return self._send(Kind.REALPATH, string(path), expects=Kind.NAME, parse=Packet.first_name)

    def expand(self, path: bytes) -> Reply[bytes]:
        name = string(b"expand-path@openssh.com")
        return self._send(Kind.EXTENDED, name, string(path), expects=Kind.NAME, parse=Packet.first_name)

    def readlink(self, path: bytes) -> Reply[bytes]:
        return self._send(Kind.READLINK, string(path), expects=Kind.NAME, parse=Packet.first_name)

    def stat(self, path: bytes, *, follow: bool = True) -> Reply[Stat]:
        return self._send(Kind.STAT if follow else Kind.LSTAT, string(path), expects=Kind.ATTRS, parse=Packet.stat)

    def fstat(self, handle: bytes) -> Reply[Stat]:
        return self._send(Kind.FSTAT, string(handle), expects=Kind.ATTRS, parse=Packet.stat)

    def free_bytes(self, path: bytes) -> Reply[int]:
        def available(packet: Packet) -> int:
            _, fragment_bytes, _, _, fragments = (packet.u64() for _ in range(5))
            return fragment_bytes * fragments

        return self._extended(b"statvfs@openssh.com", string(path), parse=available)

    @contextmanager
    def open(self, path: bytes, flags: Open, mode: int | None = None) -> Iterator["Handle"]:
        fields = string(path), u32(flags), wire.attributes(mode=mode)
        yield from self._hold(self._send(Kind.OPEN, *fields, expects=Kind.HANDLE, parse=Packet.string))

    @contextmanager
    def opendir(self, path: bytes) -> Iterator["Handle"]:
        yield from self._hold(self._send(Kind.OPENDIR, string(path), expects=Kind.HANDLE, parse=Packet.string))

    def read(self, handle: bytes, offset: int, length: int) -> Reply[memoryview | None]:
        """None at the end of the file. Fewer bytes than asked for do not mean the end."""
        return self._send(Kind.READ, string(handle), u64(offset), u32(length), expects=Kind.DATA, parse=Packet.view)

    def readdir(self, handle: bytes) -> Reply[list[Entry] | None]:
        return self._send(Kind.READDIR, string(handle), expects=Kind.NAME, parse=Packet.entries)

    def write(self, handle: bytes, offset: int, data: bytes) -> Reply[None]:
        return self._send(Kind.WRITE, string(handle), u64(offset), u32(len(data)), data)

    def chmod(self, handle: bytes, mode: int | None, mtime: int | None = None) -> Reply[None]:
        return self._send(Kind.FSETSTAT, string(handle), wire.attributes(mode=mode, mtime=mtime))

    def settle(self, path: bytes, mode: int, mtime: int) -> Reply[None]:
        return self._send(Kind.SETSTAT, string(path), wire.attributes(mode=mode, mtime=mtime))

    def chown(self, handle: bytes, uid: int, gid: int) -> Reply[None]:
        return self._send(Kind.FSETSTAT, string(handle), wire.attributes(owner=(uid, gid)))

    def truncate(self, handle: bytes, size: int) -> Reply[None]:
        return self._send(Kind.FSETSTAT, string(handle), wire.attributes(size=size))

    def fsync(self, handle: bytes) -> Reply[None]:
        return self._send(Kind.EXTENDED, string(_FSYNC), string(handle), patient=True)

    def close_handle(self, handle: bytes) -> Reply[None]:
        return self._send(Kind.CLOSE, string(handle), patient=True)

    def rename(self, old: bytes, new: bytes) -> Reply[None]:
        """Replaces `new` only if `can_replace`."""
        if self.can_replace:
            return self._send(Kind.EXTENDED, string(_POSIX_RENAME), string(old), string(new), patient=True)
        return self._send(Kind.RENAME, string(old), string(new))

    def remove(self, path: bytes) -> Reply[None]:
        return self._send(Kind.REMOVE, string(path))

    def mkdir(self, path: bytes, mode: int | None = None) -> Reply[None]:
        return self._send(Kind.MKDIR, string(path), wire.attributes(mode=mode))

    def symlink(self, first: bytes, second: bytes) -> Reply[None]:
        """Servers disagree on which of the two is the link."""
        return self._send(Kind.SYMLINK, string(first), string(second))

    def rmdir(self, path: bytes) -> Reply[None]:
        return self._send(Kind.RMDIR, string(path))

    def _hold(self, opening: Reply[bytes]) -> Iterator["Handle"]:
        handle = Handle(opening, self.close_handle)
        try:
            yield handle
        finally:
            handle.abandon()

    def _extended(self, name: bytes, *fields: bytes, parse: Callable[[Packet], T]) -> Reply[T]:
        return self._send(Kind.EXTENDED, string(name), *fields, expects=Kind.EXTENDED_REPLY, parse=parse)

    def _send(
        self,
        kind: Kind,
        *fields: bytes,
        expects: Kind = Kind.STATUS,
        parse: Callable[[Packet], Any] | None = None,
        patient: bool = False,
    ) -> Reply[Any]:
        """A `patient` request may wait on a disk for long; only the keepalive and the call's deadline bound it."""
        reply = self._loop.create_future()
        if self._channel is None or self._channel.is_closing():
            self._fail(self._lost())
        if self._failure or self._channel is None:
            _reject(reply, self._failure or self._lost())
            return reply
        if not self._requests:
            self._busy_since = time.monotonic()
        self._watchdog = self._watchdog or self._loop.call_later(STALL_S, self._watch)
        self._last_id = (self._last_id + 1) & 0xFFFFFFFF
        self._requests[self._last_id] = _Request(reply, expects, parse, patient)
        header = struct.pack(">IBI", 5 + sum(map(len, fields)), kind, self._last_id)
        packet = b"".join((header, *fields))
        if len(packet) < _GATHERED_BYTES and (self._gathered or len(self._requests) > _BUSY_REQUESTS):
            # An SSH packet costs far more than a request, so on a busy channel one turn's requests share packets.
            if not self._gathered:
                self._loop.call_soon(self._flush)
            self._gathered += packet
            if len(self._gathered) >= _GATHERED_BYTES:
                self._flush()
        else:
            self._flush()
            self._write(packet)
        return reply

    def _flush(self) -> None:
        self._write(bytes(self._gathered))
        self._gathered.clear()

    def _write(self, data: bytes) -> None:
        """The host may have closed the channel a moment before we are told, which then fails all that waits."""
        if data and self._channel and not self._channel.is_closing():
            self._channel.write(data)

    def _watch(self) -> None:
        self._watchdog = None
        if not self._requests:
            return
        quiet_s = time.monotonic() - max(self._pulse.at, self._busy_since)
        if quiet_s < STALL_S:
            self._watchdog = self._loop.call_later(STALL_S - quiet_s, self._watch)
        elif next(iter(self._requests.values())).patient:
            self._watchdog = self._loop.call_later(STALL_S, self._watch)
        else:
            self._fail(stalled(self._host_name))

    def connection_made(self, chan: asyncssh.SSHClientChannel[bytes]) -> None:
        self._channel = chan
        speed_up(chan)

    def data_received(self, data: bytes, datatype: asyncssh.DataType) -> None:
        if datatype is not None:
            self._stderr = (self._stderr + data)[-500:]
            return
        self._pulse.beat(self._busy_since if self._requests else None)
        if not self._version.done() and not self._pieces:
            data = self._skip_greeting(data)
        if not data or self._failure:
            return
        self._pieces.append(data)
        self._missing_bytes -= len(data)
        if self._missing_bytes <= 0:
            try:
                self._unpack(memoryview(b"".join(self._pieces)))
            except struct.error as error:
                message = f"{self._host_name} sent something that is not SFTP ({error})."
                self._fail(ConnectionFailed(message, "A job started by the account's start-up files may be printing."))

    def eof_received(self) -> bool:
        return False

    def connection_lost(self, exc: Exception | None) -> None:
        never_spoke = not self._version.done() and self._channel and not self._channel.is_connection_closed()
        self._fail(self._not_started("it ended at once") if never_spoke else self._lost())
        if not self.ended.done():
            self.ended.set_result(None)

    def _skip_greeting(self, data: bytes) -> bytes:
        """sshd starts the SFTP server through the login shell, so whatever `.bashrc` prints comes first."""
        self._greeting += data
        if found := wire.VERSION_START.search(self._greeting):
            return self._greeting[found.start() :]
        if len(self._greeting) > _MAX_GREETING_BYTES:
            self._fail(self._not_started("the login shell prints without end"))
        return b""

    def _unpack(self, data: memoryview) -> None:
        needed = 4
        while len(data) >= 4:
            needed = 4 + int.from_bytes(data[:4])
            if not 9 <= needed <= _MAX_REPLY_BYTES:
                raise struct.error(f"a packet of {needed} bytes")
            if len(data) < needed:
                break
            self._dispatch(data[4], Packet(data[5:needed]))
            data, needed = data[needed:], 4
        self._pieces = [bytes(data)] if data else []
        self._missing_bytes = needed - len(data)

    def _dispatch(self, kind: int, packet: Packet) -> None:
        number = packet.u32()
        if not self._version.done():
            while packet.more():
                self._extensions.add(packet.string())
                packet.string()
            self._version.set_result(None)
            return
        request = self._requests.get(number)
        if request is None:
            raise struct.error("a reply to no request")
        if not request.reply.done():
            _answer(request, kind, packet)
        del self._requests[number]

    def _lost(self) -> ConnectionFailed:
        return ConnectionFailed(f"The connection to {self._host_name} was lost; nothing was changed.", "Try again.")

    def _not_started(self, why: str) -> Unsupported:
        said = printable(decode(self._greeting[-500:] + self._stderr).strip())
        return Unsupported(
            f"SFTP did not start on {self._host_name}: {why}." + (f" It printed: {said}" if said else ""),
            "Check `Subsystem sftp` in sshd_config, and that the account's start-up files (.bashrc) neither read "
            "input nor start another shell. Meanwhile use ssh_exec.",
        )

    def _fail(self, failure: LonglineError) -> None:
        if self._failure:
            return
        self._failure = failure
        if self._watchdog:
            self._watchdog.cancel()
        if not self._version.done():
            self._version.set_result(None)
        for request in self._requests.values():
            _reject(request.reply, failure)
        self._requests.clear()
        if self._channel:
            self._channel.abort()


def _answer(request: _Request, kind: int, packet: Packet) -> None:
    if kind == Kind.STATUS:
        status = packet.u32()
        at_end = status == Status.EOF and request.parse in (Packet.view, Packet.entries)
        if at_end or (status == Status.OK and request.parse is None):
            request.reply.set_result(None)
        else:
            reason = printable(decode(packet.string()[:200])) if packet.more() else f"status {status}"
            _reject(request.reply, Refused(status, reason))
    elif kind == request.expects and request.parse:
        request.reply.set_result(request.parse(packet))
    else:
        raise struct.error(f"a reply of type {kind}")


def _reject(reply: Reply[Any], error: Exception) -> None:
    if not reply.done():
        reply.set_exception(error)
        reply.exception()  # Once one request of a pipeline fails nobody awaits the rest; asyncio would log each.
