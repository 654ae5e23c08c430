"""Turning bytes, sizes and times into text that is safe to show."""

import codecs
import re

_UNPRINTABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u061c\u200b-\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def decode(data: bytes) -> str:
    """Bytes that are not UTF-8 show as `\\xff`: a lone surrogate in a reply would end the MCP server."""
    return data.decode("utf-8", "backslashreplace")


def whole_characters(data: bytes) -> bytes:
    """Without the character that a cut has left unfinished at its end."""
    return data[: codecs.utf_8_decode(data, "replace", False)[1]]


def printable(text: str, keep: str = "") -> str:
    """Escape what could drive a terminal, forge a log line or reorder what a person reads, except `keep`."""
    return _UNPRINTABLE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def size(count: float) -> str:
    for unit in ("B", "KB", "MB", "GB"):
        if count < 1000:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} TB"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
