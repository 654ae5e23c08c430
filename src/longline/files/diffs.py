"""Showing a change to a file, with its secrets masked."""

import os
from collections.abc import Iterator
from difflib import SequenceMatcher

from longline.files import masks
from longline.files.lines import as_text, split
from longline.files.masks import FindMasks

_CONTEXT_LINES = 3
_WINDOW_LINES = 1000
"""Comparing takes quadratic time, so a long file is compared a stretch at a time."""
_SHORT_BYTES = 4000
_SHORT_LINE_BYTES = 240

_Difference = tuple[int, int, int, int]
"""A range of old lines, and the range of new lines that takes its place."""


def unified(old: bytes, new: bytes, find_masks: FindMasks, *, short: bool = False) -> str:
    """The hunks of a unified diff, with no header. The real lines are compared, and the masked ones shown."""
    before, after = (split(masks.apply(data, find_masks(data))) for data in (old, new))
    rows: list[str] = []
    room = _SHORT_BYTES
    for hunk in _hunks(_differences(split(old), split(new))):
        for row in _rows(hunk, before, after, short):
            if short and (room := room - len(row) - 1) < 0:
                return "\n".join([*rows, "[longline: the rest of the diff is left out]"])
            rows.append(row)
    return "\n".join(rows)


def clipped(line: bytes, focus: int = 0) -> str:
    """A line without its end. Of a long one, the part around `focus`."""
    line = line.removesuffix(b"\n").removesuffix(b"\r")
    start = max(0, min(focus - _SHORT_LINE_BYTES // 3, len(line) - _SHORT_LINE_BYTES))
    end = start + _SHORT_LINE_BYTES
    return "[...]" * (start > 0) + as_text(line[start:end]).replace("\r", "\\r") + "[...]" * (end < len(line))


def _differences(old: list[bytes], new: list[bytes]) -> Iterator[_Difference]:
    while old and new and old[-1] == new[-1]:
        del old[-1], new[-1]
    i = j = 0
    while True:
        while i < len(old) and j < len(new) and old[i] == new[j]:
            i, j = i + 1, j + 1
        if i == len(old) and j == len(new):
            return
        matcher = SequenceMatcher(None, old[i : i + _WINDOW_LINES], new[j : j + _WINDOW_LINES])
        *blocks, end = matcher.get_matching_blocks()
        base_i, base_j = i, j
        for a, b, length in blocks or [end]:
            if (i, j) != (base_i + a, base_j + b):
                yield i, base_i + a, j, base_j + b
            i, j = base_i + a + length, base_j + b + length


def _hunks(differences: Iterator[_Difference]) -> Iterator[list[_Difference]]:
    hunk: list[_Difference] = []
    for difference in differences:
        if hunk and difference[0] - hunk[-1][1] > 2 * _CONTEXT_LINES:
            yield hunk
            hunk = []
        hunk.append(difference)
    if hunk:
        yield hunk


def _rows(hunk: list[_Difference], old: list[bytes], new: list[bytes], short: bool) -> Iterator[str]:
    def marked(sign: str, lines: list[bytes], focus: int = 0) -> Iterator[str]:
        for line in lines:
            yield sign + (clipped(line, focus) if short else as_text(line.removesuffix(b"\n")))
            if not line.endswith(b"\n"):
                yield "\\ No newline at end of file"

    lead, trail = min(_CONTEXT_LINES, hunk[0][0]), min(_CONTEXT_LINES, len(old) - hunk[-1][1])
    at, end = hunk[0][0] - lead, hunk[-1][1] + trail
    yield f"@@ -{_range(at, end)} +{_range(hunk[0][2] - lead, hunk[-1][3] + trail)} @@"
    for old_start, old_end, new_start, new_end in hunk:
        gone, come = old[old_start:old_end], new[new_start:new_end]
        focus = len(os.path.commonprefix([gone[0], come[0]])) if gone and come else 0  # noqa: RUF071
        yield from marked(" ", old[at:old_start])
        yield from marked("-", gone, focus)
        yield from marked("+", come, focus)
        at = old_end
    yield from marked(" ", old[at:end])


def _range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"
