"""Where configuration is to come from. The command line builds this, so it imports nothing heavy."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Sources:
    config_file: Path | str | None = None
