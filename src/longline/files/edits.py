"""Replacing exact text in a file's bytes.

The text is sought in the file as a reader was shown it, with masks for its secrets. So neither a match, nor the lack
of one, nor a hint depends on what a secret is.
"""

import heapq
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import accumulate, islice

from longline.core.errors import InvalidArgument
from longline.files import masks
from longline.files.diffs import clipped
from longline.files.lines import as_text, split
from longline.files.masks import FindMasks, Mask

MAX_MATCHES = 100_000

_MAX_COUNTED = 50
_MAX_PLACES = 3
_BARE_LF = re.compile(rb"(?<!\r)\n")
_ESCAPE = re.compile(rb"\\(?:x[0-9a-f]{2}|u[0-9a-f]{4})")

_Span = tuple[int, int]


@dataclass(frozen=True)
class Edited:
    data: bytes
    count: int


def edit(data: bytes, old: bytes, new: bytes, find_masks: FindMasks, *, everywhere: bool, max_bytes: int) -> Edited:
    view = _View(data, find_masks(data))
    if next(view.matches(old), None) is None and (plain := _unescaped(old, view.text)) != old:
        old, new = plain, _unescaped(new, view.text)
    most = MAX_MATCHES if everywhere else _MAX_COUNTED
    found = list(islice(view.matches(old, overlapping=not everywhere), most + 1))
    if not found:
        raise _no_match(view, old)
    if len(found) > 1 and not everywhere:
        raise _ambiguous(view.text, found)
    spans = [(view.real(start), view.real(end)) for start, end in found]
    if len(spans) > MAX_MATCHES or len(data) + sum(len(new) - (end - start) for start, end in spans) > max_bytes:
        raise InvalidArgument(
            f"An edit is limited to {MAX_MATCHES} places and a result of {max_bytes >> 20} MiB. Nothing was changed.",
            "Use ssh_exec.",
        )
    # Whoever spells out a CR means the line ends as written.
    with_crlf = new if b"\r" in old or b"\r\n" not in data else _BARE_LF.sub(b"\r\n", new)
    breaks = [found.start() for found in re.finditer(b"\n", data)] if with_crlf != new else []
    texts = [with_crlf if breaks and _ends_in_crlf(data, breaks, start) else new for start, _ in spans]
    pieces, at = [], 0
    for (start, end), text in zip(spans, texts, strict=True):
        pieces += [data[at:start], text]
        at = end
    result = b"".join([*pieces, data[at:]])
    if view.masks:
        _require_still_masked(view.masks, spans, texts, find_masks(result))
    return Edited(result, len(spans))


class _View:
    def __init__(self, data: bytes, found: Sequence[Mask]) -> None:
        self.masks = found
        self.text = masks.apply(data, found)
        self._shifts = [0, *accumulate(len(shown) - (end - start) for start, end, shown in found)]
        self._ends = [end + shift for (_, end, _), shift in zip(found, self._shifts[1:], strict=True)]

    def real(self, at: int) -> int:
        return at - self._shifts[bisect_right(self._ends, at)]

    def matches(self, old: bytes, *, overlapping: bool = False) -> Iterator[_Span]:
        """An LF stands for either line end. A mask is matched whole or not at all."""
        line_end = rb"(?:\r\n|(?<!\r)\n)" if b"\r\n" in self.text else b"\n"
        pattern, at = re.compile(line_end.join(map(re.escape, _BARE_LF.split(old)))), 0
        while found := pattern.search(self.text, at):
            whole = not any(map(self._in_mask, found.span()))
            if whole:
                yield found.span()
            at = found.end() if whole and not overlapping else found.start() + 1

    def _in_mask(self, at: int) -> bool:
        index = bisect_right(self._ends, at)
        return index < len(self._ends) and at > self._ends[index] - len(self.masks[index][2])


def _ends_in_crlf(data: bytes, breaks: list[int], at: int) -> bool:
    """Of the line at `at`, or of the one before if that has no end."""
    return data.endswith(b"\r", 0, breaks[min(bisect_left(breaks, at), len(breaks) - 1)])


