"""Where Longline keeps its configuration and its state."""

import os
from pathlib import Path

import platformdirs

from longline.core.errors import ConfigError
from longline.core.text import printable

DEFAULT_FILE = "servers.yaml"


def config_folder() -> Path:
    return _home() or platformdirs.user_config_path("longline", appauthor=False)


def make_state_folder() -> Path:
    """The state folder, created if need be and closed to other users."""
    home = _home()
    # A folder of our own inside LONGLINE_HOME, whose mode is its owner's business if it already exists.
    folder = home / "state" if home else platformdirs.user_state_path("longline", appauthor=False)
    try:
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
        if folder.stat().st_mode & 0o077:
            folder.chmod(0o700)
    except OSError as error:
        raise ConfigError(
            printable(f"Cannot use the state folder {folder}: {error.strerror}."),
            "Set LONGLINE_HOME to a folder that you own.",
        ) from error
    return folder


def _home() -> Path | None:
    home = os.environ.get("LONGLINE_HOME")
    return Path(os.path.expanduser(home)).absolute() if home else None
