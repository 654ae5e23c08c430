"""Where configuration is to come from. The command line builds this, so it imports nothing heavy."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

DIALECTS = {"ssh-mcp-server": "ssh_mcp_server", "mcp-ssh-multi": "mcp_ssh_multi", "akms": "akms"}
"""What `--tools` takes, and the module of each in tools/dialects."""


@dataclass(frozen=True)
class Sources:
    config_file: Path | str | None = None
    flags: Mapping[str, tuple[str, ...]] = field(default_factory=dict, repr=False)
    """The other options as they were typed, by long name, with a value for each time that one was given."""
    words: tuple[str, ...] = field(default=(), repr=False)
    """HOST PORT USER PASSWORD, as far as they were given."""
    dialect: str | None = None
    """The product whose tools are offered. Under mcp-ssh-multi, its files in the working directory are read."""
    http: bool = False
    """Whether it is for serving HTTP, which needs a credential."""
