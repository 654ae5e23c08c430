"""What to run, and where its output goes."""

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Command:
    text: str
    cwd: str | None = None
    stdin: bytes = b""
    pty: bool = False
    changes: bool = True
    """Whether it might change what a new shell starts with."""


class Sink(Protocol):
    def feed(self, data: bytes, stderr: bool) -> None: ...

    def note(self, text: str) -> None: ...
