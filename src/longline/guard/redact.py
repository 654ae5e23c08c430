"""Masking configured secrets, private keys and well-known tokens, in a text or in a stream. Lines keep their number."""

import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from typing import Any
from urllib.parse import quote

from longline.core.output import Filter
from longline.guard import key_blocks
from longline.guard.key_blocks import Block
from longline.guard.token_formats import FORMATS

MIN_SECRET_CHARS = 8

_MASK = r"\[longline-masked:[a-z-]{1,30}\]"
_WINDOW_BYTES = 32 << 10
"""How much of an endless line is held back: more than any token or key."""
_CONTEXT_BYTES = 256
_TELLING_BYTES = 4

_Hit = tuple[int, int, str]


class Redactor:
    def __init__(self, secrets: Callable[[], Iterable[str]]) -> None:
        self._secrets = secrets
        self._known: frozenset[str] = frozenset()
        self._finder = _Finder(self._known)
        self.refresh()

    def refresh(self) -> None:
        """Learn the current secrets. One that has been replaced stays masked."""
        self.learn(self._secrets())

    def learn(self, secrets: Iterable[str]) -> None:
        if not self._known.issuperset(current := set(secrets)):
            self._known |= current
            self._finder = _Finder(self._known)

    def text(self, text: str) -> str:
        if len(text) < MIN_SECRET_CHARS:
            return text
        data = _encode(text)
        hits, _ = self._finder.find(data)
        return _mask(data, hits, 0, len(data)).decode(errors="surrogatepass") if hits else text

    def masks(self, data: bytes) -> list[tuple[int, int, bytes]]:
        """For a caller that shows only parts of `data`: each secret's start and end, and what stands for it."""
        return [(hit[0], hit[1], _mask(data, [hit], hit[0], hit[1])) for hit in self._finder.find(data)[0]]

    def stream(self) -> Filter:
        return _Stream(lambda: self._finder)

    def masked(self, text: str) -> bool:
        return re.search(_MASK, text) is not None


class _Finder:
    """One pass of RE2 tells which things occur at all, however many secrets there are. Only those are then located."""

    def __init__(self, secrets: Iterable[str]) -> None:
        long_enough = (secret for secret in secrets if len(secret) >= MIN_SECRET_CHARS)
        self.literals = sorted({_encode(form) for secret in long_enough for form in _spellings(secret)})
        self.multi_line = [literal for literal in self.literals if b"\n" in literal]
        self.window = max([_WINDOW_BYTES, *map(len, self.literals)])

    @cached_property
    def _sieve(self) -> Any:
        import re2

        sieve = re2.Set.SearchSet(_options())
        for form in FORMATS:
            sieve.Add(f"{form.start or form.label}{form.rest}".encode())
        for literal in (key_blocks.SIGN, *self.literals):
            sieve.Add(b"".join(b"\\x%02x" % byte for byte in literal[:24]))
        sieve.Compile()
        return sieve

    def find(self, data: bytes) -> tuple[list[_Hit], list[Block]]:
        """What to mask, in order and without overlaps, and the key blocks."""
        hits: list[_Hit] = []
        blocks: list[Block] = []
        for index in self._sieve.Match(data) or ():
            if index < len(FORMATS):
                form = FORMATS[index]
                tokens = _compile(f"(?:{form.label})({form.start}{form.rest})").finditer(data)
                hits += ((found.start(1), found.end(1), form.kind) for found in tokens)
            elif index == len(FORMATS):
                spans, blocks = key_blocks.find(data)
                hits += ((*span, "private-key") for span in spans)
            else:
                hits += _occurrences(data, self.literals[index - len(FORMATS) - 1])
        return (_merged(data, hits) if hits else hits), blocks


class _Stream:
    """Holds back an unfinished line, and finished ones only while they may be the start of a secret or a key's body."""

    def __init__(self, finder: Callable[[], _Finder]) -> None:
        self._finder = finder
        self._context = b""
        """Already passed on, but needed to understand what follows."""
        self._held = bytearray()

    def feed(self, data: bytes) -> bytes:
        finder = self._finder()
        if b"\n" not in data and len(self._held) + len(data) <= 2 * finder.window:
            self._held += data
            return b""
        start = len(self._context)
        data = b"".join((self._context, self._held, data))
        hits, blocks = finder.find(data)
        cut = _first_undecided(data, data.rfind(b"\n") + 1)
        cut = min(cut, _secret_start(data, finder.multi_line, whole_line=True))
        cut = max(cut, len(data) - finder.window, start)
        for first, last, _ in reversed(hits):
            if first < cut < last:  # wait for its end, unless it has none
                cut = max(first, start) if len(data) - first <= 2 * finder.window else last
        self._context, self._held = _context(data, blocks, cut), bytearray(data[cut:])
        return _mask(data, hits, start, cut)

    def peek(self, data: bytes) -> bytes:
        if not (self._held or data):
            return b""
        finder, start = self._finder(), len(self._context)
        data = b"".join((self._context, self._held, data))
        hits, blocks = finder.find(data)
        line = data.rfind(b"\n") + 1
        end = min(_secret_start(data, finder.literals), _token_start(data, line))
        if blocks and blocks[-1].stop >= line:
            end = min(end, key_blocks.unfinished(data))
        elif not blocks:
            end = min(end, _first_undecided(data, len(data)))
        if finder.literals and (word := re.search(rb"\b\w{1,3}\Z", data[-_TELLING_BYTES:])):
            # Whether or not it starts a secret: else a secret could be guessed here one letter at a time.
            end = min(end, len(data) - len(word[0]))
        return _mask(data, hits, start, max(start, end))

    def finish(self, data: bytes) -> bytes:
        if not (self._held or data):
            return b""
        start = len(self._context)
        data = b"".join((self._context, self._held, data))
        self._context, self._held = b"", bytearray()
        return _mask(data, self._finder().find(data)[0], start, len(data))


