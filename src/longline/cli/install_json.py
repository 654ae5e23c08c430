"""Changing values in JSON, or JSON with comments, while every other character stays where it is."""

import json
import re
from typing import Any, NamedTuple

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_COMMENT = re.compile(rf"({_STRING})|//[^\r\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(rf"({_STRING}|[\[{{]\s*,)|,(?=\s*[\]}}])")
_BETWEEN = re.compile(r"[\s,:]*")


class _Item(NamedTuple):
    begin: int
    """Of its key, if it has one."""
    start: int
    end: int


def parse(text: str, *, comments: bool) -> Any:
    bare = _bare(text) if comments else text
    return json.loads(bare, parse_constant=_no_constant) if bare.strip() else {}


def put(text: str, path: list[Any], value: Any) -> str:
    """Set a member, or an array's element. All of `path` but its last step exists; an index past the end appends."""
    newline = "\r\n" if "\r\n" in text else "\n"
    if not (bare := _bare(text)).strip():
        return put(f"{text.rstrip()}{newline}{{}}{newline}".lstrip(), path, value)
    start = len(bare) - len(bare.lstrip())
    unit = indented[1] if (indented := re.search(r'\n([ \t]+)"', bare)) else "  "
    for step in path[:-1]:
        start = _items(bare, start)[0][step].start
    items, close = _items(bare, start)

    def spelled(margin: str) -> str:
        return json.dumps(value, indent=unit, ensure_ascii=False).replace("\n", newline + margin)

    if item := items.get(path[-1]):
        return text[: item.start] + spelled(_margin(text, item.begin)) + text[item.end :]
    label = f"{json.dumps(path[-1], ensure_ascii=False)}: " if bare[start] == "{" else ""
    last = max(items.values(), default=None)
    at = len(text[:close].rstrip())  # after any comment, which belongs to what it follows
    trailing = "," if last and "," in _blank(_COMMENT, text[last.end : close]) else ""
    if last and "\n" not in text[start:close]:
        added = f" {label}{json.dumps(value, ensure_ascii=False)}{trailing}"
    else:
        outer = _margin(text, start)
        margin = _margin(text, last.begin) if last and "\n" in text[start : last.begin] else outer + unit
        added = f"{newline}{margin}{label}{spelled(margin)}{trailing}" + (newline + outer) * (
            "\n" not in text[at:close]
        )
    before = text[: last.end] + "," + text[last.end : at] if last and not trailing else text[:at]
    return before + added + text[at:]


def _bare(text: str) -> str:
    """Plain JSON, with every value at the same place."""
    return _blank(_LAST_COMMA, _blank(_COMMENT, text))


def _blank(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)


def _items(bare: str, start: int) -> tuple[dict[Any, _Item], int]:
    """Of the object or array at `start`, and where it closes. Of a repeated key the last counts, as in JavaScript."""
    decoder = json.JSONDecoder()
    items: dict[Any, _Item] = {}
    at = start + 1
    while bare[begin := _skip(bare, at)] not in "]}":
        key, at = decoder.raw_decode(bare, begin) if bare[start] == "{" else (len(items), begin)
        value = _skip(bare, at)
        at = decoder.raw_decode(bare, value)[1]
        items[key] = _Item(begin, value, at)
    return items, begin


def _skip(bare: str, at: int) -> int:
    return found.end() if (found := _BETWEEN.match(bare, at)) else at


def _margin(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _no_constant(word: str) -> None:
    raise ValueError(f"{word} is not a JSON value")
