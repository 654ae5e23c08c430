"""Opening a terminal and typing at it, and what the guard and the audit are told of the keys."""

import asyncio
from dataclasses import dataclass, field, replace
from time import monotonic
from typing import TYPE_CHECKING

from longline.commands.command import Command, directory
from longline.config.model import Host
from longline.core.errors import InvalidArgument, LonglineError, SessionLost
from longline.core.patterns import Pattern
from longline.core.results import Exit
from longline.core.text import printable
from longline.guard.policy import Decision
from longline.service.action import Action, Demand, Job
from longline.service.handles import Handle
from longline.service.judging import judge
from longline.shell import terminal_line
from longline.shell.session import ShellState
from longline.shell.terminal_keys import keystrokes
from longline.shell.terminal_line import EditedLine, Entered

if TYPE_CHECKING:
    from longline.commands.terminal import Terminal, View
    from longline.shell.screen_text import Redact

LOGIN_SHELL = 'exec "${SHELL:-sh}" -l'
MAX_TYPED_CHARS = 16 << 10
MAX_VARIABLES = 200
MAX_UNWATCHED_S = 6 * 3600
HIDDEN = "[not recorded: typed at a password prompt]"


class TerminalHandle(Handle):
    kind = "term"
    noun = "terminal"
    cap = 16

    def __init__(self, owner: str, host: str, terminal: "Terminal", title: str, cwd: str, sudo: bool) -> None:
        super().__init__(owner, host)
        self.terminal = terminal
        self.title = title
        self.sudo = sudo
        self.line = EditedLine()
        self.shell = ShellState(cwd)
        """As far as the lines that were typed tell."""
        self.typings = 0

    @classmethod
    def missing(cls, id_: str) -> LonglineError:
        return SessionLost(
            f"There is no terminal {id_[:80]!r}: its program has ended, or it was closed, or was idle for 15 minutes. "
            "Nothing was typed.",
            "Open another with ssh_terminal.",
        )

    @property
    def alive(self) -> bool:
        return self.terminal.alive

    @property
    def idle_since(self) -> float:
        """Output counts as use, or an upgrade would be killed halfway. Not for ever, since `top` never falls silent."""
        return max(self.used_at, min(self.terminal.heard_at, self.used_at + MAX_UNWATCHED_S - self.idle_limit_s))

    def describe(self) -> str:
        return self.title if len(self.title) <= 200 else "a long command"

    async def close(self) -> str:
        return await self.terminal.close()

    def remember(self, entered: Entered) -> None:
        self.line, self.typings = entered.after, self.typings + 1
        for script in entered.scripts[:1]:
            variables = {**self.shell.variables, **terminal_line.assignments(script)}
            kept = dict(list(variables.items())[-MAX_VARIABLES:])
            self.shell = ShellState(terminal_line.directory_after(script, self.shell.cwd), kept)


@dataclass(frozen=True)
class Waiting:
    seconds: float
    patience_s: float
    """For the whole call, connecting and queueing included."""
    until: Pattern | None = None


@dataclass(frozen=True)
class Shown:
    id: str
    view: "View"
    exit: Exit | None
    remarks: tuple[str, ...]


@dataclass(frozen=True)
class OpenTerminal(Action[Shown]):
    command: str | None
    cwd: str | None
    sudo: bool
    waiting: Waiting = field(repr=False)
    redact: "Redact" = field(repr=False)

    def demand(self) -> Demand:
        commands = (self.command,) if self.command else ()
        summary = f"open a terminal: {self.command or 'the login shell'}"
        return Demand(summary, commands, self.cwd, sudo=self.sudo, typed="")

    async def perform(self, job: Job) -> Shown:
        from longline.commands.terminal import Terminal

        began, cwd = monotonic(), directory(job.host.cwd, self.cwd)
        terminal = Terminal(job.remote.channels("terminals"), self.redact)
        title, raised = self.command or "the login shell", self.sudo or job.ruling.elevates
        handle = TerminalHandle(job.caller.owner, job.host.name, terminal, title, directory("~", cwd) or "~", raised)
        command = Command(
            self.command or LOGIN_SHELL, cwd, None, True, self.sudo, templated=True, elevates=job.ruling.elevates
        )
        async with job.registry.opening(handle):
            await terminal.open(command)
            shown = await _show(job, handle, self.waiting, began)
        return await _conclude(job, handle, shown)


