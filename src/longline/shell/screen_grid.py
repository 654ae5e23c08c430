"""The cells of a terminal: pyte's screen, with what it lacks for xterm's programs and with nothing that can grow."""

from collections import defaultdict, deque
from typing import Any, NamedTuple

import pyte
from pyte import modes
from pyte.screens import Char, Margins, StaticDefaultDict
from wcwidth import wcwidth

KEPT_ROWS = 300
MAX_CELL_CHARS = 8
_BLANK = Char(" ")
_ALTERNATE = frozenset({47, 1047, 1049})


class Row(NamedTuple):
    text: str
    wraps: bool
    """The terminal carried its text on to the next row."""
    full: bool
    """It reaches the edge, so a program that does its own wrapping may have carried it on."""
    fresh: str
    """The part that was drawn in the epoch `drawn_in`."""
    drawn_in: int


class _Cells(StaticDefaultDict[int, Char]):
    wraps = False
    drawn_in = -1
    drawn_from = 0

    def __init__(self) -> None:
        super().__init__(_BLANK)


class Grid(pyte.Screen):
    def __init__(self, columns: int, lines: int) -> None:
        self.history: deque[Row] = deque(maxlen=KEPT_ROWS)
        self.scrolled = 0
        self.epoch = 0
        self.last_char = " "
        self._main: Any = None
        super().__init__(columns, lines)
        self.buffer: Any = defaultdict(_Cells)

    @property
    def alternate(self) -> bool:
        return self._main is not None

    def row(self, y: int) -> Row:
        cells = self.buffer[y]
        width = max(cells, default=-1) + 1
        chars = [cells[x].data for x in range(self.columns if cells.wraps else min(width, self.columns))]
        if not cells.wraps:
            typed_to = self.cursor.x if y == self.cursor.y else 0  # a prompt keeps its last space
            while len(chars) > typed_to and chars[-1] == " ":
                chars.pop()
        fresh = "".join(chars[cells.drawn_from :])
        return Row("".join(chars), cells.wraps, len(chars) == self.columns, fresh, cells.drawn_in)

    def draw(self, data: str) -> None:
        cursor = self.cursor
        for char in data:
            width = 1 if char.isascii() else wcwidth(char)
            if width <= 0:
                self._combine(char if width == 0 else "")
                continue
            if cursor.x + width > self.columns:
                self._wrap(width)
            if modes.IRM in self.mode:
                self.insert_characters(width)
            cells = self.buffer[cursor.y]
            if cells.drawn_in != self.epoch or cursor.x < cells.drawn_from:
                cells.drawn_in, cells.drawn_from = self.epoch, cursor.x
            cells[cursor.x] = Char(char)
            if width == 2:
                cells[cursor.x + 1] = Char("")
            cursor.x += width
            self.last_char = char

    def _combine(self, mark: str) -> None:
        cells, x = self.buffer[self.cursor.y], max(self.cursor.x - 1, 0)
        cells[x] = Char((cells[x].data + mark)[:MAX_CELL_CHARS])

    def _wrap(self, width: int) -> None:
        if modes.DECAWM not in self.mode:
            self.cursor.x = self.columns - width
            return
        cells = self.buffer[self.cursor.y]
        cells.wraps = True
        if self.cursor.x < self.columns:  # the gap that a wide character leaves is no part of the text
            cells[self.cursor.x] = Char("")
        self.carriage_return()
        self.index()

    def index(self) -> None:
        top, bottom = self._region
        if self.cursor.y == bottom and top == 0 and not self.alternate:
            self.cursor.y = -1  # the row is finished, wherever the cursor was
            self.history.append(self.row(0))
            self.cursor.y = bottom
            self.scrolled += 1
        super().index()

    def scroll_up(self, count: int = 1) -> None:
        y, self.cursor.y = self.cursor.y, self._region.bottom
        for _ in range(min(count or 1, self.lines)):
            self.index()
        self.cursor.y = y

    def scroll_down(self, count: int = 1) -> None:
        y, self.cursor.y = self.cursor.y, self._region.top
        for _ in range(min(count or 1, self.lines)):
            self.reverse_index()
        self.cursor.y = y

    def repeat(self, count: int = 1) -> None:
        self.draw(self.last_char * min(count or 1, self.columns))

    def erase_in_line(self, how: int = 0, private: bool = False) -> None:
        super().erase_in_line(how)
        if how != 1:
            self.buffer[self.cursor.y].wraps = False

    def erase_in_display(self, how: int = 0, *args: Any, **kwargs: Any) -> None:
        y = self.cursor.y
        for gone in {0: range(y + 1, self.lines), 1: range(y), 2: range(self.lines)}.get(how, ()):
            self.buffer.pop(gone, None)
        if how < 2:
            self.erase_in_line(how)

    def save_cursor(self) -> None:
        self.savepoints.clear()
        super().save_cursor()

    def restore_cursor(self) -> None:
        saved = self.savepoints[:]
        super().restore_cursor()
        if saved:
            self.save_cursor()

    def switch(self, mode: int, on: bool) -> None:
        """Set or reset one of DEC's private modes."""
        if mode in _ALTERNATE and on and not self.alternate:
            self._main = (self.buffer, self.cursor.x, self.cursor.y)
            self.buffer = defaultdict(_Cells)
        elif mode in _ALTERNATE and not on and self.alternate:
            (self.buffer, self.cursor.x, self.cursor.y), self._main = self._main, None
        elif mode in (6, 7, 25):  # origin, wrapping, and whether the cursor shows
            (self.set_mode if on else self.reset_mode)(mode, private=True)

    @property
    def _region(self) -> Margins:
        return self.margins or Margins(0, self.lines - 1)
