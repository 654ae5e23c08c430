"""One session channel of the embedded host, joined to a local process as sshd would join it."""

import asyncio
import os
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import asyncssh

_CHUNK_BYTES = 65536
_SIGNALS = frozenset({"HUP", "INT", "KILL", "QUIT", "TERM", "USR1", "USR2"})  # the ones that sshd passes on


class Session(asyncssh.SSHServerProcess[bytes]):
    """A channel whose signal and resize requests reach its process even after the end of its input."""

    pid: int | None = None
    """The running process, which leads a session and a process group of its own."""

    _terminal: int | None = None

    def signal_received(self, name: str) -> None:
        if name in _SIGNALS:
            self.signal_group(signal.Signals[f"SIG{name}"])

    def terminal_size_changed(self, width: int, height: int, pixwidth: int, pixheight: int) -> None:
        import termios

        if self._terminal is not None:
            termios.tcsetwinsize(self._terminal, (height, width))

    def signal_group(self, number: int) -> None:
        if self.pid is not None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, number)

    async def run(self, argv: Sequence[str], cwd: Path, env: Mapping[str, str]) -> None:
        """Run a program to its end. As under sshd, a closed channel hangs up a terminal but kills nothing."""
        with ExitStack() as ours:
            with ExitStack() as theirs:
                wire = self._open_terminal if self.term_type else self._open_pipes
                (stdin, stdout, stderr), feed, outputs = wire(ours, theirs)
                child = await asyncio.create_subprocess_exec(
                    *argv,
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    cwd=cwd,
                    env=env,
                    start_new_session=True,
                    preexec_fn=_take_terminal if self.term_type else None,
                )
            self.pid = child.pid
            await self._carry(child, feed, outputs)
        status = await child.wait()
        self.pid = None
        if status < 0:
            self.exit_with_signal(signal.Signals(-status).name.removeprefix("SIG"))
        else:
            self.exit(status)

    async def _carry(self, child: asyncio.subprocess.Process, feed: "_End", outputs: Sequence["_End"]) -> None:
        """Move bytes until the process has ended and its output is drained, or the client closes the channel."""

        async def drain() -> None:
            await asyncio.gather(*map(_send_output, outputs, (self.stdout, self.stderr)))
            await child.wait()

        awaited = [asyncio.create_task(drain()), asyncio.create_task(self.channel.wait_closed())]
        tasks = [*awaited, asyncio.create_task(self._send_input(feed))]
        try:
            await asyncio.wait(awaited, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._terminal = None
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _send_input(self, feed: "_End") -> None:
        with suppress(OSError, asyncssh.Error):
            while data := await self.stdin.read(_CHUNK_BYTES):
                await feed.write(data)
        if not self.term_type:  # a terminal has no end of input
            feed.close()

    def _open_pipes(self, ours: ExitStack, theirs: ExitStack) -> "_Wiring":
        (stdin, feed), (out, stdout), (err, stderr) = os.pipe(), os.pipe(), os.pipe()
        for descriptor in (stdin, stdout, stderr):
            theirs.callback(os.close, descriptor)
        return (stdin, stdout, stderr), _End(feed, ours), [_End(out, ours), _End(err, ours)]

    def _open_terminal(self, ours: ExitStack, theirs: ExitStack) -> "_Wiring":
        import termios

        self._terminal, device = os.openpty()
        theirs.callback(os.close, device)
        self.terminal_size_changed(*self.term_size)
        modes = termios.tcgetattr(device)
        if self.term_modes.get(asyncssh.PTY_ECHO) == 0:
            modes[3] &= ~termios.ECHO
        if self.term_modes.get(asyncssh.PTY_ONLCR) == 0:
            modes[1] &= ~termios.ONLCR
        termios.tcsetattr(device, termios.TCSANOW, modes)
        end = _End(self._terminal, ours)
        return (device, device, device), end, [end]


class _End:
    """Our end of a pipe or terminal."""

    def __init__(self, descriptor: int, owner: ExitStack) -> None:
        os.set_blocking(descriptor, False)
        self._descriptor = descriptor
        self._loop = asyncio.get_running_loop()
        owner.callback(self.close)

    async def read(self) -> bytes:
        await self._ready(self._loop.add_reader, self._loop.remove_reader)
        return os.read(self._descriptor, _CHUNK_BYTES)

    async def write(self, data: bytes) -> None:
        while data:
            await self._ready(self._loop.add_writer, self._loop.remove_writer)
            with suppress(BlockingIOError):
                data = data[os.write(self._descriptor, data) :]

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1

    async def _ready(self, watch: Callable[[int, Callable[[], None]], None], unwatch: Callable[[int], bool]) -> None:
        ready = asyncio.Event()
        watch(self._descriptor, ready.set)
        try:
            await ready.wait()
        finally:
            unwatch(self._descriptor)


_Wiring = tuple[tuple[int, int, int], _End, Sequence[_End]]


async def _send_output(source: _End, stream: asyncssh.SSHWriter[bytes]) -> None:
    with suppress(OSError, asyncssh.Error):  # on Linux, a terminal's output ends with EIO
        while data := await source.read():
            stream.write(data)
            await stream.drain()


def _take_terminal() -> None:
    import fcntl
    import termios

    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
