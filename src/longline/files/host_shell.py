"""What SFTP can neither see nor do safely, asked of the host's POSIX shell."""

import asyncio
import re
from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar

from longline.commands.runner import Captured, Runner
from longline.core.errors import ConnectionFailed, FileFailed, OutcomeUnknown, Unsupported
from longline.core.tasks import Tasks
from longline.core.text import decode, printable
from longline.files import failures
from longline.files.paths import show
from longline.shell.quoting import quote

T = TypeVar("T")

_INSPECT = """\
LC_ALL=C ls -ldnq -- "$target" "${target%/*}/." || exit
getfattr -- "$target" 2>/dev/null
[ -w "$target" ] && echo writable
"""

# GNU cp. Labels are asked for only where there are some, since asking fails on a kernel without SELinux.
_COPY_ATTRIBUTES = """\
cp --attributes-only --preserve=mode,xattr$labels -- "$target" "$draft" || exit
LC_ALL=C ls -ldnq -- "$target" "$draft"
"""

# The draft is complete on the host and the script ignores the signals of a lost link, so it ends either way.
# `1<>` overwrites without truncating: putting the old content back then needs no room on a full disk.
_OVERWRITE = """\
trap '' HUP INT PIPE TERM XFSZ
umask 077
put() {
  size=$(wc -c <"$1") && cat -- "$1" 1<>"$target" && dd if=/dev/null of="$target" bs=1 seek=$(($size)) 2>/dev/null
}
old=$draft.old/content
if ! mkdir -- "$draft.old"; then rm -f -- "$draft"; exit 1
elif ! { cat -- "$target" >"$old" && true 1<>"$target"; }; then code=1
elif put "$draft"; then code=0; [ -z "$mode" ] || chmod "$mode" "$target" || code=4
elif put "$old"; then code=1
else rm -f -- "$draft"; exit 3
fi
rm -f -- "$draft" "$old"
rmdir -- "$draft.old"
exit $code
"""

_APPEND = """\
trap '' HUP INT PIPE TERM XFSZ
exec <"$draft"
if ! size=$(wc -c <"$target"); then code=1
elif cat >>"$target"; then code=0; [ -z "$mode" ] || chmod "$mode" "$target" || code=4
else code=1; dd if=/dev/null of="$target" bs=1 seek=$(($size)) 2>/dev/null
fi
rm -f -- "$draft"
exit $code
"""

_FINISH_S = 2.0
_LS_LINE = re.compile(rb"^([-d][-a-zA-Z]{9})([^ ]?) +(\d+) ", re.MULTILINE)


@dataclass(frozen=True)
class Ties:
    """What binds a file to its inode, and so would be lost or gained by renaming another over it."""

    links: int = 1
    marked: bool = False
    """It has an ACL, a label or extended attributes, or its directory may hand one to a new file."""
    labelled: bool = False
    writable: bool = True


class HostShell:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._tasks = Tasks()
        self._pouring: set[asyncio.Future[Captured]] = set()

    def detach(self, work: Coroutine[Any, Any, T]) -> "asyncio.Future[T]":
        """Starts work that its caller may never await. It is left to end by itself, which is cheaper than a kill."""
        shielded = asyncio.shield(self._tasks.start(work))
        shielded.add_done_callback(lambda done: done.cancelled() or done.exception())
        return shielded

    async def inspect(self, target: bytes) -> Ties | None:
        """None where there is no shell, or it does not see the files that SFTP sees."""
        try:
            result = await self._ask(_script(_INSPECT, target=target))
        except Unsupported:
            return None
        rows = {mode[:1]: (mark, int(links)) for mode, mark, links in _LS_LINE.findall(result.stdout)}
        if len(rows) != 2:
            return None
        mark, links = rows[b"-"]
        marked = bool(mark) or rows[b"d"][0] == b"+" or b"\nuser." in result.stdout
        return Ties(links, marked, labelled=mark == b".", writable=result.stdout.endswith(b"\nwritable\n"))

    async def copy_attributes(self, target: bytes, draft: bytes, ties: Ties) -> bool:
        labels = b",context" if ties.labelled else b""
        result = await self._ask(_script(_COPY_ATTRIBUTES, target=target, draft=draft, labels=labels))
        rows = _LS_LINE.findall(result.stdout)
        return result.code == 0 and len(rows) == 2 and rows[0][:2] == rows[1][:2]

    async def pour(self, draft: bytes, target: bytes, mode: int | None, *, append: bool) -> None:
        """Copies a draft into the target's own inode and removes it."""
        octal = b"" if mode is None else b"%05o" % mode
        script = _script(_APPEND if append else _OVERWRITE, target=target, draft=draft, mode=octal)
        pouring = self._tasks.start(self._runner.capture(script))
        self._pouring.add(pouring)
        pouring.add_done_callback(self._pouring.discard)
        await asyncio.wait([pouring])  # Unlike a plain await, this passes no cancellation on.
        if pouring.cancelled():
            raise failures.outcome_unknown(target)
        result = pouring.result()
        said = printable(decode(result.stderr[-500:]).strip())
        if result.code == 1:
            raise FileFailed(f"{show(target)} could not be written and is as it was: {said}")
        if result.code == 4:
            raise failures.mode_not_set(target)
        if result.code != 0:
            raise FileFailed(
                f"Writing {show(target)} in place was broken off, and it may be damaged: {said}",
                "Read it to check." + ("" if append else f" Its old content is in {show(draft)}.old/ on the host."),
            )

    async def close(self) -> None:
        if self._pouring:
            await asyncio.wait(self._pouring, timeout=_FINISH_S)
        await self._tasks.close()

    async def _ask(self, script: str) -> Captured:
        """For scripts that leave the target alone, so that their outcome does not matter."""
        try:
            return await self._runner.capture(script)
        except OutcomeUnknown as error:
            raise ConnectionFailed("The connection was lost; nothing was changed.", "Try again.") from error


def _script(body: str, **values: bytes) -> str:
    return "".join(f"{name}={_word(value)}\n" for name, value in values.items()) + body


def _word(value: bytes) -> str:
    """A script is text, so bytes outside ASCII are spelled in octal."""
    parts = re.split(rb"([\x80-\xff]+)", value)
    return "".join(
        "\"$(printf '" + "".join(f"\\{byte:o}" for byte in part) + "')\"" if index % 2 else quote(part.decode())
        for index, part in enumerate(parts)
    )