@dataclass(frozen=True)
class UseTerminal(Action[Shown]):
    """With no text and no keys it only looks, which every mode allows."""

    handle: TerminalHandle
    text: str
    keys: str
    waiting: Waiting = field(repr=False)
    prose_at: int | None = field(default=None, repr=False)
    """The terminal's count of typings when the host said that an editor or a REPL had the keyboard."""

    def __post_init__(self) -> None:
        if len(self.text) + len(self.keys) + len(self.handle.line.text) * bool(self.text) > MAX_TYPED_CHARS:
            raise InvalidArgument(
                f"At most {MAX_TYPED_CHARS} characters can be typed at once, or on one line.", "Use ssh_write_file."
            )

    async def informed(self, host: Host | None) -> "UseTerminal":
        """Keys are judged as shell. Only if that would refuse them is the host asked who is reading."""
        demand, typings = self.demand(), self.handle.typings
        if host is None or demand.typed is None:
            return self
        as_prose = replace(self, prose_at=typings)
        doubtful = self._entered().unseen or judge(host, demand).decision is Decision.REFUSE
        if doubtful and judge(host, as_prose.demand()).decision is not Decision.REFUSE:
            return as_prose if await self.handle.terminal.takes_text() else self
        return self

    def demand(self) -> Demand:
        handle, strokes = self.handle, keystrokes(self.text, self.keys)
        if not strokes:
            return Demand(f"look at {handle.id}", session=handle.id)
        as_shell = handle.line.follow(strokes, handle.terminal.screen.cursor_line())
        return Demand(
            f"type in {handle.id}: {self._told()}",
            self._entered().scripts,
            handle.shell.cwd,
            sudo=handle.sudo,
            session=handle.id,
            shell=handle.shell,
            content=self.text,
            raised=handle.terminal.elevated,
            typed="\n".join([*as_shell.scripts, as_shell.after.text]),
        )

    async def preview(self, job: Job) -> str:
        handle = self.handle
        earlier = handle.line.carried + handle.line.text
        if handle.line.recalled:
            earlier = handle.terminal.screen.cursor_line()
        before = f"\n\nAlready on the line:\n{earlier}" if earlier and not self._secret else ""
        return f"In a terminal{' with sudo' * handle.sudo} that runs {handle.title}, type:\n{self._told()}{before}"

    async def perform(self, job: Job) -> Shown:
        handle, began, remark = self.handle, monotonic(), ""
        strokes = keystrokes(self.text, self.keys)
        async with handle.turn():
            if strokes and handle.alive:
                remark = self._type(job, strokes)
            elif strokes:
                remark = "nothing was typed, since the program had already ended"
            try:
                shown = await _show(job, handle, self.waiting, began, remark)
            except asyncio.CancelledError:
                job.output.note("The keys had been typed." if strokes and not remark.startswith("nothing") else "")
                raise
            finally:
                if strokes:
                    job.remote.runner.changed()
        return await _conclude(job, handle, shown)

    def _type(self, job: Job, strokes: str) -> str:
        handle = self.handle
        job.reconsider(self.demand())  # the calls that it waited for may have begun its line
        entered = self._entered()
        if entered.unseen:
            raise InvalidArgument(
                "Enter would run a line from the shell's history or completion, which the guard has not seen. "
                "Nothing was typed.",
                "Send the keys before Enter first, and Enter in a call of its own.",
            )
        handle.terminal.elevated |= job.ruling.elevates
        handle.remember(entered._replace(scripts=()) if self._secret else entered)
        handle.terminal.type(strokes)
        unsent = self.text and not self.keys and strokes[-1] >= " " and not handle.terminal.screen.grid.alternate
        return "Enter was not pressed; keys: enter does that" if unsent else ""

    def _entered(self) -> Entered:
        handle, strokes = self.handle, keystrokes(self.text, self.keys)
        shown = handle.terminal.screen.cursor_line()
        entered = handle.line.follow(strokes, shown)
        rest = terminal_line.after_leaving(strokes)
        back_at_shell = EditedLine().follow(rest, "")
        if self.prose_at == handle.typings:
            entered = Entered((), back_at_shell.after if rest else entered.after)
        escapes = (
            line for typed in (strokes, handle.line.text + strokes) for line in terminal_line.shell_escapes(typed)
        )
        return entered._replace(scripts=tuple(dict.fromkeys((*entered.scripts, *back_at_shell.scripts, *escapes))))

    @property
    def _secret(self) -> bool:
        return terminal_line.asks_secret(self.handle.terminal.screen.cursor_line(), self.handle.line)

    def _told(self) -> str:
        """The keys as the audit and a person who approves are told of them."""
        text, keys = self.text.replace("\r\n", "\n").replace("\r", "\n"), self.keys
        if self._secret:
            secret, enter, rest = text.partition("\n")
            text = HIDDEN * bool(secret) + enter + rest
            keys = keys if enter or all(len(name) > 1 for name in keys.replace(",", " ").split()) else HIDDEN
        told = printable(text, keep="\n").replace("\n", "<enter>\n").removesuffix("\n")
        return f"{told}<{keys}>" if keys else told


async def _show(job: Job, handle: TerminalHandle, waiting: Waiting, began: float, remark: str = "") -> Shown:
    terminal = handle.terminal
    left_s = min(waiting.patience_s, job.host.timeout_s * 0.9) - (monotonic() - began)
    met = await terminal.wait(min(waiting.seconds, left_s), waiting.until)
    view = terminal.look()
    remarks = (remark, "until has not matched" if waiting.until and not met else "")
    channel = terminal.process.channel if terminal.process else None
    ending = None if terminal.alive else Exit(channel.code, channel.signal) if channel else Exit()
    return Shown(handle.id, view, ending, tuple(filter(None, remarks)))


async def _conclude(job: Job, handle: TerminalHandle, shown: Shown) -> Shown:
    """A terminal whose end has been told is closed."""
    if shown.exit is None:
        return shown
    await job.registry.close_handle(handle)
    if not shown.exit.known:
        raise SessionLost(
            f"The terminal on {handle.host} was cut off before an exit status came. Keys that were typed may have "
            "taken effect, and its program may still be running.",
            "Look at the host, then open another with ssh_terminal.",
            output=shown.view.screen,
        )
    return shown
