"""A terminal's output, turned into the screen that a person would see.

The stream is cut into sequences here and not by pyte, whose parser keeps an unfinished one without limit.
"""

import codecs
import re
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from pyte import Stream, charsets

from longline.shell.screen_grid import Grid, Row

MAX_BACKLOG_CHARS = 64 << 10

_TOKEN = re.compile(
    r"(?P<text>[^\x00-\x1f\x7f-\x9f]{1,256})"
    r"|\x1b\[(?P<private>[<-?]?)(?P<numbers>[0-?]{0,128})(?P<between>[ -/]{0,4})(?P<final>[@-~])"
    r"|(?P<string>\x1b[\]PX^_])"
    r"|(?P<unfinished>\x1b(?:\[[0-?]{0,129})?[ -/]{0,4}\Z)"
    r"|\x1b(?P<escape>[ -/]{0,4}[0-~])"
    r"|(?P<control>.)",
    re.DOTALL,
)
_STRING_END = re.compile("[\x07\x18\x1a\x1b\n]")
_LASTING_MODE = re.compile(r"\x1b\[\?(1|47|1047|1049)([hl])")
_CONTROLS = {"\b": "backspace", "\t": "tab", "\n": "index", "\v": "index", "\f": "index", "\r": "carriage_return"}
_CSI = {final: name for final, name in Stream.csi.items() if final not in "mcnhl"} | {
    "S": "scroll_up",
    "T": "scroll_down",
    "b": "repeat",
    "s": "save_cursor",
    "u": "restore_cursor",
    "`": "cursor_to_column",
}


class Screen:
    def __init__(self, columns: int, rows: int, answer: Callable[[str], None]) -> None:
        self.grid = Grid(columns, rows)
        self.application_keys = False
        self._answer = answer
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._backlog = ""
        self._in_string = False
        self._line_drawing = False

    def feed(self, data: bytes) -> str:
        """Queue output for `draw`. Under a flood only its end is kept; gives the text that was passed over."""
        self._backlog += self._decoder.decode(data)
        if len(self._backlog) <= MAX_BACKLOG_CHARS:
            return ""
        cut = len(self._backlog) - MAX_BACKLOG_CHARS // 2
        cut = self._backlog.find("\n", cut, cut + 4096) + 1 or cut
        skipped, self._backlog = self._backlog[:cut], "\r\n" + self._backlog[cut:]
        for mode, final in dict(_LASTING_MODE.findall(skipped)).items():
            self._switch(int(mode), final == "h")
        return skipped

    def draw(self, seconds: float) -> bool:
        """Work on what is queued for about that long. Says whether it has caught up."""
        text, at, give_up = self._backlog, 0, monotonic() + seconds
        caught_up = True
        while at < len(text) and (caught_up := monotonic() < give_up):
            if self._in_string:  # a title or an image, which no reader of text needs
                end = _STRING_END.search(text, at)
                at, self._in_string = (end.start(), False) if end else (len(text), True)
                continue
            token = _TOKEN.match(text, at)
            if token is None or token["unfinished"]:
                break
            at = token.end()
            with suppress(TypeError, ValueError, LookupError, UnboundLocalError, AssertionError):
                self._apply(token)  # pyte raises these for parameters that a terminal would ignore
        self._backlog = text[at:]
        return caught_up

    def rows(self) -> list[Row]:
        return [self.grid.row(y) for y in range(self.grid.lines)]

    def cursor_line(self) -> str:
        """Not redacted."""
        first = last = self.grid.cursor.y
        while first and self.grid.buffer[first - 1].wraps:
            first -= 1
        while last < self.grid.lines - 1 and self.grid.buffer[last].wraps:
            last += 1
        return "".join(self.grid.row(y).text for y in range(first, last + 1))

    def _apply(self, token: re.Match[str]) -> None:
        grid = self.grid
        if text := token["text"]:
            grid.draw(text.translate(charsets.VT100_MAP) if self._line_drawing else text)
        elif token["control"] in _CONTROLS:
            getattr(grid, _CONTROLS[token["control"]])()
        elif token["final"] and token["final"] != "m" and not token["between"]:
            numbers = [min(int(number or 0), 9999) for number in token["numbers"].split(";")]
            self._control(token["private"], token["final"], numbers if token["numbers"] else [])
        elif token["string"]:
            self._in_string = True
        elif (escape := token["escape"]) in Stream.escape:
            getattr(grid, Stream.escape[escape])()
            if escape == "E":
                grid.carriage_return()
            elif escape == "c":
                self.application_keys = self._line_drawing = False
        elif escape and escape[0] == "(":
            self._line_drawing = escape == "(0"

    def _control(self, private: str, final: str, numbers: list[int]) -> None:
        grid = self.grid
        if final in "hl" and private == "?":
            for mode in numbers:
                self._switch(mode, final == "h")
        elif final in "hl" and not private and numbers == [4]:
            (grid.set_mode if final == "h" else grid.reset_mode)(4)
        elif final == "n" and numbers == [6]:
            self._answer(f"\x1b[{private}{grid.cursor.y + 1};{min(grid.cursor.x + 1, grid.columns)}R")
        elif final == "n" and numbers == [5]:
            self._answer("\x1b[0n")
        elif final == "c" and private in ("", ">") and not any(numbers):
            self._answer("\x1b[>0;0;0c" if private else "\x1b[?1;2c")
        elif final in _CSI and not private:
            getattr(grid, _CSI[final])(*numbers)

    def _switch(self, mode: int, on: bool) -> None:
        if mode == 1:
            self.application_keys = on
        else:
            self.grid.switch(mode, on)
