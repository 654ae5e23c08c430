"""How a command ended."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Exit:
    code: int | None = None
    signal: str | None = None
    lingers: bool = False
    """A child that was left in the background still holds the output open."""
