"""A run's output in bounded memory: the ends of each stream for the reply, and a private spool for the rest."""

import asyncio
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import Protocol

from longline.core.text import decode

REPLY_BYTES = 16_000
SPOOL_BYTES = 64 << 20
TAIL_BYTES = 1 << 20

_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_NOT_CONTROL = bytes(byte for byte in range(256) if not _CONTROL.match(chr(byte)))


class Filter(Protocol):
    """Rewrites a stream, and may hold back its end until more has come."""

    def feed(self, data: bytes) -> bytes: ...

    def peek(self, data: bytes) -> bytes:
        """What may be shown for now of the held-back end followed by `data`. Changes nothing."""

    def finish(self, data: bytes) -> bytes:
        """The held-back end followed by `data`, the stream having ended."""


@dataclass(frozen=True)
class Excerpt:
    """A text, or its two ends when it is too long. The omitted part starts no earlier than `resume` in the spool."""

    head: str
    omitted: int = 0
    tail: str = ""
    resume: int = 0


def show(data: bytes) -> str:
    if not data.translate(None, _NOT_CONTROL):  # ten times as fast as the search
        return decode(data)
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", decode(data))


def first_part(data: bytes, budget: int) -> bytes:
    """The longest start of `data` that shows within `budget`, ending with a line or at least a whole character."""
    if len(data) <= budget and len(show(data)) <= budget:
        return data
    end = min(budget, len(data))
    while (shown := len(show(data[:end]))) > budget:
        end = end * budget // shown
    if line_end := data.rfind(b"\n", end // 2, end) + 1:
        return data[:line_end]
    return data[: next((at for at in range(end, max(end - 4, 0), -1) if _starts_character(data, at)), end)]


def last_part(data: bytes, budget: int) -> bytes:
    length = min(budget, len(data))
    while (shown := len(show(data[len(data) - length :]))) > budget:
        length = length * budget // shown
    start = len(data) - length
    if line_start := data.find(b"\n", max(start - 1, 0), start + length // 2) + 1:
        return data[line_start:]
    return data[next((at for at in range(start, start + 4) if _starts_character(data, at)), start) :]


def _starts_character(data: bytes, at: int) -> bool:
    return at >= len(data) or data[at] & 0xC0 != 0x80


def excerpt(start: bytes, end: bytes, total: int, budget: int, offset: int = 0) -> Excerpt:
    """Of a text of `total` bytes, given its `start` and its `end`. Errors come last, so the tail gets more."""
    if len(start) == total <= budget and len(whole := show(start)) <= budget:
        return Excerpt(whole)
    head = first_part(start, budget * 2 // 5)
    tail = last_part(end[max(0, len(end) - (total - len(head))) :], budget * 3 // 5)
    return Excerpt(show(head), total - len(head) - len(tail), show(tail), offset + len(head))


class Capture:
    """The start of stdout and of stderr apart, which the spool does not keep. `add` serves as an `Output.tap`."""

    def __init__(self, max_bytes: int | None, max_stream_bytes: int = SPOOL_BYTES) -> None:
        self.streams = (bytearray(), bytearray())
        self.omitted = 0
        self._room = min(max_bytes or SPOOL_BYTES, SPOOL_BYTES)
        self._max_stream_bytes = max_stream_bytes

    def add(self, data: bytes, stderr: bool) -> None:
        stream = self.streams[stderr]
        taken = data[: min(self._room, self._max_stream_bytes - len(stream))]
        stream.extend(taken)
        self._room -= len(taken)
        self.omitted += len(data) - len(taken)


class _Stream:
    def __init__(self, filters: Sequence[Filter], keep: int) -> None:
        self.filters = filters
        self.keep = keep
        self.size = 0
        self.head = b""
        self.tail = bytearray()

    def add(self, data: bytes) -> None:
        self.size += len(data)
        if len(self.head) < self.keep:
            self.head += data[: self.keep - len(self.head)]
        self.tail += data[-self.keep :]
        del self.tail[: -self.keep]

    def unsettled(self) -> bytes:
        data = b""
        for stage in self.filters:
            data = stage.peek(data)
        return data


class Output:
    """Offsets count the bytes of both streams, filtered, in the order that they came."""

    def __init__(
        self, filters: Callable[[], Sequence[Filter]] = tuple, folder: str | None = None, keep: int = REPLY_BYTES
    ) -> None:
        self.size = 0
        self.spooled = 0
        self.notes: list[str] = []
        """What Longline has to say about the run, apart from what the command printed."""
        self.changed = asyncio.Event()
        self.tap: Callable[[bytes, bool], None] | None = None
        """Is given all of the filtered output as it comes, and whether it is stderr."""
        self._filters, self._keep = filters, keep
        self._spool = SpooledTemporaryFile(4 * REPLY_BYTES, buffering=0, dir=folder)  # noqa: SIM115
        self._overflow = bytearray()
        self.restart()
        self._max_bytes = self._max_stream = SPOOL_BYTES

    def limit(self, max_bytes: int | None, max_stream: int | None) -> None:
        """Keep and show less: `max_bytes` of the start and as many of the end; `max_stream` of a stream in a reply."""
        self._max_bytes = min(max_bytes or SPOOL_BYTES, SPOOL_BYTES)
        self._max_stream = max_stream or SPOOL_BYTES

    def feed(self, data: bytes, stderr: bool = False) -> None:
        stream = self._streams[stderr]
        for stage in stream.filters:
            data = stage.feed(data)
        self._add(stream, data)

    def note(self, text: str) -> None:
        self.notes.append(text)

    def restart(self) -> None:
        """Forget all so far."""
        self._streams = (_Stream(self._filters(), self._keep), _Stream(self._filters(), self._keep))
        self._overflow.clear()
        self.size = self.spooled = 0
        self.notes.clear()

    def finish(self) -> None:
        for stream in self._streams:
            data = b""
            for stage in stream.filters:
                data = stage.finish(data)
            self._add(stream, data)

    def _add(self, stream: _Stream, data: bytes) -> None:
        self.changed.set()
        if not data or self._spool.closed:
            return
        if self.tap:
            self.tap(data, stream is self._streams[True])
        stream.add(data)
        written = 0
        if self.spooled == self.size < self._max_bytes:
            with suppress(OSError):  # a full disk ends the spool early, and readers are told of the gap
                self._spool.seek(self.spooled)
                written = self._spool.write(data[: self._max_bytes - self.spooled])
        self.spooled += written
        self.size += len(data)
        self._overflow += data[written:]
        del self._overflow[: -min(TAIL_BYTES, self._max_bytes)]

    def excerpts(self, budget: int = REPLY_BYTES) -> tuple[Excerpt, Excerpt]:
        """Stdout and stderr, sharing `budget`: what one doesn't need goes to the other."""
        budget = min(budget, self._max_bytes)
        rests = [stream.unsettled() for stream in self._streams]
        sizes = [stream.size + len(rest) for stream, rest in zip(self._streams, rests, strict=True)]
        out, err = (
            excerpt(
                stream.head + (rest if len(stream.head) == stream.size else b""),
                bytes(stream.tail) + rest,
                size,
                min(budget - min(other, budget // 2), self._max_stream),
            )
            for stream, rest, size, other in zip(self._streams, rests, sizes, reversed(sizes), strict=True)
        )
        return out, err

    def unsettled(self) -> bytes:
        """Unfinished lines, such as a prompt or a progress bar, which have no offset yet."""
        return b"".join(stream.unsettled() for stream in self._streams)

    def read(self, offset: int, count: int) -> tuple[int, bytes]:
        """Up to `count` bytes and where they start: after `offset`, if that lies in the part that was not kept."""
        overflow_start = self.size - len(self._overflow)
        data = b""
        if offset < self.spooled:
            self._spool.seek(offset)
            data = self._spool.read(min(count, self.spooled - offset))
            if overflow_start > self.spooled:
                return offset, data
        else:
            offset = max(offset, overflow_start)
        at = max(0, offset - overflow_start)
        return offset, data + self._overflow[at : at + count - len(data)]

    def close(self) -> None:
        self._spool.close()
        self._overflow.clear()
        self.size = self.spooled = 0
