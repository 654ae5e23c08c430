"""Telling from a host's process table whether a terminal's keys go to a program that is known not to be a shell."""

import posixpath
import re

# Each row: pid, parent, group, the foreground group of its terminal, and name.
PROCESS_TABLE = r"""
if [ -r /proc/self/stat ]; then
  cat /proc/[0-9]*/stat 2>/dev/null | sed -n 's/^\([0-9]*\) (\(.*\)) . \([0-9]* [0-9]*\) [^ ]* [^ ]* \([^ ]*\) .*/\1 \3 \4 \2/p'
else ps -A -o pid= -o ppid= -o pgid= -o tpgid= -o comm=; fi
"""  # noqa: E501

_TAKES_TEXT = re.compile(
    r"(?i)(?:n?vim?|vim\.\w+|view|editor|nano|pico|emacs|micro|joe|ed|cat|tee|i?python|pypy|node|irb|ruby|php|lua|R|"
    r"julia|ghci|bc|psql|mysql|mariadb|sqlite|redis-cli|mongosh)[\d.]*"
)


def takes_text(table: str, root: int) -> bool:
    """Whether the innermost foreground processes under `root` are all editors or REPLs."""
    rows = {row[0]: row for line in table.splitlines() if len(row := line.split(None, 4)) == 5}
    children: dict[str, list[str]] = {}
    for pid, parent, *_ in rows.values():
        children.setdefault(parent, []).append(pid)

    def innermost(pid: str) -> list[str]:
        below = [name for child in children.pop(pid, ()) for name in innermost(child)]
        return below or ([rows[pid][4]] if pid in rows and rows[pid][2] == rows[pid][3] else [])

    names = innermost(str(root))
    return bool(names) and all(_TAKES_TEXT.fullmatch(posixpath.basename(name)) for name in names)
