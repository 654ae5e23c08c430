"""Showing a model's text to a person, so that all of it is seen and none of it passes for ours."""

import re
import shutil
import unicodedata
from collections.abc import Iterator

from rich.cells import chop_cells

from longline.core.text import printable

_PADDING = re.compile(" {40,}")
_BLANK_LINES = re.compile(r"\n(?:[ \t]*+\n){4,}")
_BLANK_LETTERS = "\u115f\u1160\u2800\u3164\uffa0"


def visible(text: str) -> str:
    """One line, in which every character that would show as nothing, or as a space that it isn't, is escaped."""
    text = printable(text)
    if text.isascii():
        return text
    return "".join(ascii(char)[1:-1] if _hides(char) else char for char in text)


def _hides(char: str) -> bool:
    return not char.isprintable() or char in _BLANK_LETTERS or unicodedata.category(char) in ("Mn", "Me")


def quoted(text: str, indent: int = 2) -> Iterator[str]:
    """Each line behind `|`, and where it is too long for the terminal, its rest behind `:`. Padding is counted."""
    width = max(shutil.get_terminal_size((120, 24)).columns - indent - 3, 20)
    text = _BLANK_LINES.sub(lambda found: f"\n[{found[0].count(chr(10)) - 1} blank lines]\n", text)
    for line in text.split("\n"):
        shown = _PADDING.sub(lambda found: f" [{len(found[0])} spaces] ", visible(line))
        for number, piece in enumerate(chop_cells(shown, width) or [""]):
            yield f"{' ' * indent}{':' if number else '|'} {piece}"
