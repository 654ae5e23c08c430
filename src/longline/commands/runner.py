"""Running one command on one host, at most once, and stopping it when its caller gives up."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from dataclasses import replace
from functools import partial

from longline.commands import stopping
from longline.commands.command import NOT_STARTED, Buffer, Command, Sink
from longline.commands.process import Process, new_announcement
from longline.commands.spares import Spares
from longline.commands.sudo import Sudo
from longline.commands.transport import Transport
from longline.commands.wrapping import language, needs_sudo, wrap
from longline.core.errors import ConnectionFailed, InvalidArgument, LonglineError, Unsupported
from longline.core.results import Exit
from longline.core.tasks import Tasks
from longline.core.text import decode
from longline.shell.logins import PROBE, Login, read_probe
from longline.ssh.channel import MAX_DROPPED, Channel, Pty
from longline.ssh.link import Link

MAX_LINGERING = 16
MAX_TYPED_LINE_BYTES = 4095


class Runner(Transport):
    def __init__(self, link: Link, on_secret: Callable[[], None] = lambda: None) -> None:
        super().__init__(link)
        self._spares = Spares(link)
        self._sudo = Sudo(link.host, on_secret)
        self._tasks = Tasks()
        self._probing: asyncio.Task[Login] | None = None
        self._lingering: deque[Channel] = deque()

    async def run(self, command: Command, sink: Sink, *, urgent: bool = False) -> Exit:
        async with self.open(command, sink, urgent=urgent) as process:
            await process.wait()
            if process.never_started:
                raise self._could_not_start(process)
            if not process.started:
                self.known_login = None
            exit_ = process.outcome(self._host.name)
            if process.channel.slot.lost and not process.channel.output_ended:
                sink.note("the connection was lost just as it ended, so some of its output may be missing")
            if process.inner and not process.inner.started:  # the template failed, and this is why
                sink.feed(process.inner.greeting, True)
            if exit_.lingers:
                self._let_linger(process.channel)
                return replace(exit_, stop=partial(self._stop, process, command, await self.login()))
            return exit_

    @asynccontextmanager
    async def open(self, command: Command, sink: Sink, *, urgent: bool = False) -> AsyncIterator[Process]:
        """Start a command for a caller that talks to it. If it still runs when the block is left, it is stopped."""
        process, login = None, Login.UNKNOWN
        try:
            login = await self.login()
            async with self._sudo.attempt() if needs_sudo(command, self._host) else nullcontext():
                for attempt in range(1, MAX_DROPPED + 1):
                    process = await self._take(command, login, urgent)
                    process.receive = sink.feed
                    await self._send(process, command, login)
                    if not process.never_started:
                        break
                    dropped = process.channel.dropped and not process.channel.slot.lost
                    if process.sent or attempt >= (MAX_DROPPED if dropped else 2):
                        raise self._could_not_start(process)
                    process.channel.close()
                    self._spares.retire()
                assert process
                if needs_sudo(command, self._host) and process.inner:
                    await self._pass_sudo(process, command)
            yield process
        except asyncio.CancelledError:
            if process is None or process.never_started:
                sink.note(NOT_STARTED)
            raise
        finally:
            if process:
                await self._end(process, command, login, sink, stop=command.needs_stop and not urgent)

    async def require_posix(self) -> None:
        login = await self.login()
        if not (login.unix or (login is Login.UNKNOWN and self._host.transport == "plain")):
            raise Unsupported(f"This needs a POSIX shell, which {self._host.name} does not offer.")

    def among_many(self) -> AbstractContextManager[None]:
        return self._spares.held()

    def changed(self) -> None:
        """Something on the host has changed, perhaps the shell's start-up files."""
        self._spares.retire(self.known_login if self.known_login and self.known_login.unix else None)

    async def login(self) -> Login:
        """What kind of shell the account has. Asked once, by a harmless command."""
        if self.known_login is None:
            if self._probing is None or self._probing.done():
                self._probing = self._tasks.start(self._probe())
            probing = self._probing
            await asyncio.wait([probing])
            if probing.cancelled():
                raise ConnectionFailed(f"{self._host.name} was disconnected. Nothing was started.")
            self.known_login = probing.result()
        return self.known_login

    async def close(self) -> None:
        self.epoch += 1
        await self._tasks.close()
        await self._spares.close()
        self._lingering.clear()
        self.known_login = None

    async def _probe(self) -> Login:
        if self._host.transport == "plain":
            return read_probe("", (await self._link.connect()).conn.get_extra_info("server_version", ""))
        process, buffer = Process(await Channel.open(self._link)), Buffer()
        process.receive = buffer.feed
        try:
            await process.channel.start(PROBE)
            process.channel.write_eof()
            if process.channel.openssh:
                self._spares.keep_blank()
            await process.until(lambda: b"%OS%" in buffer.stdout, self._host.connect_timeout_s)
            if process.channel.slot.lost or process.channel.dropped:
                raise ConnectionFailed(f"The connection to {self._host.name} was lost. Nothing was started.")
            if process.channel.code == 0 and not buffer.stdout and not buffer.stderr:
                return Login.RESTRICTED  # a forced command that takes any line in silence; a device would complain
            return read_probe(decode(bytes(buffer.stdout)), process.channel.server_version)
        finally:
            process.channel.close()

    async def _take(self, command: Command, login: Login, urgent: bool) -> Process:
        warm = self._spares.take_shell() if login.unix and not command.pty else None
        process = warm or Process(await self._spares.take_channel(urgent=urgent))
        # Dropbear would close a blank channel at the next exit of any command.
        if (login.unix and not process.channel.dropbear) or process.channel.openssh:
            self._spares.keep_blank()
        if login.unix and not command.changes:
            self._spares.keep_warm(login, more=warm is None)
        return process

    async def _send(self, process: Process, command: Command, login: Login) -> None:
        """Returns once the command has started, or never will, or the link is lost."""
        channel, speech = process.channel, language(login, process.channel)
        if command.pty and any(len(line) > MAX_TYPED_LINE_BYTES for line in (command.stdin or b"").splitlines()):
            raise InvalidArgument(f"A terminal takes lines of at most {MAX_TYPED_LINE_BYTES} bytes.", "Leave pty out.")
        script, process.inner = wrap(command, self._host, login)
        if not process.ready:
            process.outer = new_announcement() if login.unix or login.powershell or process.inner else None
            request = speech.direct(process.outer.markers, script) if process.outer else script
            # Dropbear and cmd.exe take about 8,000 bytes, and Linux refuses an argument past 128 KiB.
            limit = 120_000 if channel.openssh and not login.powershell else 8_000
            if not channel.usable:
                return
            fits, held = len(request.encode()) <= limit, channel.dropbear and login.unix
            pty = Pty() if command.pty else None
            if fits and held:
                process.sent = await channel.start_held(request, pty)
                if not process.sent:
                    return
            elif fits:
                process.sent = True
                await channel.start(request, pty)
            elif process.outer and not command.pty and not (login.powershell and command.stdin):
                await (channel.start_held if held else channel.start)(speech.waiting(process.outer.markers))
            else:
                raise InvalidArgument(
                    f"The command is too long for this way of running it on {self._host.name} (about {limit} bytes).",
                    "Write the script to a file and run that.",
                )
        if not process.sent:
            if not (process.outer and await process.until(lambda: process.ready)):
                return
            process.sent = True
            channel.write(speech.line(process.outer.markers, script))
        if not needs_sudo(command, self._host):
            _give_input(channel, command)
        await process.until(lambda: process.started)

    async def _pass_sudo(self, process: Process, command: Command) -> None:
        assert process.inner
        try:
            await self._sudo.get_past(process, process.inner)
        except LonglineError:
            process.sent = False  # sudo is waiting or gone, and closing its input ends it
            raise
        _give_input(process.channel, command)

    async def _end(self, process: Process, command: Command, login: Login, sink: Sink, *, stop: bool) -> None:
        channel = process.channel
        try:
            if stop and not (process.never_started or channel.finished or channel in self._lingering):
                if channel.exited:
                    sink.note(f"Its shell had ended ({channel.signal or f'exit {channel.code}'}), but not a child.")
                sink.note(await self._stop(process, command, login))
        finally:
            if channel not in self._lingering:
                channel.close()
            if command.changes:
                self.changed()

    async def _stop(self, process: Process, command: Command, login: Login) -> str:
        return await stopping.stop(process, command, self._host, login, self.succeeds)

    async def succeeds(self, command: Command) -> bool:
        """Run a script that stops something, ahead of any queue."""
        return (await self.run(command, Buffer(), urgent=True)).code == 0

    def _let_linger(self, channel: Channel) -> None:
        """Closing the channel would end the background child with SIGPIPE at its next word."""
        self._lingering = deque(other for other in self._lingering if not other.closed)
        self._lingering.append(channel)
        if len(self._lingering) > MAX_LINGERING:
            self._lingering.popleft().close()

    def _could_not_start(self, process: Process) -> LonglineError:
        name = self._host.name
        if process.channel.slot.lost:
            return ConnectionFailed(f"The connection to {name} was lost. The command was not started.")
        if process.channel.dropped:
            return ConnectionFailed(f"{name} kept closing new channels. The command was not started.")
        self.known_login = None
        return Unsupported(
            f"{name} did not start the command: {process.channel.refusal or 'its shell ended first'}.",
            "If the host offers only an interactive shell, the user can set its transport to shell or device.",
            output=decode(process.outer.greeting).strip() if process.outer else "",
        )


def _give_input(channel: Channel, command: Command) -> None:
    stdin = command.stdin
    if stdin is None:
        return
    if command.pty:  # a terminal's input can't be closed, only typed at: Ctrl-D ends a partial line, then the input
        channel.write(stdin + b"\x04" * (1 if stdin.endswith(b"\n") or not stdin else 2))
    else:
        channel.write(stdin)
        channel.write_eof()
