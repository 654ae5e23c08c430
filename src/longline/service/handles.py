"""Something that a caller holds open on a host by its id: a session, a terminal or a tunnel."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import monotonic
from typing import ClassVar

from longline.config.model import Host
from longline.core.errors import IdNotFound, LonglineError
from longline.core.ids import new_id


class Handle(ABC):
    kind: ClassVar[str]
    """The prefix of its ids."""
    noun: ClassVar[str] = "id"
    cap: ClassVar[int] = 32
    idle_limit_s: ClassVar[float] = 15 * 60

    def __init__(self, owner: str, host: str) -> None:
        self.id = new_id(self.kind)
        self.owner = owner
        self.host = host
        self.used_at = monotonic()
        self._turn = asyncio.Lock()

    def __repr__(self) -> str:
        return self.id

    @classmethod
    def missing(cls, id_: str) -> LonglineError:
        return IdNotFound(f"There is no {cls.noun} {id_[:80]!r}: it was closed, or has expired.")

    @property
    def busy(self) -> bool:
        """A busy handle never expires."""
        return self._turn.locked()

    @property
    def idle_since(self) -> float:
        return self.used_at

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Operations on one handle run one after another."""
        async with self._turn:
            try:
                yield
            finally:
                self.used_at = monotonic()

    def outlives_reload(self, host: Host | None) -> bool:
        """`host` is None if it has gone or is now reached another way. What is judged at each use may stay."""
        return True

    @property
    @abstractmethod
    def alive(self) -> bool: ...

    @abstractmethod
    def describe(self) -> str:
        """A few words for the list of what is open."""

    @abstractmethod
    async def close(self) -> str:
        """Bounded in time, and safe to repeat. Gives any remark that its caller should hear."""
