"""Making directories, and comparing them."""

import os
from pathlib import Path

LONG_AGO = 1_600_000_000


def plant(root, entries):
    """Text or bytes make a file, a Path makes a link, and None a directory. All files get one time."""
    for name, content in entries.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.mkdir()
        elif isinstance(content, Path):
            path.unlink(missing_ok=True)
            path.symlink_to(content)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
            os.utime(path, (LONG_AGO, LONG_AGO))


def picture(root):
    def details(path):
        if path.is_symlink():
            return os.readlink(path)
        return oct(path.stat().st_mode), int(path.stat().st_mtime), path.is_file() and hash(path.read_bytes())

    return {str(path.relative_to(root)): details(path) for path in root.rglob("*")}


def drafts(folder):
    return list(folder.rglob(".longline-*"))
