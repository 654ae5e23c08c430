"""Running one command on one host, at most once, and stopping it when its caller is cancelled."""

import asyncio
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

from longline.commands.command import Command, Sink
from longline.commands.process import Process
from longline.commands.spares import Spares
from longline.core.errors import ConnectionFailed, InvalidArgument, LonglineError, Unsupported
from longline.core.results import Exit
from longline.core.tasks import Tasks
from longline.core.text import decode
from longline.shell import scripts
from longline.shell.quoting import quote
from longline.shell.scripts import Login
from longline.ssh.channel import Channel, Pty
from longline.ssh.link import Link

MAX_CAPTURE_BYTES = 8 << 20
MAX_LINGERING = 16
STOP_WITHIN_S = 6

NOT_STARTED = "It had not started."
STOPPED = "It was stopped, with all that it started."
UNCONFIRMED = "Its stop could not be confirmed: it may still be running on the host."


@dataclass(frozen=True)
class Captured:
    code: int | None
    stdout: bytes
    stderr: bytes


@dataclass
class _Buffer:
    streams: tuple[bytearray, bytearray] = field(default_factory=lambda: (bytearray(), bytearray()))
    overflowed: bool = False

    def feed(self, data: bytes, stderr: bool) -> None:
        self.overflowed |= len(self.streams[stderr]) + len(data) > MAX_CAPTURE_BYTES
        if not self.overflowed:
            self.streams[stderr].extend(data)

    def note(self, text: str) -> None:
        pass


