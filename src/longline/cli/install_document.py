"""A client's file as text: what it holds, and the same text with the fewest changes that make it hold more."""

import json
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from longline.cli import install_json
from longline.config.text_file import file_error

_BOM = "\ufeff"
_BY_HAND = "Nothing was changed. Correct the file, or add the entry that --print shows."


class Document:
    def __init__(self, path: Path, data: bytes, syntax: str) -> None:
        self._path, self._syntax = path, syntax
        try:
            text = data.decode()
            self._bom, self._text = _BOM * text.startswith(_BOM), text.removeprefix(_BOM)
            self._values = self._parse(self._text)
        except UnicodeError:
            raise file_error(path, "is not UTF-8 text", _BY_HAND) from None
        except (ValueError, RecursionError) as error:
            raise file_error(path, f"is not valid {syntax.upper()}: {error}", _BY_HAND) from None
        if not isinstance(self._values, dict):
            raise file_error(path, "does not hold an object", _BY_HAND)

    def section(self, key: str) -> dict[str, Any]:
        found = self._values.get(key)
        if not isinstance(found, dict | None):
            raise file_error(self._path, f"has a {key} that does not map names to servers", _BY_HAND)
        return found or {}

    def with_entry(self, key: str, name: str, entry: dict[str, Any]) -> bytes:
        wanted = self._values | {key: self.section(key) | {name: entry}}
        text, put = self._text, _put_toml if self._syntax == "toml" else install_json.put
        try:
            for path, value in _differences(self._values, wanted, []):
                text = put(text, path, value)
            if _comparable(self._parse(text)) == _comparable(wanted):
                return (self._bom + text).encode()
        except ValueError:
            pass
        raise file_error(self._path, "is laid out in a way that Longline can't add to safely", _BY_HAND)

    def _parse(self, text: str) -> Any:
        if self._syntax == "toml":
            return tomllib.loads(text)
        return install_json.parse(text, comments=self._syntax == "jsonc")


def _comparable(values: Any) -> str:
    return json.dumps(values, sort_keys=True, default=repr)  # TOML has nan, which equals nothing


def _differences(old: Any, new: Any, path: list[Any]) -> Iterator[tuple[list[Any], Any]]:
    """As deep as can be, so that comments inside an entry stay."""
    if old is new or old == new:
        return
    if isinstance(old, list) and isinstance(new, list) and len(old) <= len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    elif not (isinstance(old, dict) and isinstance(new, dict)):
        yield path, new
        return
    for key, value in new.items():
        yield from _differences(old.get(key), value, [*path, key])


def _put_toml(text: str, path: list[Any], value: Any) -> str:
    import tomlkit

    if 0 < text.count("\r\n") == text.count("\n"):
        return _put_toml(text.replace("\r\n", "\n"), path, value).replace("\n", "\r\n")
    if len(path) <= 2:  # a whole entry goes last, where it parts no comment from its table and captures no key
        gap = "\n" * bool(text) + "\n" * bool(text and not text.endswith("\n"))
        longer = text + gap + tomlkit.dumps({path[0]: {path[1]: value} if path[1:] else value})
        with suppress(ValueError):  # an inline table can't be added to from outside
            tomllib.loads(longer)
            return longer
    document = tomlkit.parse(text)
    parent: Any = document
    for step in path[:-1]:
        parent = parent[step]
    if isinstance(parent, list) and path[-1] == len(parent):
        parent.append(value)
    else:
        parent[path[-1]] = value
    return document.as_string()