def _first_undecided(data: bytes, end: int) -> int:
    """The start of the lines before `end` that an END marker would show to be a key; `end` if there are none."""
    spans = key_blocks.before(data, 0, end)
    return data.rfind(b"\n", 0, spans[-1][0]) + 1 if spans else end


def _context(data: bytes, blocks: list[Block], cut: int) -> bytes:
    for block in blocks:
        if block.start <= cut <= block.stop:
            since = max((last for _, last in block.body if last <= cut), default=block.start)
            return key_blocks.BEGIN + data[since:cut]
    return b"" if data.endswith(b"\n", 0, cut) else data[max(0, cut - _CONTEXT_BYTES) : cut]


def _secret_start(data: bytes, literals: list[bytes], whole_line: bool = False) -> int:
    """Where `data` ends in the start of a secret; its length if it doesn't."""
    earliest = len(data)
    for literal in literals:
        sign = literal[: literal.index(b"\n") + 1 if whole_line else _TELLING_BYTES]
        at = data.find(sign, max(0, len(data) - len(literal) + 1))
        while at >= 0 and not literal.startswith(data[at:]):
            at = data.find(sign, at + 1)
        if at >= 0:
            earliest = min(earliest, at)
    return earliest


def _token_start(data: bytes, line: int) -> int:
    starts = "|".join(rf"(?:{form.label})({form.start}[\w.+/=-]*)$" for form in FORMATS)
    found = _compile(starts).search(data, line)
    return int(found.start(found.lastindex)) if found else len(data)


def _spellings(secret: str) -> Iterator[str]:
    """As it is, as JSON, a log, a URL or a shell would quote it, and each of its lines, which a page may show alone."""
    lines = secret.replace("\r\n", "\n").strip("\n").split("\n")
    forms = [
        secret.strip("\r\n"),
        "\n".join(lines),
        "\r\n".join(lines),
        json.dumps(secret)[1:-1],
        json.dumps(secret, ensure_ascii=False)[1:-1],
        repr(secret)[1:-1],
        repr(f'"{secret}')[2:-1],  # beside a double quote, single ones are escaped
        quote(_encode(secret), safe=""),
        secret.replace("'", "'\\''").strip("\r\n"),
        secret.replace("'", "'\"'\"'").strip("\r\n"),
        *(line.strip() for line in lines if not line.startswith("-----")),
    ]
    return (form for form in forms if len(form) >= MIN_SECRET_CHARS)


def _occurrences(data: bytes, literal: bytes) -> Iterator[_Hit]:
    at = data.find(literal)
    while at >= 0:
        yield at, at + len(literal), "secret"
        at = data.find(literal, at + len(literal))


def _merged(data: bytes, hits: list[_Hit]) -> list[_Hit]:
    """Overlapping hits become one. A hit inside a mask is dropped, so that redacting twice changes nothing."""
    masks = [found.span() for found in re.finditer(_MASK.encode(), data)]
    merged: list[_Hit] = []
    for start, end, kind in sorted(hits):
        if (after := bisect_right(masks, (start, len(data)))) and end <= masks[after - 1][1]:
            continue
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]), merged[-1][2])
        else:
            merged.append((start, end, kind))
    return merged


def _mask(data: bytes, hits: list[_Hit], start: int, end: int) -> bytes:
    pieces = []
    for first, last, kind in hits:
        if last > start and first < end:
            mask = f"[longline-masked:{kind}]".encode()
            pieces += [data[start:first], b"\n".join([mask] * (data.count(b"\n", first, last) + 1))]
            start = last
    return b"".join([*pieces, data[start:end]])


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _options() -> Any:
    import re2

    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.max_mem = 64 << 20  # a ceiling, which leaves room for the secrets of thousands of hosts
    return options


@cache
def _compile(pattern: str) -> Any:
    import re2

    return re2.compile(pattern.encode(), _options())
