"""Other products' ways to write a value, turned into ours. The key table then reads the result like any setting."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from longline.config import values
from longline.config.keys import HOST_KEYS, read_keys
from longline.config.setting import Setting

Convert = Callable[[Setting], Setting]

_REGEX_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]|\{\d+,\d*\}|.", re.DOTALL)
_JAVASCRIPT_ONLY = re.compile(r"\\k<(\w+)>|\\.|\[\^\]|\(\?<(?=\w)")


class Spelling(NamedTuple):
    key: str
    """The row of HOST_KEYS that it stands for."""
    convert: Convert = lambda setting: setting


def read_spelled(entries: Mapping[str, Setting], table: Mapping[str, Spelling]) -> dict[str, Any]:
    """Typed values by field, for the entries that `table` names. As in those products, a blank is not set."""
    ours: dict[str, Setting] = {}
    for name, setting in entries.items():
        if name in table and setting.value not in (None, "", []):
            key, convert = table[name]
            converted = convert(setting)
            if key in ours and ours[key].value != converted.value:
                raise setting.error(f"sets the same thing as {ours[key].key or ours[key].place}", "Keep one of them.")
            ours[key] = converted
    return read_keys(ours, HOST_KEYS)


def milliseconds(setting: Setting) -> Setting:
    return replace(setting, value=f"{values.whole_number(1, values.YEAR_S * 1000)(setting) / 1000:.3f}")


def listed(separator: str, *always: str) -> Convert:
    return lambda setting: _list(setting, lambda text: [*text.split(separator)], always)


def patterns(separator: str, *, ignore_case: bool = False) -> Convert:
    """JavaScript regexes. A separator inside (), [] or {1,3} is part of its pattern: cut there, no rule would work."""

    def convert(setting: Setting) -> Setting:
        items = _list(setting, lambda text: [*_split_patterns(text, separator)]).items()
        flags = "(?i)" if ignore_case else ""
        spelled = [replace(item, value=flags + _JAVASCRIPT_ONLY.sub(_as_python, item.text())) for item in items]
        return replace(setting, value=spelled)

    return convert


def _list(setting: Setting, split: Callable[[str], list[str]], always: tuple[str, ...] = ()) -> Setting:
    if not isinstance(setting.value, str):
        setting.items()
        return setting
    items = [item.strip() for item in split(setting.value) if item.strip()]
    if not items:
        raise setting.error("has separators and no items", "List some, or remove it.")
    return replace(setting, value=[replace(setting, value=item) for item in (*items, *always)])


def _split_patterns(text: str, separator: str) -> Iterator[str]:
    depth = start = 0
    for token in _REGEX_TOKEN.finditer(text):
        depth += (token[0] == "(") - (token[0] == ")")
        if token[0] == separator and not depth:
            yield text[start : token.start()]
            start = token.end()
    yield text[start:]


def _as_python(found: re.Match[str]) -> str:
    return f"(?P={found[1]})" if found[1] else {"[^]": r"[\s\S]", "(?<": "(?P<"}.get(found[0], found[0])
