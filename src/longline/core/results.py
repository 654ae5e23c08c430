"""How a command ended."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Launched:
    """It has not: it goes on, detached, as this run."""

    run: str


@dataclass(frozen=True)
class Exit:
    code: int | None = None
    signal: str | None = None
    lingers: bool = False
    """A child that was left in the background still holds the output open."""
    stop: Callable[[], Awaitable[str]] | None = None
    """Ends such a child, and says how that went."""

    @property
    def known(self) -> bool:
        """A device comes back to its prompt without saying how the command went."""
        return self.code is not None or self.signal is not None
