"""What a transfer came to. It stands apart so that listing the tools need not load the code that copies."""

from dataclasses import dataclass

from longline.core.text import duration, size
from longline.service.files import Written


@dataclass(frozen=True)
class Copied:
    """One file."""

    verb: str
    source: str
    target: str
    size: int
    how: str
    """created, replaced or unchanged"""
    seconds: float
    dry_run: bool = False
    grew: bool = False
    written: Written | None = None

    @property
    def text(self) -> str:
        if self.how == "unchanged":
            return f"Nothing to copy: {self.target} is unchanged from {self.source} ({size(self.size)})"
        if self.dry_run:
            verb = "replace" if self.how == "replaced" else "create"
            return f"Dry run, nothing changed. {self.source} ({size(self.size)}) would {verb} {self.target}"
        facts = f"{size(self.size)} in {duration(self.seconds)}" + ", replacing the file there" * (
            self.how == "replaced"
        )
        return f"{self.verb} {self.source} to {self.target} ({facts})"


@dataclass(frozen=True)
class Synced:
    verb: str
    source: str
    target: str
    counts: str
    details: tuple[str, ...]
    seconds: float
    dry_run: bool

    @property
    def text(self) -> str:
        where = f"{self.source} to {self.target}: {self.counts}"
        heading = f"Dry run, nothing changed. {where}" if self.dry_run else f"{self.verb} {where}"
        return "\n".join([heading + ("" if self.dry_run else f" ({duration(self.seconds)})"), *self.details])
