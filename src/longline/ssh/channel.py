"""A session channel that is opened first and told what to run later."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import asyncssh
from asyncssh.packet import SSHPacket

from longline.ssh.link import Link, Slot
from longline.ssh.sftp_bulk import drop_padding

MAX_DROPPED = 50
"""How often to open another channel when the host closes one before it has started; see `Channel.start_held`."""

Receiver = Callable[[bytes, bool], None]
"""Takes output, and whether it is from stderr."""

WINDOW_BYTES = 8 << 20
PACKET_BYTES = 32 << 10


@dataclass(frozen=True)
class Pty:
    term: str = "xterm"
    columns: int = 200
    rows: int = 50


class _EarlyChannel(asyncssh.SSHClientChannel[bytes]):
    """asyncssh opens a channel and sends its command in one call, two round trips. This splits the call in two.

    It is the one use of asyncssh's protected methods for commands, and the reason for the narrow version range.
    """

    answered = False
    refused = False

    @property
    def dropped(self) -> bool:
        return self._send_chan is None and not self.answered

    async def _make_request(self, request: bytes, *args: bytes) -> bool | None:
        """asyncssh gives False for a refusal, and also for a channel that closed with no answer."""
        self.answered = False
        granted = await super()._make_request(request, *args)
        self.refused = not granted and self._send_chan is not None
        self.answered = bool(granted) or self.refused
        return granted

    async def open_early(self, session: asyncssh.SSHClientSession[bytes]) -> None:
        self._confirmation = await super()._open(b"session")
        self._session = session

    async def _open(self, chantype: bytes, *args: bytes) -> SSHPacket:
        return self._confirmation


class Channel(asyncssh.SSHClientSession[bytes]):
    """Until `start`, nothing runs on the host. Its slot is given back when the host has closed it too."""

    slot: Slot

    def __init__(self, conn: asyncssh.SSHClientConnection) -> None:
        self.receive: Receiver = lambda data, stderr: None
        self.on_change: Callable[[], None] = lambda: None
        """Called on exit, end of output and close."""
        self.server_version: str = conn.get_extra_info("server_version", "")
        self.openssh = "OpenSSH" in self.server_version
        self.dropbear = "dropbear" in self.server_version
        self._agent: bool = conn.get_extra_info("forward_agent", False)
        self.code: int | None = None
        self.signal: str | None = None
        self.refusal: str | None = None
        self.closed = False
        self.output_ended = False
        self._writable = asyncio.Event()
        self._writable.set()
        self._starting: asyncio.Task[None] | None = None
        self._chan = _EarlyChannel(
            conn, asyncio.get_running_loop(), "backslashreplace", None, "strict", WINDOW_BYTES, PACKET_BYTES
        )

    @classmethod
    async def open(cls, link: Link, *, urgent: bool = False) -> Self:
        channel, slot = await link.open(cls._open_on, urgent=urgent)
        return channel._holding(slot)

    @classmethod
    async def open_optional(cls, link: Link) -> Self | None:
        opened = await link.open_optional(cls._open_on)
        return opened[0]._holding(opened[1]) if opened else None

    @classmethod
    async def _open_on(cls, conn: asyncssh.SSHClientConnection) -> Self:
        drop_padding(conn)
        channel = cls(conn)
        await channel._chan.open_early(channel)
        return channel

    def _holding(self, slot: Slot) -> Self:
        self.slot = slot
        return self

    @property
    def usable(self) -> bool:
        return self.slot.usable and not self._chan.is_closing()

    @property
    def dropped(self) -> bool:
        """Closed with no answer to a request. That is no refusal: Dropbear runs a command that crosses its close."""
        return self._chan.dropped

    @property
    def exited(self) -> bool:
        return self.code is not None or self.signal is not None

    @property
    def finished(self) -> bool:
        return self.closed or (self.exited and self.output_ended)

    async def start(self, command: str | None, pty: Pty | None = None) -> None:
        """Ask for `command`, or for a shell. Returns as soon as stdin may be written."""
        self._starting = asyncio.create_task(self._request(command, pty))
        if pty:
            await asyncio.wait([self._starting])
        else:
            await asyncio.sleep(0)  # the request is on the wire after the task's first step; its answer isn't needed

    async def start_held(self, command: str, pty: Pty | None = None) -> bool:
        """For a Unix shell on Dropbear, which closes its unstarted channels whenever any command exits.

        A request that crosses the close runs unseen. So the command waits for a line, which is sent
        once the request is granted. Says whether it was.

        If the output of such a shell ends before Dropbear has seen it exit, Dropbear fails an assertion and drops
        the connection. The `sleep` keeps the output open until then.
        """
        hold = "sh -c 'read _ || { sleep 1 & exit 1; }' || exit"
        self._starting = asyncio.create_task(self._request(f"{hold}; {command}", pty))
        await asyncio.wait([self._starting])
        if granted := self.usable and not self.refusal:
            self.write(b"\n")
        return granted

    async def _request(self, command: str | None, pty: Pty | None) -> None:
        term, size = (pty.term, (pty.columns, pty.rows)) if pty else (None, None)
        try:
            await self._chan.create(
                lambda: self, command, None, {}, bool(pty), term, size, {}, False, None, None, False, self._agent
            )
        except (asyncssh.Error, OSError) as error:
            # asyncssh raises the same error when a channel closes just after its request was granted.
            if isinstance(error, asyncssh.ChannelOpenError) and self._chan.refused:
                self.refusal = error.reason
            self.on_change()

    def write(self, data: bytes) -> None:
        with suppress(BrokenPipeError):  # a command need not read its input
            self._chan.write(data)

    async def drain(self) -> None:
        await self._writable.wait()

    def write_eof(self) -> None:
        self._chan.write_eof()

    def pause(self) -> None:
        self._chan.pause_reading()

    def resume(self) -> None:
        self._chan.resume_reading()

    def send_signal(self, name: str) -> None:
        with suppress(OSError):
            self._chan.send_signal(name)

    def close(self) -> None:
        self._chan.abort()
        if not self.slot.usable:
            self.slot.release()

    def data_received(self, data: bytes, datatype: int | None) -> None:
        self.receive(data, datatype is not None)

    def eof_received(self) -> bool:
        self.output_ended = True
        self.on_change()
        return True

    def exit_status_received(self, status: int) -> None:
        self.code = status
        self.on_change()

    def exit_signal_received(self, signal: str, core_dumped: bool, msg: str, lang: str) -> None:
        self.signal = signal
        self.on_change()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed = True
        self._writable.set()
        self.slot.release()
        self.on_change()
