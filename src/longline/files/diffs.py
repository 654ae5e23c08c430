"""Showing a change to a text."""

import difflib
from itertools import islice


def unified(old: str, new: str) -> str:
    """The hunks of a unified diff, with no header."""
    lines = difflib.unified_diff(old.splitlines(keepends=True), new.splitlines(keepends=True))
    marked = (line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
    return "".join(islice(marked, 2, None)).removesuffix("\n")
