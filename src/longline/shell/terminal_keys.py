"""Key names, and what xterm sends for them."""

import re

from longline.core.errors import InvalidArgument

_CURSOR = {"up": "A", "down": "B", "right": "C", "left": "D", "home": "H", "end": "F"}
_NUMBERED = {"insert": 2, "delete": 3, "pageup": 5, "pagedown": 6}
_NUMBERED |= {f"f{key}": code for key, code in enumerate((15, 17, 18, 19, 20, 21, 23, 24), 5)}
_KEYS = (
    {"enter": "\r", "tab": "\t", "esc": "\x1b", "space": " ", "backspace": "\x7f", "shift-tab": "\x1b[Z"}
    | {name: f"\x1b[{final}" for name, final in _CURSOR.items()}
    | {name: f"\x1b[{code}~" for name, code in _NUMBERED.items()}
    | {f"f{key}": f"\x1bO{final}" for key, final in enumerate("PQRS", 1)}
    | {f"ctrl-{chr(code + 64).lower()}": chr(code) for code in range(32)}
)
_SPELLINGS = {"return": "enter", "escape": "esc", "del": "delete", "pgup": "pageup", "pgdn": "pagedown"}


def keystrokes(text: str, keys: str) -> str:
    """`text`, whose line ends are Enter, and then the keys that are named."""
    names = [name for word in keys.split() for name in ([word] if len(word) == 1 else word.split(",")) if name]
    return re.sub("\r?\n", "\r", text) + "".join(map(_key, names))


def in_application_mode(strokes: str) -> str:
    return re.sub(r"\x1b\[([A-DHF])", "\x1bO\\1", strokes)


def _key(name: str) -> str:
    if len(name) == 1:
        return name
    if name.lower().startswith(("alt-", "alt+")) and len(name) < 16:
        return "\x1b" + _key(name[4:])
    plain = re.sub(r"^(?:c-|\^|control-)", "ctrl-", name.lower().replace("+", "-")).replace("page-", "page")
    if key := _KEYS.get(_SPELLINGS.get(plain, plain)):
        return key
    raise InvalidArgument(
        f"There is no key {name[:40]!r}. Nothing was typed.",
        "Keys are single characters, enter, tab, shift-tab, esc, space, backspace, delete, insert, up, down, left, "
        "right, home, end, pageup, pagedown, f1 to f12, ctrl-X and alt-X. Put words in text.",
    )
