"""Replacing one of the user's own files: whole or not at all, and with a backup."""

import os
import shutil
import sys
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

from longline.config.folders import make_state_folder
from longline.config.text_file import file_error


def current(path: Path) -> bytes | None:
    if not os.path.exists(path):
        return None
    if not path.is_file():
        raise file_error(path, "is not a regular file", "Check the path.")
    try:
        return path.read_bytes()
    except OSError as error:
        raise file_error(path, f"cannot be read: {error.strerror}", "Check its permissions.") from error


def save(path: Path, old: bytes | None, new: bytes, *, private: bool = False) -> Path | None:
    """Gives the backup of `old`. A link is written through. The mode is 0600 if the file is new or `private`."""
    target, draft = Path(os.path.realpath(path)), ""
    if old is not None and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o200):
        raise file_error(path, "is read-only", "Nothing was changed. Make it writable, or edit it yourself.")
    try:
        target.parent.mkdir(0o700, parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(prefix=f".{target.name}.", dir=target.parent)
        _write(descriptor, new)
        backup = None
        if old is not None:
            backup = _back_up(path, old)
            owner = target.stat()
            if sys.platform != "win32" and (owner.st_uid, owner.st_gid) != os.stat(draft)[4:6]:
                os.chown(draft, owner.st_uid, owner.st_gid)
            if not private:
                shutil.copymode(target, draft)
        if current(target) != old:
            raise file_error(path, "was changed by another program meanwhile", "It is left as it is. Try again.")
        os.replace(draft, target)
        return backup
    except OSError as error:
        raise file_error(path, f"cannot be written: {error.strerror}", "Nothing was changed.") from error
    finally:
        with suppress(OSError):
            os.unlink(draft)


def _back_up(path: Path, data: bytes) -> Path:
    """Such files hold keys. In the state folder no copy gets committed, and no transfer can read it."""
    folder = make_state_folder() / "backups"
    folder.mkdir(0o700, exist_ok=True)
    for number in count(1):
        backup = folder / f"{path.parent.name.lstrip('.')}-{path.name.lstrip('.')}.{number}"
        with suppress(FileExistsError):
            _write(os.open(backup, os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), 0o600), data)
            break
    return backup


def _write(descriptor: int, data: bytes) -> None:
    with open(descriptor, "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(descriptor)
