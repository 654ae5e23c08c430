"""The one terminal of a host that offers nothing else, and the way through its login."""

import re
from collections.abc import Callable
from time import monotonic

from longline.commands.process import Process
from longline.config.model import Host
from longline.core.errors import AuthFailed, ConnectionFailed, LonglineError, OutcomeUnknown, Unsupported
from longline.core.secret import Secret
from longline.core.text import decode, printable
from longline.shell.cleaning import clean
from longline.shell.prompts import ends_with
from longline.ssh.channel import Channel, Pty

KEPT_BYTES = 16 << 10
SHOWN_LINES = 40


class Console:
    def __init__(self, host: Host, channel: Channel) -> None:
        self.host = host
        self.channel = channel
        self.listener: Callable[[bytes], None] | None = None
        """Takes the output. While there is none, the last of it is kept as `text`."""
        self.gave_secret = False
        self._chunks = 0
        self._process = Process(channel)
        self._process.receive = self._received
        self._kept = b""
        self._heard_at = monotonic()
        self._ready_by = monotonic() + self.host.shell_ready_timeout_s

    @property
    def open(self) -> bool:
        return self.channel.usable and not (self.channel.exited or self.channel.refusal)

    @property
    def ended(self) -> bool:
        return self.channel.finished or bool(self.channel.refusal)

    @property
    def text(self) -> str:
        return decode(clean(self._kept))

    @property
    def last_line(self) -> str:
        return self.text.rpartition("\n")[2]

    @property
    def quiet_s(self) -> float:
        return monotonic() - self._heard_at

    @property
    def login_left_s(self) -> float:
        return max(self._ready_by - monotonic(), 0)

    def forget(self) -> None:
        self._kept = b""

    def type(self, *lines: str) -> None:
        enter = "\r" if self.host.enter == "cr" else "\n"
        self.channel.write("".join(line + enter for line in lines).encode())

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        return await self._process.until(condition, seconds)

    async def stays_quiet(self, seconds: float | None) -> bool:
        """Returns early, with False, when more output comes."""
        chunks = self._chunks
        return not await self.until(lambda: self._chunks != chunks, seconds)

    async def reach_prompt(self, prompt: re.Pattern[str], quiet_s: float) -> str:
        while self.login_left_s and not self.ended:
            found = ends_with(prompt, self.last_line)
            if await self.stays_quiet(quiet_s if found else self.login_left_s) and found:
                return self.last_line
        raise self.stuck("showed no prompt")

    def stuck(self, problem: str) -> LonglineError:
        """Why the login got no further, with what a person would be looking at."""
        name = self.host.name
        if self.channel.slot.lost:
            return ConnectionFailed(f"The connection to {name} was lost. The command was not started.")
        if self.channel.refusal:
            problem = f"refused a terminal ({self.channel.refusal})"
        elif self.ended:
            problem += " and closed the session"
        return Unsupported(
            f"{name} {problem}. The command was not started.",
            "Show the user the output. They can answer a menu or question with login_steps, describe an unusual "
            "prompt with prompt, or give a slow login more time with shell_ready_timeout.",
            output=printable("\n".join(self.text.strip().splitlines()[-SHOWN_LINES:]), keep="\n\t"),
        )

    def lost(self, cause: str = "") -> OutcomeUnknown:
        name = self.host.name
        if not cause:
            cause = f"The connection to {name} was lost" if self.channel.slot.lost else f"{name} closed the session"
        return OutcomeUnknown(
            f"{cause} before the command had ended. It may have run in whole or in part, and may still be running. "
            "It was not repeated.",
            "Check its effects on the host before running it again.",
        )

    def _received(self, data: bytes, stderr: bool) -> None:
        self._chunks += 1
        self._heard_at = monotonic()
        if self.listener:
            self.listener(data)
        else:
            self._kept = (self._kept + data)[-KEPT_BYTES:]

    async def log_in(self, term: str, on_secret: Callable[[], None]) -> None:
        """Ask for the terminal, and take the login steps."""
        await self.channel.start(None, Pty(term, columns=511))
        for number, step in enumerate(self.host.login_steps, 1):
            if not await self.until(lambda: step.expect.search(self.text), self.login_left_s):  # noqa: B023
                raise self.stuck(f"did not show what login step {number} expects")
            answer = step.send
            if isinstance(answer, Secret):
                answer = await answer.reveal()
                on_secret()
                self.gave_secret = True
                if not answer.isprintable():
                    raise AuthFailed(f"The secret of login step {number} of {self.host.name} is not one line of text.")
            self.forget()
            self.type(answer)
            self._ready_by = monotonic() + self.host.shell_ready_timeout_s
