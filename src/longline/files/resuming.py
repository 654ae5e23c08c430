"""A note in the state folder for each draft, so that the next transfer can go on with it or remove it.

A note is locked for as long as its draft is in use. The lock ends with its process, however that ends.
Trouble with the notes never fails a transfer: it only can't be resumed.
"""

import asyncio
import hashlib
import os
import secrets
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from io import FileIO
from pathlib import Path

from longline.config.folders import make_state_folder
from longline.core.errors import ConnectionFailed

KEPT_FROM_BYTES = 8 << 20
KEPT_S = 7 * 86400
_MAX_KEPT = 8
_NOTED_EVERY_BYTES = 2 << 20
_BLOCK_BYTES = 1 << 20


class Note:
    def __init__(self, file: FileIO | None, length: int, target: bytes, identity: bytes, draft: bytes) -> None:
        self.draft = draft
        self.length = length
        """How much of the draft is there without a gap."""
        self.target = target
        self.identity = identity
        self._file = file

    def advance(self, length: int) -> None:
        if length >= self.length + _NOTED_EVERY_BYTES:
            self.record(length)

    def record(self, length: int) -> None:
        self.length = length
        if self._file:
            with suppress(OSError):
                self._file.seek(0)
                self._file.write(b"%020d %s %s %s\0" % (length, self.target, self.identity, self.draft))

    def keep(self, length: int) -> bool:
        """False if the draft is not worth keeping, and so still the caller's to remove."""
        if length < KEPT_FROM_BYTES or not self._file:
            return False
        self.record(length)
        self.release()
        return True

    def release(self) -> None:
        """Leaves the draft to the next transfer."""
        if self._file:
            self._file.close()
            self._file = None

    def erase(self) -> None:
        """For a draft that is gone. It does nothing once the note is released."""
        if file := self._file:
            self.release()
            with suppress(OSError):
                os.unlink(file.name)


class Notes:
    def __init__(self, place: str) -> None:
        """`place` tells where the drafts are, in the same words for every process."""
        self._folder = make_state_folder() / "drafts" / _hashed(place).decode()

    def begin(self, draft: bytes, target: bytes, identity: object) -> Note:
        """Comes before the draft is made. `identity` stands for the source and the target, as they are now."""
        file = None
        with suppress(OSError):
            if not self._folder.is_dir():
                self._folder.mkdir(parents=True, exist_ok=True)
            file = _locked(self._folder / secrets.token_hex(8), "x")
        note = Note(file, 0, _hashed(target), _hashed(identity), draft)
        note.record(0)
        return note

    async def resume(
        self,
        target: bytes,
        identity: object,
        agrees: Callable[[Note], Awaitable[bool]],
        discard: Callable[[Note], object],
    ) -> Note | None:
        """Discards every abandoned draft, except large and recent ones of other targets.

        `agrees` compares the bytes themselves: a machine that crashed may have lost some that it had confirmed.
        """
        found, kept = None, 0
        for age_s, note in sorted(self._abandoned(), key=lambda pair: pair[0]):
            worthwhile = note.length >= KEPT_FROM_BYTES and age_s < KEPT_S
            if worthwhile and note.target != _hashed(target) and (kept := kept + 1) <= _MAX_KEPT:
                note.release()
            elif worthwhile and not found and (note.target, note.identity) == (_hashed(target), _hashed(identity)):
                found = note
            else:
                discard(note)
        if found is None:
            return None
        try:
            if await agrees(found):
                return found
        except ConnectionFailed:
            found.release()
            raise
        except BaseException:
            discard(found)
            raise
        discard(found)
        return None

    def _abandoned(self) -> list[tuple[float, Note]]:
        notes = []
        with suppress(OSError):
            for path in self._folder.iterdir():
                with suppress(OSError), ExitStack() as stack:
                    file = stack.enter_context(_locked(path, "r+"))
                    age_s, fields = time.time() - path.stat().st_mtime, file.readall().split(b" ", 3)
                    if len(fields) == 4 and fields[0].isdigit() and fields[3].endswith(b".tmp\0"):
                        notes.append((age_s, Note(file, int(fields[0]), fields[1], fields[2], fields[3][:-1])))
                        stack.pop_all()
                    else:
                        path.unlink()
        return notes


async def digest(read: Callable[[int, int], bytes], length: int) -> str:
    hashed = hashlib.sha256()
    for offset in range(0, length, _BLOCK_BYTES):
        hashed.update(read(offset, min(_BLOCK_BYTES, length - offset)))
        await asyncio.sleep(0)
    return hashed.hexdigest()


def _hashed(value: object) -> bytes:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32].encode()


def _locked(path: Path, mode: str) -> FileIO:
    file = FileIO(path, mode)
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        file.close()
        raise
    return file
