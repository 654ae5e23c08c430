r"""Remote paths are bytes. This is how they are written for a reader and read back from one.

A name that can't be shown as it is appears in bash's `$'caf\xe9'` form, which the file tools accept as a part of a
path. A bare `\xe9` would be ambiguous: systemd, for one, puts those four characters in names.
"""

import codecs
import posixpath
import re
import secrets

from longline.core.errors import InvalidArgument
from longline.core.text import printable

_QUOTED = re.compile(rb"\$'((?:[^\\']|\\[\\'nrt]|\\x[0-9a-fA-F]{2})+)'")
_DRAFT = re.compile(rb"\.longline-(bulk-)?[0-9a-f]{16}\.tmp")
_MAX_PATH_BYTES = 4095  # Linux's PATH_MAX, less the closing NUL


def show(path: bytes) -> str:
    return "/".join(map(_show_name, path.split(b"/")))


def parse(text: str, cwd: str | None = None) -> bytes:
    """The result is absolute, starts with `~user`, or starts with `.`, which stands for the login directory."""
    path = b"/".join(map(_parse_name, encode(text, "path").split(b"/")))
    if not path or b"\0" in path or len(path) > _MAX_PATH_BYTES:
        raise InvalidArgument(f"A path must have 1 to {_MAX_PATH_BYTES} bytes and no NUL character.")
    if text == "~" or text.startswith("~/"):
        return b"." + path[1:]
    if text.startswith(("/", "~")):
        return path
    return posixpath.join(parse(cwd) if cwd else b".", path)


def draft_name(*, bulk: bool = False) -> bytes:
    """A `bulk` draft, of a directory's small file or link, has no note: the next transfer finds it by its name."""
    return b".longline-%s%s.tmp" % (b"bulk-" * bulk, secrets.token_hex(8).encode())


def is_draft(path: bytes, *, bulk: bool = False) -> bool:
    found = _DRAFT.fullmatch(path.rpartition(b"/")[2])
    return bool(found and (found[1] or not bulk))


def encode(text: str, argument: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise InvalidArgument(f"The {argument} holds half a surrogate pair at character {error.start}.") from error


def _show_name(name: bytes) -> str:
    text = name.decode("utf-8", "surrogateescape")
    if printable(text) == text == text.strip() and "\t" not in text and not text.startswith("$'"):
        return text
    return "$'" + "".join(map(_escape, text)) + "'"


def _escape(character: str) -> str:
    if character in "\\'":
        return "\\" + character
    if character != "\t" and printable(character) == character:
        return character
    return repr(character.encode("utf-8", "surrogateescape"))[2:-1]


def _parse_name(name: bytes) -> bytes:
    quoted = _QUOTED.fullmatch(name)
    return codecs.decode(quoted[1], "unicode_escape").encode("latin-1") if quoted else name
