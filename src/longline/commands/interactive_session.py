"""A session that keeps no shell, as on a host with one terminal: each fresh one is put where the last ended."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass, replace

from longline.commands.command import Buffer, Command, Sink, directory
from longline.commands.interactive_runner import unsupported
from longline.commands.transport import Transport
from longline.config.model import Host
from longline.core.errors import InvalidArgument, SessionLost
from longline.core.results import Exit
from longline.core.text import decode
from longline.shell import carrying
from longline.shell.dispatcher import Reports
from longline.shell.session import MAX_VALUE_CHARS, ShellState


@dataclass
class _WithoutReports:
    sink: Sink
    reports: Reports

    def feed(self, data: bytes, stderr: bool) -> None:
        if data := data if stderr else self.reports.feed(data):
            self.sink.feed(data, stderr)

    def note(self, text: str) -> None:
        self.sink.note(text)


class CarriedSession:
    """Stands in for a `Session`. A command starts with nothing but `state`, so the guard knows all that it inherits."""

    def __init__(self, runner: Transport, host: Host) -> None:
        if host.command_template and not host.command_template.takes_shell:
            raise unsupported(host, "sessions under a command_template that leads to no shell")
        self.state = ShellState("~")
        self._runner = runner
        self._host = host.name
        self._exports: carrying.Exports = {}
        self._epoch: int | None = runner.epoch

    @property
    def alive(self) -> bool:
        return self._epoch == self._runner.epoch

    def require_alive(self) -> None:
        if not self.alive:
            raise SessionLost(
                f"The session on {self._host} has ended, with its variables. The command was not run.",
                f"Open another with ssh_session; this one was in {self.state.cwd}.",
            )

    async def open(self, cwd: str | None) -> None:
        await self._runner.require_posix()
        self.state, said = ShellState(cwd or "."), Buffer()
        await self.run(Command(":", templated=True), said)
        if not self.state.cwd.startswith("/") or said.notes:
            raise InvalidArgument(
                f"The session could not be opened: {decode(bytes(said.stdout + said.stderr)).strip()}"
            )

    async def run(self, command: Command, sink: Sink, shielded: Collection[str] | None = None) -> Exit:
        """A `shielded` command, an inspection, leaves the session as it was."""
        self.require_alive()
        mark = f"state-{secrets.token_hex(6)}"
        cwd = directory(self.state.cwd, command.cwd) or "."
        text, lead = carrying.script(mark, command.text, cwd, self._exports)
        output = _WithoutReports(sink, Reports(mark))
        try:
            carried = replace(command, text=text, cwd=None, stdin=lead + (command.stdin or b""), pty=False)
            exit_ = await self._runner.run(carried, output)
        finally:
            sink.feed(output.reports.rest(), False)
        if shielded is None:
            if ended := carrying.read(output.reports.seen):
                self._move(*ended)
            else:
                sink.note(f"the shell ended early, so the session keeps its variables and stays in {self.state.cwd}")
        return exit_

    async def close(self) -> None:
        self._epoch = None

    def _move(self, cwd: str, changes: carrying.Exports) -> None:
        self._exports = {**self._exports, **changes}
        known = {name: _plain(value or "") for name, value in self._exports.items()}
        self.state = ShellState(decode(cwd.encode(errors="surrogateescape")), known)


def _plain(value: str) -> str | None:
    return value if value.isprintable() and len(value) <= MAX_VALUE_CHARS else None
