"""A program on a pseudo-terminal: typing at it, waiting for it, and reading its screen."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from time import monotonic

from longline.commands.command import STOPPED, UNCONFIRMED, Command
from longline.commands.process import Process
from longline.commands.runner import Runner
from longline.core.errors import LonglineError
from longline.core.patterns import Pattern
from longline.core.tasks import Tasks, set_within
from longline.core.text import decode
from longline.shell.posix import Posix
from longline.shell.screen import Screen
from longline.shell.screen_text import Line, Redact, fresh_text, read_lines
from longline.shell.terminal_foreground import PROCESS_TABLE, takes_text
from longline.shell.terminal_keys import in_application_mode
from longline.ssh.channel import Pty

SETTLED_S = 0.25
SETTLED_AFTER_MATCH_S = 0.05
SLICE_S = 0.005
UNWATCHED_REST_S = 0.05
ASK_HOST_WITHIN_S = 5
MAX_ANSWERS = 200  # between two looks: a program that asks and never reads must not fill the channel's buffer
MAX_SCROLLED_BYTES = 6000
MAX_ROWS_ABOVE = 5


@dataclass(frozen=True)
class View:
    screen: str
    scrolled: str
    """What has left the top since the last look."""
    missed: bool
    """Whether more left it than that."""
    cursor: tuple[int, int] | None
    """Line and column, from 1, unless it is hidden or simply follows the text."""


class Terminal:
    """One caller at a time: its owner sees to that."""

    def __init__(self, runner: Runner, redact: Redact) -> None:
        self.screen = Screen(Pty.columns, Pty.rows, self._answer)
        self.elevated = False
        """Whether something in it has raised its rights, so that stopping it may take sudo."""
        self.process: Process | None = None
        self._runner = runner
        self._redact = redact
        self._stack = AsyncExitStack()
        self._tasks = Tasks()
        self._queued, self._drawn = asyncio.Event(), asyncio.Event()
        self.heard_at = self._marked_at = 0.0
        self._typed: Sequence[str] = ()
        self._until: Pattern | None = None
        self._watched = self._matched = self._skipped = False
        self._seen = self._answers = 0
        self._remark = ""

    @property
    def alive(self) -> bool:
        return bool(self.process and not (self.process.channel.closed or self.process.channel.exited))

    async def open(self, command: Command) -> None:
        await self._runner.require_posix()
        self.process = await self._stack.enter_async_context(
            self._runner.open(replace(command, interactive=True), self)
        )
        self._tasks.start(self._draw())

    def feed(self, data: bytes, stderr: bool) -> None:
        self.heard_at = monotonic()
        if skipped := self.screen.feed(data):
            self._skipped = True
            if self._until and not self._matched:
                self._matched = self._until.search(self._redact(skipped.replace("\r\n", "\n")).encode())
        self._queued.set()

    def note(self, text: str) -> None:
        self._remark = text

    def type(self, strokes: str) -> None:
        assert self.process
        self._mark(strokes.split("\r"))
        self.process.channel.write((in_application_mode(strokes) if self.screen.application_keys else strokes).encode())

    async def wait(self, seconds: float, until: Pattern | None) -> bool:
        """Until the pattern shows or, without one, until new output has settled. False if the time ran out."""
        give_up = monotonic() + seconds
        self._until, self._matched, self._watched = until, False, True
        try:
            self._check()
            while not self._done():
                if monotonic() >= give_up + (0 if self.alive else 5):  # the last words of a program are worth drawing
                    return self._matched
                if self._matched:
                    give_up = min(give_up, monotonic() + SETTLED_S)
                self._drawn.clear()
                await set_within(self._drawn, 0.02)
            return self._matched or until is None
        finally:
            self._until, self._watched = None, False

    def look(self) -> View:
        grid = self.screen.grid
        top = len(grid.history)
        unseen, self._seen = grid.scrolled - self._seen, grid.scrolled
        lines = read_lines([*grid.history, *self.screen.rows()], self._redact)
        lines = [part for line in lines for part in _parted(line, top, grid.columns)]
        if unseen > top:  # the oldest line may have lost its start, and with it the start of a secret
            lines = lines[1:]
        shown = [line for line in lines if line.last >= top]
        gone = [line.text.rstrip() for line in lines if top - unseen <= line.last < top]
        room, kept = MAX_SCROLLED_BYTES, 0
        while kept < len(gone) and (room := room - len(gone[-1 - kept].encode()) - 1) >= 0:
            kept += 1
        text = "\n".join(line.text.rstrip() for line in shown).rstrip()
        y, x = top + grid.cursor.y, grid.cursor.x
        at = next((index for index, line in enumerate(shown) if line.last >= y), 0)
        column = (y - shown[at].first) * grid.columns + x
        plain = not grid.alternate and at >= text.count("\n") and column >= len(shown[at].text.rstrip())
        missed = self._skipped or unseen > top or kept < len(gone)
        self._skipped, self._answers = False, 0
        self._mark(())
        cursor = None if plain or grid.cursor.hidden or not self.alive else (at + 1, column + 1)
        return View(text, "\n".join(gone[len(gone) - kept :]), missed, cursor)

    async def takes_text(self) -> bool:
        """Whether the host says that an editor or a REPL has the keyboard."""
        shell = self.process and (self.process.inner or self.process.outer)
        with suppress(TimeoutError, LonglineError):
            async with asyncio.timeout(ASK_HOST_WITHIN_S):
                if shell and shell.pid:
                    table = await self._runner.capture(PROCESS_TABLE, templated=True)
                    return takes_text(decode(table.stdout), shell.pid)
        return False

    async def close(self) -> str:
        process, self.process = self.process, None
        await self._tasks.close()
        if process is None:
            return ""
        process.receive = lambda data, stderr: None
        # Once the stop has found the processes, closing the terminal hangs up on those that it may not signal.
        hang_up = asyncio.get_running_loop().call_later(0.3, process.channel.close) if process.outer else None
        await self._stack.aclose()
        if hang_up:
            hang_up.cancel()
        if self._remark == UNCONFIRMED and self.elevated and process.outer and process.outer.pid:
            as_root = Command(Posix(native=True).stop(process.outer.pid, hang_up=True), sudo=True, changes=False)
            with suppress(TimeoutError, LonglineError):
                async with asyncio.timeout(ASK_HOST_WITHIN_S):
                    return STOPPED if await self._runner.succeeds(as_root) else UNCONFIRMED
        return self._remark

    def _mark(self, typed: Sequence[str]) -> None:
        """Only what is drawn from now on is new."""
        self.screen.grid.epoch += 1
        self._typed, self._marked_at = typed, monotonic()

    def _fresh(self) -> str:
        grid = self.screen.grid
        return fresh_text([*grid.history, *self.screen.rows()], grid.epoch, self._typed, self._redact)

    def _check(self) -> None:
        if self._until and not self._matched:
            self._matched = self._until.search(self._fresh().encode())

    def _done(self) -> bool:
        quiet_s = monotonic() - self.heard_at
        if self._queued.is_set():
            return False
        if not self.alive:
            return self.process is None or self.process.channel.finished or quiet_s >= SETTLED_S
        if self._until:
            return self._matched and quiet_s >= SETTLED_AFTER_MATCH_S
        if quiet_s < SETTLED_S or self.heard_at <= self._marked_at:
            return False
        only_editing = len(self._typed) == 1 or (bool(self._typed) and self.screen.grid.alternate)
        return only_editing or bool(self._fresh().strip())

    async def _draw(self) -> None:
        """In slices, so that a flood leaves the event loop to others, and costs little while nobody waits."""
        while await self._queued.wait():
            if self.screen.draw(SLICE_S):
                self._queued.clear()
            self._check()
            self._drawn.set()
            await asyncio.sleep(UNWATCHED_REST_S if self._queued.is_set() and not self._watched else 0)

    def _answer(self, text: str) -> None:
        self._answers += 1
        if self.process and self._answers <= MAX_ANSWERS:
            self.process.channel.write(text.encode())


def _parted(line: Line, top: int, columns: int) -> list[Line]:
    """A line that reaches the screen from far above it would make the reply as long as the history."""
    if line.first >= top - MAX_ROWS_ABOVE or line.last < top:
        return [line]
    cut = max(0, len(line.text) - (line.last - top + 1) * columns)
    return [Line(line.text[:cut], line.first, top - 1), Line(line.text[cut:], top, line.last)]
