"""A shell that is kept between commands."""

import asyncio
import re
import secrets
from collections.abc import Collection
from contextlib import AsyncExitStack, suppress

from longline.commands.command import STOPPED, UNCONFIRMED, Buffer, Command, Sink
from longline.commands.process import Process
from longline.commands.runner import Runner
from longline.core.errors import InvalidArgument, LonglineError, SessionLost
from longline.core.results import Exit
from longline.core.text import decode
from longline.shell import session as speech
from longline.shell.framing import Fence, Gate
from longline.shell.posix import stop_younger
from longline.shell.session import ShellState

INTERRUPT_WITHIN_S = 6

# Whenever a signal ends a program, an interactive bash tries to restore the terminal that a session doesn't have.
_NO_TERMINAL = re.compile(rb"\w{1,16}: \[\d+: \d \(\d+\)\] tcsetattr: [^\n]{1,80}\n")


class _Exchange:
    """One command's share of the session's two streams."""

    def __init__(self, sink: Sink) -> None:
        token = secrets.token_hex(6)
        self.start, self.end = f"longline-{token}-go", f"\x1elongline-{token}-end"
        self._sink = sink
        self._gates = (Gate(self.start), Gate(self.start))
        self._fences = (Fence(self.end), Fence(self.end))

    def feed(self, data: bytes, stderr: bool) -> None:
        data = self._fences[stderr].feed(self._gates[stderr].feed(data))
        if stderr and b"] tcsetattr: " in data:
            data = _NO_TERMINAL.sub(b"", data)
        if data:
            self._sink.feed(data, stderr)

    @property
    def pids(self) -> list[int]:
        """The shell's, and that of a process which is younger than anything that earlier commands started."""
        return [int(word) for word in (self._gates[0].value or b"").split() if word.isdigit()]

    @property
    def trailer(self) -> bytes | None:
        """What the shell said after the command, once both streams have come to their end."""
        out, err = (fence.after for fence in self._fences)
        if out is None or err is None or (end := out.find(self.end.encode())) < 0:
            return None
        return bytes(out[:end])


class Session:
    """One command at a time: its owner sees to that."""

    def __init__(self, runner: Runner, host: str) -> None:
        self.state = ShellState("~")
        self._runner = runner
        self._host = host
        self._stack = AsyncExitStack()
        self._process: Process | None = None
        self._opened = False

    @property
    def alive(self) -> bool:
        return bool(self._process and not (self._process.channel.closed or self._process.channel.exited))

    def require_alive(self) -> Process:
        if self._process is None or not self.alive:
            raise self._lost("The command was not run.")
        return self._process

    async def open(self, cwd: str | None) -> None:
        await self._runner.require_posix()
        said = Buffer()
        shell = Command(speech.SHELL, stdin=None, templated=True, changes=False, interactive=True)
        self._process = await self._stack.enter_async_context(self._runner.open(shell, said))
        self._process.channel.write(speech.set_up(secrets.token_hex(8)).encode())
        if (await self.run(Command(":", cwd), said)).code:
            raise InvalidArgument(f"The session's directory can't be entered: {decode(bytes(said.stderr)).strip()}")
        self._opened = True

    async def run(self, command: Command, sink: Sink, shielded: Collection[str] | None = None) -> Exit:
        """Cancelling this stops the command, and keeps the shell and its earlier background jobs if it can."""
        process, exchange = self.require_alive(), _Exchange(sink)
        stdin = decode(command.stdin or b"")
        if "\0" in stdin:
            raise InvalidArgument("In a session, stdin can't hold NUL characters.")
        with_state = command.changes or bool(command.cwd) or speech.may_change_state(command.text)
        if shielded is not None:  # a shell calls some functions unasked, as when a program is not found
            with_state, shielded = False, self.state.functions.union(shielded)
        line = speech.command_line(exchange.start, command.text, command.cwd, stdin, shielded)
        process.receive = exchange.feed
        process.channel.write((line + speech.trailer(exchange.end, with_state=with_state)).encode())
        try:
            await process.until(lambda: exchange.trailer or process.channel.exited)
            if exchange.trailer is None:
                await process.wait()
                raise self._ended(process)
            return Exit(self._conclude(process, exchange, command))
        except asyncio.CancelledError:
            sink.note(await self._interrupt(process, exchange, command))
            raise
        finally:
            if command.changes:
                self._runner.changed()

    async def close(self) -> None:
        """Background jobs get SIGHUP, as at a logout."""
        process, self._process = self._process, None
        try:
            if process:
                process.channel.write(f"{speech.HANG_UP}\n".encode())  # a command may have replaced the EXIT trap
                process.channel.write_eof()
                await process.until(lambda: process.channel.exited, 1)
        finally:
            await self._stack.aclose()

    def _conclude(self, process: Process, exchange: _Exchange, command: Command) -> int:
        code, self.state = speech.read_trailer(decode(exchange.trailer or b""), command.text, self.state)
        if command.changes or "&" in command.text or "<(" in command.text:
            process.channel.write(speech.new_pipes().encode())
        return code

    async def _interrupt(self, process: Process, exchange: _Exchange, command: Command) -> str:
        """A shell that is still opening is not worth the time that saving it may take."""
        saves = self._opened and speech.can_interrupt(command.text)
        if saves and await self._stop_command_alone(process, exchange, command):
            return f"{STOPPED} The session lives on."
        self._process = None
        await self._stack.aclose()
        stopped = process.channel.exited and process.channel.finished
        return f"{STOPPED if stopped else UNCONFIRMED} The session has ended with it."

    async def _stop_command_alone(self, process: Process, exchange: _Exchange, command: Command) -> bool:
        with suppress(TimeoutError, LonglineError):
            async with asyncio.timeout(INTERRUPT_WITHIN_S):
                await process.until(lambda: exchange.pids)
                if len(exchange.pids) == 2 and await self._kill(*exchange.pids, sudo=command.elevates):
                    # Some shells forget their pending input when interrupted. A second trailer is harmless.
                    process.channel.write(f"\n{speech.trailer(exchange.end, with_state=True)}".encode())
                    if await process.until(lambda: exchange.trailer, 1.5):
                        self._conclude(process, exchange, Command(command.text))
                        return True
        return False

    async def _kill(self, shell: int, since: int, *, sudo: bool) -> bool:
        for raised in (True, False) if sudo else (False,):
            script = Command(stop_younger(shell, since), sudo=raised, templated=True, changes=False)
            if await self._runner.succeeds(script):
                return True
        return False

    def _ended(self, process: Process) -> SessionLost:
        channel = process.channel
        if not channel.exited:
            return self._lost("Its command may have run in whole or in part, and may still be running.")
        how = f"signal {channel.signal}" if channel.signal else f"exit {channel.code}"
        return self._lost(f"The command ended its shell ({how}), as `exit` does, or a failure under `set -e`.")

    def _lost(self, detail: str) -> SessionLost:
        return SessionLost(
            f"The session on {self._host} has ended, with its variables and functions. {detail}",
            f"Open another with ssh_session; this one was in {self.state.cwd}.",
        )
