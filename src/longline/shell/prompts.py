"""Reading a terminal as a person does: its last line says whether it waits, and for what."""

import re

from longline.core.text import decode
from longline.shell.cleaning import MAX_LINE_BYTES, clean

MAX_PROMPT_BYTES = 1000

ANY_PROMPT = re.compile(r"^(?:\* )?[<\[(]?\w[^\n]{0,100}[>#$%\]]")
BARE_PROMPT = re.compile(r"^[<\[]?\w[\w.@:/()~-]{0,100} ?[>#]")
PAGER = re.compile(r"(?i)-{2,} ?\(?more\b.{0,80}|^ *(?:more: <space>|press any key to continue|-- \[Q quit).{0,80}")
ASKS_SECRET = re.compile(r"(?i)(?:password|passphrase|passcode|code|token|密码)[^\n:]{0,60}[:\uff1a]")
QUESTION = re.compile(rf"{ASKS_SECRET.pattern}|[\[(](?:confirm|y(?:es)?[/,]no?)[^\n]{{0,30}}|\?(?: ?\[.{{0,60}}\])?:?")

_RUBBED_OUT = re.compile(rb"(?:[ \x08\r]|\x1b\[\d*[DK])*(?:[\x08\r]|\x1b\[\d*[DK])")


def ends_with(pattern: re.Pattern[str], line: str) -> bool:
    return any(found.end() >= len(line.rstrip()) for found in pattern.finditer(line))


def prompts_like(prompt: str) -> re.Pattern[str]:
    """The same device's prompt in any of its modes: `edge1>`, `edge1(config-if)#`, or `<edge1>` and `[~edge1]`."""
    name = re.search(r"\w+", prompt)
    return re.compile(rf"^\W{{0,3}}{re.escape(name[0] if name else prompt)}[^\n]{{0,100}}[>#$%\]]")


class Answer:
    """What a device prints after one line was typed, less the echo of that line and the pager's traces."""

    def __init__(self, typed: str, prompt: str) -> None:
        self.begun = False
        """Whether a whole line has come. Before that, a prompt may be only the line editor's redrawing."""
        self._typed = typed.strip()
        self._prompt = prompt.strip()
        self._line = b""
        self._paged = False

    @property
    def last_line(self) -> str:
        return decode(self._cleaned(self._line)) if len(self._line) <= MAX_PROMPT_BYTES else ""

    def feed(self, data: bytes) -> bytes:
        *lines, self._line = (self._line + data.replace(b"\0", b"")).split(b"\n")
        output = b""
        for line in lines:
            text = self._cleaned(line)
            if self.begun or not self._is_echo(decode(text).strip()):
                output += text + b"\n"
            self.begun, self._paged = True, False
        return output + self.rest() if len(self._line) > MAX_LINE_BYTES else output

    def turn_page(self) -> None:
        self._line, self._paged = b"", True

    def rest(self) -> bytes:
        line, self._line = self._line, b""
        return self._cleaned(line)

    def _cleaned(self, line: bytes) -> bytes:
        rubbed = _RUBBED_OUT.match(line) if self._paged else None
        return clean(line[rubbed.end() :] if rubbed else line)

    def _is_echo(self, text: str) -> bool:
        scrolled = len(self._typed) > 60 and text.endswith(self._typed[-20:])
        return scrolled or text.removeprefix(self._prompt).strip() in (self._typed, "")
