"""`transport: device`: typing lines at network gear, and reading until its prompt comes back."""

import asyncio
import re
from collections.abc import Callable

from longline.commands.command import UNCONFIRMED, Command, Sink
from longline.commands.interactive_console import Console
from longline.commands.interactive_runner import ConsoleRunner, unsupported
from longline.core.errors import InvalidArgument, OutcomeUnknown
from longline.core.results import Exit
from longline.shell.logins import Login
from longline.shell.prompts import ANY_PROMPT, BARE_PROMPT, PAGER, QUESTION, Answer, ends_with, prompts_like
from longline.ssh.link import Link

# The less that a last line looks like this device's prompt, the longer the silence that must follow it.
SURE_S = 0.02
LIKELY_S = 0.3
UNSURE_S = 2

_LOGOUTS = ("exit", "quit", "logout")


class DeviceRunner(ConsoleRunner):
    TERM = "vt100"

    def __init__(self, link: Link, on_secret: Callable[[], None]) -> None:
        super().__init__(link, on_secret, Login.UNKNOWN)
        self._pattern = self._host.prompt or ANY_PROMPT
        self._first_prompt = self._prompt = ""
        self._mode_lost = ""

    async def run(self, command: Command, sink: Sink) -> Exit:
        lines = self._lines(command)
        async with self._turn(sink) as console:
            if lost := self._mode_lost:
                self._mode_lost = ""
                raise InvalidArgument(
                    f"The session at {lost!r} has ended, and the new one is at {self._prompt!r}. Nothing was sent.",
                    "Send the command again, after the lines that enter its mode.",
                )
            try:
                await self._converse(console, lines, sink)
            except BaseException as error:
                console.channel.close()
                if isinstance(error, asyncio.CancelledError):
                    sink.note(f"The session was closed. {UNCONFIRMED}")
                raise
            if _in_mode(self._prompt, self._first_prompt):
                sink.note(f"the prompt is now {self._prompt!r}, and the next command starts there")
        return Exit()

    def _lines(self, command: Command) -> list[str]:
        extras = {
            "sudo": command.sudo,
            "stdin": command.stdin != b"",
            "cwd": command.cwd != self._host.cwd,
            "command_template": self._host.command_template,
        }
        if given := [name for name, value in extras.items() if value]:
            raise unsupported(self._host, given[0])
        lines = re.split(r"\r?\n", command.text.removesuffix("\n").removesuffix("\r"))
        if bad := [char for line in lines for char in line if not char.isprintable()]:
            raise InvalidArgument(
                f"The command holds {bad[0]!a}, which a device would take for a key. Nothing was sent.",
                "Send lines of plain text, with spaces for tabs.",
            )
        return lines

    def _still_ready(self, console: Console) -> bool:
        """Devices log to their terminal. But behind login steps, the words may be those of a bastion's menu."""
        return not (self._host.login_steps and console.text.strip()) or ends_with(self._pattern, console.last_line)

    async def _make_ready(self, console: Console) -> None:
        prompt = await console.reach_prompt(self._host.prompt or ANY_PROMPT, LIKELY_S)
        self._mode_lost = self._prompt if _in_mode(self._prompt, self._first_prompt) else ""
        self._first_prompt = self._prompt = prompt.strip()
        self._pattern = self._host.prompt or prompts_like(self._prompt)

    async def _converse(self, console: Console, lines: list[str], sink: Sink) -> None:
        for number, line in enumerate(lines, 1):
            last = number == len(lines)
            waiting = await self._exchange(console, line, sink)
            if waiting is None and last and line.strip() in _LOGOUTS and not console.channel.slot.lost:
                self._prompt = self._first_prompt
            elif waiting is None:
                raise console.lost()
            elif waiting and last:
                raise OutcomeUnknown(
                    f"{self._host.name} asked {waiting!r}. It was not answered, and the session was closed.",
                    "Put the answer on the command's next line; an empty line is Enter.",
                )

    async def _exchange(self, console: Console, line: str, sink: Sink) -> str | None:
        """Type one line. Gives "" at the prompt, the question if one is asked, and None if the session ends."""
        answer = Answer(line, self._prompt)
        console.listener = lambda data: sink.feed(answer.feed(data), False)
        console.type(line)
        try:
            while not console.ended:
                shown = answer.last_line
                paging = ends_with(self._host.pager or PAGER, shown)
                asking = ends_with(QUESTION, shown) and not ends_with(self._pattern, shown) and answer.begun
                quiet_s = SURE_S if paging else UNSURE_S / 2 if asking else self._silence_after(shown, answer.begun)
                if not await console.stays_quiet(quiet_s) or console.ended:
                    continue
                if paging:
                    answer.turn_page()
                    console.channel.write(b" ")
                elif asking:
                    sink.feed(answer.rest() + b"\n", False)
                    return shown.strip()
                else:
                    answer.rest()
                    self._arrive(shown.strip(), sink)
                    return ""
            return None
        finally:
            sink.feed(answer.rest(), False)

    def _silence_after(self, shown: str, begun: bool) -> float | None:
        """How long a silence shows that this last line is the prompt. None if it can't be."""
        if begun and shown.strip() == self._prompt:
            return SURE_S
        if ends_with(self._pattern, shown):
            return LIKELY_S
        renamed = not self._host.prompt and ends_with(BARE_PROMPT, shown)
        return UNSURE_S if renamed else None

    def _arrive(self, prompt: str, sink: Sink) -> None:
        if prompt != self._prompt and prompt.endswith(self._prompt) and prompt[0].isalnum():
            sink.feed(prompt.removesuffix(self._prompt).encode(), False)  # output that had no line break at its end
            return
        self._prompt = prompt
        if not ends_with(self._pattern, prompt):
            self._pattern = prompts_like(prompt)


def _in_mode(prompt: str, first: str) -> bool:
    """Some prompts count the commands, and mark unsaved changes with a star."""
    return re.sub(r"[\d* ]", "", prompt) != re.sub(r"[\d* ]", "", first)
