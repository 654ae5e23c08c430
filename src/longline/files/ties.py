"""What binds a file to its inode, and so would be lost or gained by renaming another over it."""

import re
from dataclasses import dataclass

CLOSED_DIRECTORY = "no file can be made in its directory"
OTHER_OWNER = "the account could not give a new file its owner and group"
MOUNT_POINT = "the host refused a rename over it, as for a mount point"
ATTRIBUTES = "its ACL or extended attributes could not be copied"

_LS_LINE = re.compile(rb"^([-d][-a-zA-Z]{9})([^ ]?) +(\d+) ", re.MULTILINE)


@dataclass(frozen=True)
class Ties:
    links: int = 1
    marked: bool = False
    """It has an ACL, a label or extended attributes, or its directory may hand one to a new file."""
    labels: bytes = b""
    """What `cp --preserve` needs besides, if it has a security label."""
    writable: bool = True


def hard_links(count: int) -> str:
    return f"it has {count} hard links"


def read(output: bytes) -> Ties | None:
    """From what `scripts.INSPECT` printed."""
    rows = {mode[:1]: (mark, int(links)) for mode, mark, links in _LS_LINE.findall(output)}
    if len(rows) != 2:
        return None
    mark, links = rows[b"-"]
    marked = bool(mark) or rows[b"d"][0] == b"+" or b"\n# file: " in output
    return Ties(links, marked, b",context" if mark == b"." else b"", writable=b"\nwritable\n" in output)


def copied(output: bytes) -> bool:
    """From what `scripts.COPY_ATTRIBUTES` printed."""
    rows = _LS_LINE.findall(output)
    return len(rows) == 2 and rows[0][:2] == rows[1][:2]
