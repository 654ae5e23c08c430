"""The MCP clients that `longline install` knows: where each keeps its servers, and how it spells one."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple


class Client(NamedTuple):
    title: str
    file: Callable[[], Path]
    """The user's own, which holds for every project."""
    syntax: Literal["json", "jsonc", "toml"]
    section: str = "mcpServers"
    kind: str = ""
    """The entry's `type`, if it needs one."""
    passing: Literal["inherited", "reference", "listed", "value"] = "reference"
    """How a variable of the user's reaches the server: by itself, by `reference`, in `env_vars`, or only as a copy."""
    reference: str = "${env:NAME}"
    env_key: str = "env"
    one_array: bool = False
    """Whether `command` holds the arguments too."""


def _folder(variable: str, usual: str) -> Path:
    return Path(os.environ.get(variable) or usual).expanduser().absolute()


def _desktop_settings() -> Path:
    if sys.platform == "win32":
        return _folder("APPDATA", "~/AppData/Roaming")
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support"
    return _folder("XDG_CONFIG_HOME", "~/.config")


def _opencode_file() -> Path:
    commented = _folder("XDG_CONFIG_HOME", "~/.config") / "opencode/opencode.jsonc"
    return commented if commented.exists() else commented.with_suffix(".json")


CLIENTS = {
    "claude-code": Client(
        "Claude Code",
        lambda: _folder("CLAUDE_CONFIG_DIR", "~") / ".claude.json",
        "json",
        kind="stdio",
        passing="inherited",
    ),
    "claude-desktop": Client(
        "Claude Desktop", lambda: _desktop_settings() / "Claude/claude_desktop_config.json", "json", passing="value"
    ),
    "cursor": Client("Cursor", lambda: Path.home() / ".cursor/mcp.json", "jsonc"),
    "vscode": Client("VS Code", lambda: _desktop_settings() / "Code/User/mcp.json", "jsonc", "servers", "stdio"),
    "codex": Client(
        "Codex", lambda: _folder("CODEX_HOME", "~/.codex") / "config.toml", "toml", "mcp_servers", passing="listed"
    ),
    "gemini": Client(
        "Gemini CLI", lambda: _folder("GEMINI_CLI_HOME", "~") / ".gemini/settings.json", "jsonc", reference="${NAME}"
    ),
    "opencode": Client(
        "opencode", _opencode_file, "jsonc", "mcp", "local", "inherited", env_key="environment", one_array=True
    ),
}
