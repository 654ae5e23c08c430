"""`transport: shell`: commands take turns on a host's one terminal, each in a fresh shell."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from time import monotonic

from longline.commands.command import STOPPED, UNCONFIRMED, Command, Sink
from longline.commands.interactive_console import Console
from longline.commands.interactive_runner import ConsoleRunner, unsupported
from longline.commands.process import MAX_LINGER_S, QUIET_S, new_announcement
from longline.commands.stopping import STOP_WITHIN_S, kill_shells
from longline.commands.wrapping import needs_sudo, wrap
from longline.core.errors import ConnectionFailed, InvalidArgument, PermissionDenied, UnsupportedInShellMode
from longline.core.results import Exit
from longline.core.text import decode
from longline.shell import dispatcher
from longline.shell.logins import PROBE, Login, read_probe
from longline.shell.posix import Posix, announced
from longline.shell.prompts import ASKS_SECRET, ends_with
from longline.ssh.link import Link

MAX_SCRIPT_BYTES = 120_000  # Linux refuses an argument past 128 KiB
MAX_STDIN_BYTES = 256 << 10
PROBE_EVERY_S = 1
SETTLE_S = 0.1


class ShellRunner(ConsoleRunner):
    def __init__(self, link: Link, on_secret: Callable[[], None]) -> None:
        super().__init__(link, on_secret, Login.POSIX)
        self._name = f"longline-{secrets.token_hex(6)}"
        self._login = Login.POSIX

    async def run(self, command: Command, sink: Sink) -> Exit:
        if command.pty or command.stdin is None:
            raise unsupported(
                self._host, "pty", "Leave it out: one command must not take over the terminal that all share."
            )
        if len(command.stdin) > MAX_STDIN_BYTES:
            raise InvalidArgument(f"stdin is limited to {MAX_STDIN_BYTES >> 10} KiB on {self._host.name}.")
        async with self._turn(sink) as console:
            return await _Job(console, self._name, self._login, command, sink).run()

    def _still_ready(self, console: Console) -> bool:
        """The dispatcher never speaks unasked, so any word may be from a bastion that has taken the terminal back."""
        return not console.text

    async def _make_ready(self, console: Console) -> None:
        if self._host.prompt:
            await console.reach_prompt(self._host.prompt, SETTLE_S)
        self._login = await _find_shell(console)
        if not self._login.unix:
            raise unsupported(
                self._host, "PowerShell, cmd.exe or a restricted shell", "The user can set its transport to device."
            )
        console.type(dispatcher.start(self._name))
        if not await console.until(lambda: f"{self._name}:ready\n" in console.text, console.login_left_s):
            raise console.stuck("has a shell that could not start sh")


async def _find_shell(console: Console) -> Login:
    """Type a harmless line until a shell answers it. It is repeated because a login may discard what is typed early."""

    def answer() -> Login:
        return read_probe(console.text, "")

    await console.until(lambda: console.text, min(PROBE_EVERY_S, console.login_left_s / 2))
    asked = ""
    while console.login_left_s and not console.ended:
        await console.until(lambda: False, SETTLE_S)
        if ends_with(ASKS_SECRET, console.last_line):  # the probe would count as a failed login
            raise console.stuck("asks for a secret that no login step gives")
        shown = console.text.strip()
        asked = asked or shown.rpartition("\n")[2]
        if asked.endswith((":", ">", "?")) and shown.count(asked) > 2:
            break  # a menu, which has put its question again each time
        console.type(f" {PROBE}")
        if await console.until(lambda: answer() is not Login.UNKNOWN, min(PROBE_EVERY_S, console.login_left_s)):
            return answer()
    raise console.stuck("did not come to a shell")


class _Job:
    """One command, from the moment that it is typed."""

    def __init__(self, console: Console, name: str, login: Login, command: Command, sink: Sink) -> None:
        self._console = console
        self._host = replace(console.host, sudo_password=None)  # bastions record what is typed
        self._login = login
        self._posix = Posix(native=login is Login.POSIX)
        self._command = command
        self._sink = sink
        self._reports = dispatcher.Reports(name)
        self._seen = self._reports.seen
        self._outer = new_announcement()
        self._script, self._inner = wrap(command, self._host, login)

    async def run(self) -> Exit:
        script = announced(self._outer.markers, self._script)
        if len(script.encode()) > MAX_SCRIPT_BYTES:
            raise InvalidArgument(
                f"The command is too long for {self._host.name} (about {MAX_SCRIPT_BYTES} bytes).", "Split it up."
            )
        self._console.listener = lambda data: self._pass_on(self._reports.feed(data))
        self._send(dispatcher.job(self._posix.shell, script, self._command.stdin or b""))
        try:
            await self._wait()
            await self._drain()
        except asyncio.CancelledError:
            self._sink.note(STOPPED if await self._stop() else UNCONFIRMED)
            raise
        finally:
            self._pass_on(self._reports.rest())
            if not {"exit", "drained"} <= self._seen.keys():  # what it prints later must not pass for the next one's
                self._console.channel.close()
        for shell in (self._outer, self._inner):
            if shell and not shell.started:
                self._explain(shell.greeting)
                break
        return Exit(int(self._seen["exit"]))

    def _send(self, script: str) -> None:
        self._console.type(*dispatcher.typed(script))

    def _pass_on(self, data: bytes) -> None:
        for shell in (self._outer, self._inner):
            if shell:
                data = shell.feed(data, False)
        if data:
            self._sink.feed(data, False)

    async def _wait(self) -> None:
        """SSH's keepalives reach only the bastion, so the dispatcher is asked too."""
        console, unanswered = self._console, 0
        while not await console.until(lambda: self._seen.keys() & {"exit", "garbled"}, self._host.keepalive_s):
            if console.ended:
                raise console.lost()
            unanswered = 0 if self._seen.pop("pong", None) is not None else unanswered
            if unanswered >= self._host.keepalive_count:
                raise console.lost(f"The shell on {self._host.name} stopped answering")
            if console.quiet_s >= self._host.keepalive_s / 2:
                unanswered += 1
                self._send(dispatcher.PING)
        if "exit" not in self._seen:
            if self._outer.started:
                raise console.lost(f"The terminal of {self._host.name} dropped input")
            raise ConnectionFailed(f"The terminal of {self._host.name} dropped input. The command was not started.")

    async def _drain(self) -> None:
        console, exited_at = self._console, monotonic()
        while not await console.until(lambda: "drained" in self._seen, QUIET_S) and not console.ended:
            if console.quiet_s >= QUIET_S or monotonic() - exited_at >= MAX_LINGER_S:
                self._send(f"kill {int(self._seen['relay'])}")
                self._sink.note("a background child lives on; what it prints from now on is discarded")
                await console.until(lambda: "drained" in self._seen, MAX_LINGER_S)
                return

    def _explain(self, greeting: bytes) -> None:
        """sudo or the template ended before the command began, and what it printed says why."""
        lines = decode(greeting).splitlines(keepends=True)
        said = "".join(line for line in lines if not line.startswith("longline-"))
        if not needs_sudo(self._command, self._host):
            self._sink.feed(said.encode(), False)
        elif "password is required" in said:
            raise UnsupportedInShellMode(
                f"sudo on {self._host.name} needs a password, which is never typed with transport: shell, since "
                "bastions record what is typed. Nothing was run.",
                "The user can allow sudo without a password, or become root in login_steps.",
            )
        else:
            raise PermissionDenied(f"sudo on {self._host.name} did not start the command.", output=said.strip())

    async def _stop(self) -> bool:
        console = self._console
        with suppress(TimeoutError):
            async with asyncio.timeout(STOP_WITHIN_S):
                await console.until(lambda: self._outer.started)
                pids = self._outer.pid, self._inner.pid if self._inner else None
                killed = await kill_shells(self._command, self._host, *pids, self._posix.stop, self._succeeds)
                return await console.until(lambda: "drained" in self._seen, 1) and killed
        return False

    async def _succeeds(self, command: Command) -> bool:
        script, _ = wrap(command, self._host, self._login)
        self._send(dispatcher.errand(self._posix.shell, script))
        await self._console.until(lambda: "errand" in self._seen)
        return self._seen.pop("errand", "") == "0"
