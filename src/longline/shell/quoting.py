"""Making text into exactly one word, or one line, of shell."""

import shlex

quote = shlex.quote

_ARMOUR = str.maketrans({char: f"\\0{ord(char):03o}" for char in "\\'!\n"})


def quote_path(path: str) -> str:
    """A path as one word: a leading `~` or `~name` still expands, and it can't be taken for an option."""
    head, slash, rest = path.partition("/")
    if head == "~" or (head.startswith("~") and quote(head[1:]) == head[1:] and head[1].isalpha()):
        return head + slash + (quote(rest) if rest else "")
    return quote(path if path.startswith("/") else f"./{path}")


def one_line(script: str) -> str:
    """The same POSIX script, without a line break in its text."""
    return f"eval \"$(printf %b '{script.translate(_ARMOUR)}')\"" if "\n" in script else script


def through_sh(script: str) -> str:
    """A line that fish and tcsh also understand, and that hands `script` to `sh`.

    Their single quotes are not POSIX's, so the characters that they disagree on travel as octal escapes.
    """
    return f"exec sh -c 'eval \"shift;$(printf %b \"$1\")\"' sh '{script.translate(_ARMOUR)}'"