class Runner:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._host = link.host
        self._spares = Spares(link)
        self._tasks = Tasks()
        self._probing: asyncio.Task[Login] | None = None
        self._login: Login | None = None
        self._lingering: deque[Channel] = deque()

    async def run(self, command: Command, sink: Sink) -> Exit:
        """Cancelling this stops the command on the host, and tells `sink` how that went."""
        try:
            return await self._run(command, sink)
        finally:
            if command.changes:
                self.changed()

    async def capture(self, script: str, stdin: bytes = b"") -> Captured:
        """Run a short POSIX script of Longline's own, and return all that it prints."""
        if not (await self.login()).unix and self._host.transport != "plain":
            raise Unsupported(f"This needs a POSIX shell, which {self._host.name} does not offer.")
        buffer = _Buffer()
        exit_ = await self._run(Command(f"exec sh -c {quote(script)}", stdin=stdin, changes=False), buffer)
        if buffer.overflowed:
            raise Unsupported(f"{self._host.name} answered with more than {MAX_CAPTURE_BYTES >> 20} MiB.")
        return Captured(exit_.code, bytes(buffer.streams[0]), bytes(buffer.streams[1]))

    def changed(self) -> None:
        """Something on the host has changed, perhaps the shell's start-up files."""
        self._spares.retire(self._login if self._login and self._login.unix else None)

    async def login(self) -> Login:
        """What kind of shell the account has. Asked once, by a harmless command."""
        if self._login is None:
            if self._probing is None or self._probing.done():
                self._probing = self._tasks.start(self._probe())
            probing = self._probing
            await asyncio.wait([probing])
            if probing.cancelled():
                raise ConnectionFailed(f"{self._host.name} was disconnected. Nothing was started.")
            self._login = probing.result()
        return self._login

    async def close(self) -> None:
        await self._tasks.close()
        await self._spares.close()
        self._lingering.clear()
        self._login = None

    async def _probe(self) -> Login:
        if self._host.transport == "plain":
            return Login.UNKNOWN
        process, buffer = Process(await Channel.open(self._link), framed=False), _Buffer()
        process.receive = buffer.feed
        try:
            await process.channel.start(scripts.PROBE)
            process.channel.write_eof()
            if process.channel.openssh:
                self._spares.keep_blank()
            await process.until(lambda: b"%OS%" in buffer.streams[0], self._host.connect_timeout_s)
            if process.channel.slot.lost:
                raise ConnectionFailed(f"The connection to {self._host.name} was lost. Nothing was started.")
            return scripts.read_probe(decode(bytes(buffer.streams[0])))
        finally:
            process.channel.close()

    async def _run(self, command: Command, sink: Sink, *, urgent: bool = False) -> Exit:
        process = None
        try:
            login = await self.login()
            for _ in range(2):
                process = await self._prepare(command, login, urgent)
                process.receive = sink.feed
                await self._send(process, command, login)
                if process.sent:
                    await process.wait()
                if not process.never_started:
                    return self._conclude(process)
                process.channel.close()
                self._spares.retire()
            assert process is not None
            raise self._could_not_start(process)
        except asyncio.CancelledError:
            sink.note(await self._stop(process) if process and not urgent else NOT_STARTED)
            raise
        finally:
            if process and process.channel not in self._lingering:
                process.channel.close()

    async def _prepare(self, command: Command, login: Login, urgent: bool) -> Process:
        warm = self._spares.take_shell() if login.unix and not command.pty else None
        process = warm or Process(await self._spares.take_channel(urgent=urgent), framed=login.unix)
        if login.unix or process.channel.openssh:
            self._spares.keep_blank()
        if login.unix and not command.changes:
            self._spares.keep_warm(login, more=warm is None)
        return process

    async def _send(self, process: Process, command: Command, login: Login) -> None:
        channel, markers = process.channel, process.markers
        script = scripts.in_directory(command.text, command.cwd) if login.unix or command.cwd else command.text
        if not process.ready:
            request = markers.direct(login, script) if login.unix else script
            # Dropbear drops the connection past 9,000 bytes, and Linux refuses an argument past 128 KiB.
            limit = 120_000 if channel.openssh else 8_000
            if len(request.encode()) <= limit:
                process.sent = channel.usable
                if process.sent:
                    await channel.start(request, Pty() if command.pty else None)
                    self._feed(channel, command.stdin, command.pty)
                return
            if command.pty or not login.unix:
                raise InvalidArgument(
                    f"With a terminal or a plain exec request, a command on {self._host.name} may have {limit} bytes.",
                    "Write the script to a file and run that.",
                )
            await channel.start(markers.waiting_shell(login))
        if await process.until(lambda: process.ready):
            process.sent = True
            self._feed(channel, markers.line(script) + command.stdin, pty=False)

    @staticmethod
    def _feed(channel: Channel, stdin: bytes, pty: bool) -> None:
        if pty:  # a terminal's input can't be closed, only typed at: Ctrl-D ends a partial line, and then the input
            channel.write(stdin + b"\x04" * (1 if stdin.endswith(b"\n") or not stdin else 2))
        else:
            channel.write(stdin)
            channel.write_eof()

    def _conclude(self, process: Process) -> Exit:
        exit_ = process.outcome(self._host.name)
        if exit_.lingers:  # closing the channel would end the child with SIGPIPE at its next word
            self._lingering = deque(channel for channel in self._lingering if not channel.closed)
            self._lingering.append(process.channel)
            if len(self._lingering) > MAX_LINGERING:
                self._lingering.popleft().close()
        return exit_

    def _could_not_start(self, process: Process) -> LonglineError:
        name = self._host.name
        if process.channel.slot.lost:
            return ConnectionFailed(f"The connection to {name} was lost. The command was not started.")
        self._login = None
        cause = process.channel.refusal or "its shell ended first"
        return Unsupported(f"{name} did not start the command: {cause}.", output=process.greeting)

    async def _stop(self, process: Process) -> str:
        if process.never_started:
            return NOT_STARTED
        if process.channel.exited:
            return "It had already ended."
        with suppress(TimeoutError, LonglineError):
            async with asyncio.timeout(STOP_WITHIN_S):
                return STOPPED if await self._kill(process) else UNCONFIRMED
        process.channel.send_signal("KILL")
        process.channel.slot.distrust()
        return UNCONFIRMED

    async def _kill(self, process: Process) -> bool:
        """From a second channel, since sshd ignores signal requests for root and Dropbear signals only the shell."""
        if process.framed and await process.until(lambda: process.pid) and process.pid:
            script = Command(f"exec sh -c {quote(scripts.stop(process.pid))}")
            exit_ = await self._run(script, _Buffer(), urgent=True)
            return exit_.code == 0 and await process.ends_within(1)
        for signal in ("TERM", "KILL"):
            process.channel.send_signal(signal)
            if await process.ends_within(2):
                break
        return process.channel.exited and process.channel.finished and process.channel.openssh
