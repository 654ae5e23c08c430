"""Reducing what a program wrote for a terminal to the text that a person would have been left with."""

import re

MAX_LINE_BYTES = 64 << 10

_ESCAPE = re.compile(
    rb"\x1b(?:\[[0-?]{0,256}[ -/]{0,8}[@-~]"  # colours and cursor moves
    rb"|[\]PX^_][^\x07\x1b\n]{0,4096}(?:\x07|\x1b\\)"  # titles, links and other strings
    rb"|[ -/]{0,8}[0-~])"
)
_TO_LINE_START = re.compile(rb"\x1b\[[01]?G")
_OVERSTRUCK = re.compile(rb"[^\n\x08\x80-\xbf][\x80-\xbf]{0,3}\x08")


def clean(text: bytes) -> bytes:
    if b"\x1b" in text:
        text = _ESCAPE.sub(b"", _TO_LINE_START.sub(b"\r", text))
    if b"\x08" in text:
        text = _OVERSTRUCK.sub(b"", text)
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n")
    if b"\r" in text:
        text = b"\n".join(line.rstrip(b"\r").rpartition(b"\r")[2] for line in text.split(b"\n"))
    return text


class Cleaner:
    """`clean` for a stream. A line is held until it ends, since a progress bar may yet redraw it."""

    def __init__(self) -> None:
        self._line = b""

    def feed(self, data: bytes) -> bytes:
        data = self._line + data
        cut = data.rfind(b"\n") + 1
        if len(data) - cut > MAX_LINE_BYTES:
            redraw = data.rstrip(b"\r").rfind(b"\r", max(cut, len(data) - MAX_LINE_BYTES))
            self._line = data[redraw:] if redraw >= 0 else b""
            return clean(data[:cut] if redraw >= 0 else data)
        self._line = data[cut:]
        return clean(data[:cut])

    def peek(self, data: bytes) -> bytes:
        return clean(self._line + data)

    def finish(self, data: bytes) -> bytes:
        rest, self._line = self.peek(data), b""
        return rest
