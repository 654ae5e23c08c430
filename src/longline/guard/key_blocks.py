"""Finding the body of a private key: in PEM or PGP armour, indented, quoted, numbered or escaped as in JSON.

Only lines that look like a key's are taken, so a BEGIN line with no END hides nothing else.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

Span = tuple[int, int]

SIGN = b"PRIVATE KEY"
BEGIN = b"-----BEGIN PRIVATE KEY-----"
MAX_LINES_BACK = 128  # an RSA key of 8,192 bits has 100

_MAX_LINE_BYTES = 400
_MAX_GAP_LINES = 12
_BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/="
_QUOTING = b" \t\r\"',;\\$"
_MARKER = re.compile(rb"----[- ]?(BEGIN|END) (?:[A-Z0-9]{1,12} ){0,3}PRIVATE KEY(?: BLOCK)?[- ]?----")
_BREAK = re.compile(rb"\n|(?:\\{1,4}r)?\\{1,4}n")
_PREAMBLE = re.compile(rb"(?:Proc-Type|DEK-Info|Version|Comment): |[:-]\s?$")  # a header, or grep's prefix alone
_LETTER = re.compile(rb"[A-Za-z]")
_SAME_LINE = re.compile(rb" {0,16}((?:[A-Za-z0-9+/=]|\\/)++)")
_PLAIN = re.compile(rb"[0-9a-f]*|[0-9A-F]*|[^A-Z]*")


@dataclass
class Block:
    """What follows a BEGIN marker, from its end at `start` to the first line that can't be part of a key."""

    start: int
    stop: int
    body: list[Span] = field(default_factory=list)


def find(data: bytes) -> tuple[list[Span], list[Block]]:
    """The base64 of every key, line by line, and the blocks that have a BEGIN marker."""
    spans: list[Span] = []
    blocks: list[Block] = []
    markers = list(_MARKER.finditer(data))
    for at, marker in enumerate(markers):
        if marker[1] == b"BEGIN":
            blocks.append(_after(data, marker.end(), markers[at + 1].start() if at + 1 < len(markers) else len(data)))
            spans += blocks[-1].body
        else:
            spans += before(data, markers[at - 1].end() if at else 0, marker.start())
    return spans, blocks


def before(data: bytes, floor: int, end: int) -> list[Span]:
    """The lines that are a key's if an END marker stands at `end`, last first."""
    full: list[Span] = []
    short: list[Span] = []  # a key's last line, and PGP's checksum
    for start, stop in _lines_back(data, floor, end):
        first, last = _last_word(data, start, stop)
        if not data[start:stop].strip(_QUOTING + b"+") and not data.startswith(b"\n", start - 1):
            continue  # between an escaped line break and a real one
        if _is_full(data, first, last):
            full.append((first, last))
        elif (
            full
            or short[1:]
            or first == last
            or last - first > 76
            or (short and not data.startswith((b"=", b"+="), short[-1][0]))
        ):
            break
        else:
            short.append((first, last))
    return short + full if full else [span for span in short if _is_random(data, *span)]


def unfinished(data: bytes) -> int:
    """Where the base64 starts that `data` ends with."""
    return len(data.rstrip(_BASE64))


def _after(data: bytes, start: int, end: int) -> Block:
    block = Block(start, start)
    at = start
    while (word := _SAME_LINE.match(data, at, end)) and (
        _is_random(data, *word.span(1)) or (block.body and not data[word.end() : min(end, word.end() + 2)].strip())
    ):
        block.body.append(word.span(1))  # `echo $KEY` puts it all on one line
        at = block.stop = word.end()
    gap = 0
    for number, (first, last, following) in enumerate(_lines(data, at, end)):
        word_start, word_end = _last_word(data, first, last)
        bare = word_start - first < _MAX_LINE_BYTES and not _LETTER.search(data, first, word_start)
        if number and (_is_full(data, word_start, word_end) or (bare and _is_random(data, word_start, word_end))):
            block.body.append((word_start, word_end))
            gap = 0
        else:
            gap += 1
            if last - first > _MAX_LINE_BYTES or gap > _MAX_GAP_LINES:
                break
            preamble = not block.body and _PREAMBLE.search(data, first, last)
            if number and not preamble and _LETTER.search(data, first, last):
                break
        block.stop = following
    return block


def _lines(data: bytes, start: int, end: int) -> Iterator[tuple[int, int, int]]:
    for found in _BREAK.finditer(data, start, end):
        yield start, found.start(), found.end()
        start = found.end()
    yield start, end, end


def _lines_back(data: bytes, floor: int, end: int) -> Iterator[Span]:
    """The lines before the one that holds `end`."""
    stop = None
    for _ in range(2 * MAX_LINES_BACK):
        low = max(floor, end - _MAX_LINE_BYTES)
        start = max(data.rfind(b"\n", low, end) + 1, low)
        if (escape := data.rfind(b"\\n", start, end)) >= 0:
            start = escape + 2
        if stop is not None:
            yield start, stop
        if start == low and not data.startswith(b"\n", low - 1, low if low > floor else 0):
            return
        stop = end = start - (2 if escape >= 0 else 1)


def _last_word(data: bytes, start: int, end: int) -> Span:
    line = data[start:end].rstrip(_QUOTING).removesuffix(b"\\r").removesuffix(b'" +').rstrip(_QUOTING)
    rest = line.replace(b"\\/", b"//").rstrip(_BASE64)
    return start + len(rest), start + len(line)


def _is_random(data: bytes, start: int, end: int) -> bool:
    return end - start >= 16 and not _PLAIN.fullmatch(data, start, end)


def _is_full(data: bytes, start: int, end: int) -> bool:
    """Keys are wrapped at 64, 70 or 76 columns, and a diff puts its + in front."""
    width = end - start - data.count(b"\\", start, end)
    signed = data.startswith(b"+", start) and width - 1 in (64, 70, 76)
    return (signed or width in (64, 70, 76)) and not _PLAIN.fullmatch(data[start:end].replace(b"AAAA", b"Z"))
