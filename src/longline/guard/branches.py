"""Whether a script minds that a command may have failed."""

from longline.shell.syntax import Node, Series, Simple

_REMARKS = frozenset({"echo", "printf", "true", ":"})


def acts_on_outcome(series: Series, following: Node | None) -> bool:
    """Of a command in `series`. `cd x || exit` does, but `cd x || echo failed` goes on in the same way regardless."""
    if series.kind == "maybe":
        return True
    if not (isinstance(following, Series) and following.kind == "maybe"):
        return False
    return not (len(series.commands) == 2 and all(map(_only_remarks, following.commands)))


def _only_remarks(node: Node) -> bool:
    return isinstance(node, Simple) and any(word.text in _REMARKS for word in node.words[:1])
