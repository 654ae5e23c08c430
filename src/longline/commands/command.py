"""What to run, and where its output goes."""

import posixpath
from dataclasses import dataclass, field
from typing import Protocol

MAX_CAPTURE_BYTES = 8 << 20

NOT_STARTED = "It had not started."
STOPPED = "It was stopped, with its child processes."
UNCONFIRMED = "Its stop could not be confirmed: it may still be running on the host."


@dataclass(frozen=True)
class Command:
    text: str
    cwd: str | None = None
    stdin: bytes | None = b""
    """None leaves it open, to be written to."""
    pty: bool = False
    sudo: bool = False
    templated: bool = False
    """Whether it goes through the host's `command_template`."""
    elevates: bool = False
    """Whether the text raises its own rights, so that stopping it may take sudo."""
    changes: bool = True
    """Whether it might change what a new shell starts with."""
    needs_stop: bool = True
    """False for a script of Longline's own that is best left to end by itself."""
    interactive: bool = False
    """Whether a stop begins with a hang-up. An interactive shell ignores TERM, and would go on with its line."""


class Sink(Protocol):
    def feed(self, data: bytes, stderr: bool) -> None: ...

    def note(self, text: str) -> None: ...


@dataclass
class Buffer:
    """A sink for short output."""

    stdout: bytearray = field(default_factory=bytearray)
    stderr: bytearray = field(default_factory=bytearray)
    notes: list[str] = field(default_factory=list)
    overflowed: bool = False

    def feed(self, data: bytes, stderr: bool) -> None:
        self.overflowed |= len(self.stdout) + len(self.stderr) + len(data) > MAX_CAPTURE_BYTES
        if not self.overflowed:
            (self.stderr if stderr else self.stdout).extend(data)

    def note(self, text: str) -> None:
        self.notes.append(text)


def directory(base: str | None, cwd: str | None) -> str | None:
    """A call's directory, which is relative to its host's."""
    if base and cwd and not cwd.startswith("~") and cwd[1:2] != ":":  # C:\ is absolute too
        return posixpath.join(base, cwd)
    return cwd or base
