"""Reading a run's output again: following it, paging it and searching it."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from longline.core.output import REPLY_BYTES, Excerpt, Output, excerpt, first_part, show
from longline.core.patterns import Pattern
from longline.service.runs import Part

SCAN_BYTES = 1 << 20
MAX_MATCH_BYTES = 400


@dataclass(frozen=True)
class Page:
    text: Excerpt
    start: int
    end: int
    skipped: int = 0
    """Bytes before `start` that were asked for but not kept."""


def unseen(part: Part) -> Page:
    """What has come since the last look, by its ends if it is long. Of a finished run's summary, the next page."""
    if part.summarised:
        return page(part, part.seen)
    output, start, rest = part.output, min(part.seen, part.output.size), part.output.unsettled()
    at, head = output.read(start, REPLY_BYTES)
    total = output.size - start + len(rest)
    if at > start:
        head = b""
    elif start + len(head) == output.size:
        head += rest
    tail = output.read(max(start, output.size - REPLY_BYTES), REPLY_BYTES)[1] + rest
    part.seen = output.size
    return Page(excerpt(head, tail, total, REPLY_BYTES, start), start, output.size)


def page(part: Part, offset: int) -> Page:
    """From `offset`, which counts from the end if it is negative."""
    output = part.output
    offset = min(_from_start(output, offset), output.size)
    start, data = output.read(offset, REPLY_BYTES + 4)
    data = first_part(data, REPLY_BYTES)
    part.seen = start + len(data)
    rest = first_part(output.unsettled(), 1000) if part.seen == output.size else b""
    return Page(Excerpt(show(data + rest)), start, part.seen, start - offset)


@dataclass(frozen=True)
class Matches:
    lines: list[tuple[int, str]]
    resume: int | None
    """Where to go on searching, if the reply was full."""
    skipped: int


async def search(output: Output, pattern: Pattern, offset: int) -> Matches:
    lines: list[tuple[int, str]] = []
    room, skipped = REPLY_BYTES, 0
    offset = _from_start(output, offset)
    while offset < output.size:
        start, block = _whole_lines(output, offset)
        skipped += start - offset
        for begin, end, hit in pattern.lines(block):
            left = max(begin, hit - MAX_MATCH_BYTES // 2) if end - begin > MAX_MATCH_BYTES else begin
            right = min(end, left + MAX_MATCH_BYTES)
            text = "..." * (left > begin) + show(block[left:right]) + "..." * (right < end)
            room -= len(text) + 10
            if room < 0:
                return Matches(lines, start + begin, skipped)
            lines.append((start + begin, text))
        offset = start + len(block)
        await asyncio.sleep(0)
    return Matches(lines, None, skipped)


async def follow(part: Part, seconds: float, until: Pattern | None, offset: int) -> bool:
    """Wait for the end of the run or, if there is a pattern, for a match from `offset` on. Says whether it matched."""
    output = part.output
    offset = _from_start(output, offset)
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while True:
                output.changed.clear()
                while until and offset < output.size:
                    start, block = _whole_lines(output, offset)
                    if until.search(block):
                        return True
                    offset = start + len(block)
                    await asyncio.sleep(0)
                if until and (rest := output.unsettled()) and until.search(rest):
                    return True
                if part.done:
                    break
                await output.changed.wait()
    return False


def _from_start(output: Output, offset: int) -> int:
    return offset if offset >= 0 else max(0, output.size + offset)


def _whole_lines(output: Output, offset: int) -> tuple[int, bytes]:
    start, block = output.read(offset, SCAN_BYTES)
    return start, block[: block.rfind(b"\n") + 1 or None] if len(block) == SCAN_BYTES else block
