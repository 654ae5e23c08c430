"""Cutting one reply's worth of lines out of a stream of bytes, in flat memory."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from longline.core.output import first_part, last_part
from longline.core.text import decode, printable, whole_characters
from longline.files import masks
from longline.files.masks import FindMasks

PAGE_BYTES = 16_000
CONTEXT_BYTES = 32 << 10
"""Fetched on both sides of a page, to know a secret that reaches into it: more than any token or key."""
TAIL_WINDOW_BYTES = PAGE_BYTES + 1 + CONTEXT_BYTES

_PART_OF_TEXT = "\n\r\f\u200c\u200d\u200e\u200f"


@dataclass(frozen=True)
class Excerpt:
    data: bytes
    start: int
    """Where `data` starts in the file."""
    first_line: int | None
    """Unknown unless the file was read from its start."""
    more: bool = False
    """Whether anything follows."""
    cut: bool = False
    """Whether `data` is only a part of one long line."""
    binary: bool = False
    before: bytes = b""
    after: bytes = b""

    @property
    def lines(self) -> int:
        return _count(self.data)

    def masked(self, find_masks: FindMasks) -> bytes:
        around, start = self.before + self.data + self.after, len(self.before)
        return masks.apply(around, find_masks(around), start, start + len(self.data)) if self.data else b""


def as_text(data: bytes) -> str:
    return printable(decode(data), keep=_PART_OF_TEXT)


async def head(chunks: AsyncIterator[bytes], start: int, skip: int, limit: int | None, lead: int = 0) -> Excerpt:
    """Up to `limit` lines after the first `skip`, of chunks that begin `lead` bytes before `start`.

    Past the end, it is empty and `first_line` follows the last.
    """
    numbered, skipped, before, data, in_line = start == 0, 0, b"", b"", False
    async for chunk in chunks:
        if lead:
            before, chunk, lead = before + chunk[:lead], chunk[lead:], max(0, lead - len(chunk))
        if skipped < skip:
            ends = min(chunk.count(b"\n"), skip - skipped)
            skipped += ends
            rest = chunk.split(b"\n", ends)[-1] if skipped == skip else b""
            in_line = skipped < skip and not chunk.endswith(b"\n")
            before = (before + chunk[: len(chunk) - len(rest)])[-CONTEXT_BYTES:]
            start, chunk = start + len(chunk) - len(rest), rest
        data += chunk
        if len(data) > PAGE_BYTES + CONTEXT_BYTES:
            break
    shown = b"".join(_fitting(split(data[: PAGE_BYTES + 1])[:limit]))
    cut = bool(data) and not shown
    if cut:
        shown = _clip(data)
    first_line = skipped + in_line + 1 if numbered else None
    binary = _is_binary(shown, start, cut, data[:PAGE_BYTES])
    after = data[len(shown) :]
    return Excerpt(shown, start, first_line, bool(after), cut, binary, before, after)


async def first(chunks: AsyncIterator[bytes], count: int) -> Excerpt:
    """Up to `count` bytes from the start, whether or not they end a line."""
    data = bytearray()
    async for chunk in chunks:
        data += chunk
        if len(data) > count + CONTEXT_BYTES:
            break
    shown = whole_characters(bytes(data[:count])) if len(data) > count else bytes(data)
    return Excerpt(shown, 0, 1, more=len(data) > count, after=bytes(data[len(shown) :]))


async def tail(chunks: AsyncIterator[bytes], start: int, count: int) -> Excerpt:
    """The last `count` lines, of chunks that begin at least TAIL_WINDOW_BYTES before the end or at the start."""
    end, window = start, b""
    async for chunk in chunks:
        end += len(chunk)
        window = (window + chunk)[-TAIL_WINDOW_BYTES:]
    data = window[-PAGE_BYTES - 1 :]  # one more than a page, to tell whether the page starts a line
    shown = b"".join(reversed(_fitting(split(data)[::-1][:count])))
    cut = bool(data) and not shown
    if cut:
        shown = _clip_front(data)
    before = window[: len(window) - len(shown)]
    first_line = before.count(b"\n") + 1 if end == len(window) else None
    start = end - len(shown)
    return Excerpt(shown, start, first_line, cut=cut, binary=_is_binary(shown, start, cut, data), before=before)


def within(part: Excerpt, budget: int, *, from_end: bool) -> Excerpt:
    """At most `budget` bytes of it, in whole lines where that keeps at least half of them."""
    if len(part.data) <= budget:
        return part
    if not from_end:
        data = first_part(part.data, budget) or part.data[:budget]
        after = part.data[len(data) :] + part.after
        return replace(part, data=data, more=True, cut=not data.endswith(b"\n"), after=after)
    data = last_part(part.data, budget)
    dropped = part.data[: len(part.data) - len(data)]
    first_line = part.first_line and part.first_line + dropped.count(b"\n")
    part = replace(part, before=part.before + dropped)
    return replace(part, data=data, start=part.start + len(dropped), first_line=first_line, cut=dropped[-1:] != b"\n")


def _is_binary(shown: bytes, start: int, cut: bool, around: bytes) -> bool:
    """A NUL alone does not decide it: a crash leaves runs of them in the middle of a log, which is still text."""
    if b"\0" in shown and (start == 0 or cut):
        return True
    return b"\0" in around and around.decode("utf-8", "replace").count("\ufffd") > len(around) / 50


def split(data: bytes) -> list[bytes]:
    *whole, last = data.split(b"\n")
    return [line + b"\n" for line in whole] + ([last] if last else [])


def _count(data: bytes) -> int:
    return data.count(b"\n") + (bool(data) and not data.endswith(b"\n"))


def _cost(data: bytes) -> int:
    return len(as_text(data).encode())


def _fitting(lines: list[bytes]) -> list[bytes]:
    room = PAGE_BYTES
    for index, line in enumerate(lines):
        room -= _cost(line)
        if room < 0:
            return lines[:index]
    return lines


def _clip(data: bytes) -> bytes:
    data = data[:PAGE_BYTES].partition(b"\n")[0]
    while True:
        data = whole_characters(data)
        if _cost(data) <= PAGE_BYTES:
            return data
        data = data[: len(data) * 3 // 4]


def _clip_front(data: bytes) -> bytes:
    data = split(data)[-1][-PAGE_BYTES:]
    while True:
        data = data[:3].lstrip(bytes(range(0x80, 0xC0))) + data[3:]
        if _cost(data) <= PAGE_BYTES:
            return data
        data = data[len(data) // 4 :]
