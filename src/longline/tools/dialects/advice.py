"""The service's advice, for a reader who has other tools than Longline's own."""

import re
from collections.abc import Iterable

_TOOL = re.compile(
    r"\bssh_(hosts|inspect|exec|output|session|terminal|close|status|list_dir|(read|write|edit)_file|undo|(up|down)load"
    r"|copy|tunnel)\b"
)
_ARGUMENT = re.compile(r"sudo: true|Leave (pty|cwd|stdin) out")
_SENTENCE_END = re.compile(r"(?<=[.?]) (?=[A-Z`]|ssh_)")


class Advice:
    def __init__(self, *, same: Iterable[str] = (), **renamed: str) -> None:
        """The dialect's names for Longline's tools."""
        self._names = {"ssh_undo": "the user's `longline undo`"} | {name: name for name in same} | renamed

    def __call__(self, text: str) -> str:
        """Tools are renamed, and a sentence that the reader could not follow is left out."""
        sentences = filter(self._can_be_followed, _SENTENCE_END.split(text.replace(" or ssh_inspect", "")))
        return " ".join(_TOOL.sub(lambda found: self._names[found[0]], sentence) for sentence in sentences)

    def notes(self, notes: Iterable[str]) -> list[str]:
        return [advised for note in notes if (advised := self(note))]

    def _can_be_followed(self, sentence: str) -> bool:
        return not _ARGUMENT.search(sentence) and all(found[0] in self._names for found in _TOOL.finditer(sentence))
