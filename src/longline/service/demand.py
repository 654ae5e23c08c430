"""Who asks, and for what."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Caller:
    """What one `owner` opens, no other can see or use."""

    tool: str
    client: str = ""
    owner: str = "local"


@dataclass(frozen=True)
class Demand:
    """All that policy needs to know of an action, before anything is sent."""

    summary: str
    commands: tuple[str, ...] = ()
    cwd: str | None = None
    stdin: str | None = None
    sudo: bool = False
    inspecting: bool = False
    """Only what is known to be read-only may run, whatever the mode."""
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    content: str | None = None

    @property
    def title(self) -> str:
        return f"With sudo:\n{self.summary}" if self.sudo else self.summary
