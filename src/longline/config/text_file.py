"""Reading a file of settings."""

from contextlib import suppress
from pathlib import Path

from longline.core.errors import ConfigError
from longline.core.text import printable

MAX_BYTES = 8_000_000

Inputs = dict[Path, bytes | None]
"""What each file held when it was read; None for one that would have been read if it existed."""


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise file_error(path, f"cannot be read: {error.strerror}", "Check the path and its permissions.") from error
    if len(data) > MAX_BYTES:
        raise file_error(path, f"is larger than {MAX_BYTES} bytes", "Check that this is the file of settings.")
    return data


def decoded(data: bytes, path: Path, errors: str = "strict") -> str:
    with suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return data.decode("utf-8-sig", errors)
    raise file_error(path, "is not UTF-8 text", "Save the file as UTF-8.")


def file_error(place: object, problem: str, fix: str) -> ConfigError:
    return ConfigError(printable(f"{place}: {problem}."), fix)