def _unescaped(text: bytes, data: bytes) -> bytes:
    """With the bytes for which a read of `data` shows an escape."""
    meanings = {}
    for escape in set(_ESCAPE.findall(text)):
        number = int(escape[2:], 16)
        for encoding in ("latin-1", "utf-8"):
            with suppress(UnicodeEncodeError):
                if as_text(raw := chr(number).encode(encoding)).encode() == escape and raw in data:
                    meanings[escape] = raw
    return _ESCAPE.sub(lambda found: meanings.get(found[0], found[0]), text)


def _require_still_masked(
    before: Sequence[Mask], spans: list[_Span], texts: list[bytes], after: Sequence[Mask]
) -> None:
    """Some secrets are known only by the text around them, such as a key by its BEGIN line."""
    shifts = [0, *accumulate(len(text) - (end - start) for (start, end), text in zip(spans, texts, strict=True))]
    ends, starts = [end for _, end in spans], [start for start, _, _ in after]
    for start, end, _ in before:
        passed = bisect_right(ends, start)
        if passed < len(spans) and spans[passed][0] <= start:
            continue  # it was itself replaced
        covering = bisect_right(starts, start + shifts[passed])
        if not covering or after[covering - 1][1] < end + shifts[passed]:
            raise InvalidArgument(
                "This edit would uncover a masked secret, by changing the text that marks it as one. "
                "Nothing was changed.",
                "Leave that text as it is, or replace the secret with it: put its mask in old.",
            )


def _ambiguous(text: bytes, found: list[_Span]) -> InvalidArgument:
    places = [(text.count(b"\n", 0, at), at - text.rfind(b"\n", 0, at)) for at, _ in found[:_MAX_PLACES]]
    count = f"over {_MAX_COUNTED}" if len(found) > _MAX_COUNTED else len(found)
    return InvalidArgument(
        f"old occurs {count} times. Nothing was changed.",
        "Add neighbouring text to old until it is unique, or pass all: true.",
        output=_show(split(text), places),
    )


def _no_match(view: _View, old: bytes) -> InvalidArgument:
    lines = split(view.text)
    wanted = [line for line in old.splitlines() if line.strip()] or [old]
    probe = next((line for line in wanted[:50] if line not in view.text), max(wanted, key=len)).strip()[:200]
    grams = {probe[at : at + 3] for at in range(0, max(1, len(probe) - 2), len(probe) // 12 + 1)}
    likely = heapq.nlargest(50, range(len(lines)), key=lambda index: sum(map(lines[index].__contains__, grams)))
    scores = {index: _likeness(probe, lines[index]) for index in likely}
    best = max([0.5, *(score - 0.15 for score in scores.values())])
    nearest = [index for index in heapq.nlargest(_MAX_PLACES, scores, key=scores.__getitem__) if scores[index] >= best]
    return InvalidArgument(
        "old is not in the file. Nothing was changed. "
        + ("The output shows the nearest places." if nearest else "No line resembles it."),
        "Copy the text exactly as ssh_read_file shows it, with its indentation"
        + (" and its masks." if view.masks else "."),
        output=_show(lines, [(index, max(0, lines[index].find(probe[:12]))) for index in sorted(nearest)]),
    )


def _likeness(probe: bytes, line: bytes) -> float:
    start = max(0, line.find(probe[:12])) if len(line) > 2 * len(probe) else 0
    return SequenceMatcher(None, probe, line[start:].strip()[: len(probe) + 10], autojunk=False).ratio()


def _show(lines: list[bytes], places: list[_Span]) -> str:
    """Each place is a line and a column, and is shown with its neighbours."""
    columns = dict(places)
    shown = sorted({near for line in columns for near in range(max(0, line - 2), min(len(lines), line + 3))})
    rows: list[str] = []
    for index in shown:
        rows += ["--"] * (bool(rows) and index - 1 not in shown)
        rows.append(f"{index + 1}{':' if index in columns else '-'}{clipped(lines[index], columns.get(index, 0))}")
    return "\n".join(rows)
