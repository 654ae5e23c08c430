"""Drafts of large files that a lost link cut short, kept so that the same transfer can go on from there."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

KEPT_FROM_BYTES = 8 << 20
_MAX_KEPT = 8
_BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class Partial:
    draft: bytes
    length: int
    """How much of it is there without a gap."""
    identity: object
    """The source and the target, as they were."""


class Partials:
    def __init__(self, discard: Callable[[bytes], object]) -> None:
        self._discard = discard
        self._kept: dict[bytes, Partial] = {}

    def keep(self, target: bytes, partial: Partial) -> bool:
        """False if it is not worth keeping, and so still the caller's to remove."""
        if partial.length < KEPT_FROM_BYTES or target in self._kept:
            return False
        self._kept[target] = partial
        if len(self._kept) > _MAX_KEPT:
            self._discard(self._kept.pop(next(iter(self._kept))).draft)
        return True

    async def take(
        self, target: bytes, identity: object, agrees: Callable[[Partial], Awaitable[bool]]
    ) -> Partial | None:
        """`agrees` compares the bytes themselves: a host that crashed may have lost some that it had confirmed."""
        partial, usable = self._kept.pop(target, None), False
        if partial is None:
            return None
        try:
            usable = partial.identity == identity and await agrees(partial)
        finally:
            if not usable:
                self._discard(partial.draft)
        return partial if usable else None

    def clear(self) -> None:
        while self._kept:
            self._discard(self._kept.popitem()[1].draft)


async def digest(read: Callable[[int, int], bytes], length: int) -> str:
    hashed = hashlib.sha256()
    for offset in range(0, length, _BLOCK_BYTES):
        hashed.update(read(offset, min(_BLOCK_BYTES, length - offset)))
        await asyncio.sleep(0)
    return hashed.hexdigest()
