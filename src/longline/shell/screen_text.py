"""Reading rows as lines of text: wrapped ones joined, and secrets masked wherever a row's end cuts them."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from longline.shell.screen_grid import Row

Redact = Callable[[str], str]


class Line(NamedTuple):
    text: str
    first: int
    last: int
    """The indexes of its rows."""


def read_lines(rows: Sequence[Row], redact: Redact) -> list[Line]:
    lines: list[Line] = []
    for run in _spans(rows, 0, len(rows), lambda row: row.full):
        apart = list(_spans(rows, run.first, run.last + 1, lambda row: row.wraps))
        cut_secret = len(apart) > 1 and redact(run.text) != "".join(redact(line.text) for line in apart)
        lines += [run] if cut_secret else apart
    texts = redact("\n".join(line.text for line in lines)).split("\n")
    return [line._replace(text=text) for line, text in zip(lines, texts, strict=False)]


def fresh_text(rows: Sequence[Row], epoch: int, typed: Sequence[str], redact: Redact) -> str:
    """What was drawn in this epoch, less the echo of the lines that were typed."""
    drawn = [row._replace(text=row.fresh) for row in rows if row.drawn_in == epoch]
    lines = [line.text for line in read_lines(drawn, redact)]
    at = 0
    for index, echo in enumerate(redact(line).strip() for line in typed if line.strip()):
        for found in range(at, len(lines) if index else min(1, len(lines))):  # the first echo comes first, or never
            line = lines[found].rstrip()
            if line.endswith(echo) or (found == len(lines) - 1 and echo.startswith(line.lstrip())):
                lines[found], at = "", found + 1
                break
    return "\n".join(lines)


def _spans(rows: Sequence[Row], first: int, end: int, goes_on: Callable[[Row], bool]) -> Iterator[Line]:
    for index in range(first, end):
        if index == end - 1 or not goes_on(rows[index]):
            yield Line("".join(row.text for row in rows[first : index + 1]), first, index)
            first = index + 1
