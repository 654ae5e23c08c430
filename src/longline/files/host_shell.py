"""What SFTP can neither see nor do safely, asked of the host's POSIX shell."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from longline.commands.runner import Runner
from longline.commands.transport import Captured
from longline.core.errors import ConnectionFailed, OutcomeUnknown, Unsupported
from longline.core.tasks import Tasks
from longline.core.text import decode, printable
from longline.files import failures, scripts, ties
from longline.files.ties import Ties

T = TypeVar("T")

_FINISH_S = 2.0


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

    def make_room(self) -> None:
        """The coming change would retire the warm shells anyway. Their channels are of more use to it now."""
        self._runner.changed()

    async def inspect(self, target: bytes) -> Ties | None:
        """None where there is no shell, or it does not see the files that SFTP sees."""
        try:
            result = await self._ask(scripts.fill(scripts.INSPECT, target=target))
        except Unsupported:
            return None
        return ties.read(result.stdout)

    async def copy_attributes(self, target: bytes, draft: bytes, found: Ties) -> bool:
        result = await self._ask(scripts.fill(scripts.COPY_ATTRIBUTES, target=target, draft=draft, labels=found.labels))
        return ties.copied(result.stdout)

    async def prefix_digest(self, path: bytes, length: int) -> str:
        """Empty if the host can't tell."""
        try:
            result = await self._ask(scripts.fill(scripts.PREFIX_DIGEST, file=path, length=length))
        except Unsupported:
            return ""
        return decode(result.stdout[:64])

    async def pour(self, draft: bytes, target: bytes, mode: int | None, *, append: bool) -> None:
        """Copies a draft into the target's own inode and removes it."""
        body, backup = scripts.APPEND if append else scripts.OVERWRITE, draft + b".old"
        script = scripts.fill(body, target=target, draft=draft, backup=backup, mode=scripts.octal(mode))
        pouring = self._tasks.start(self._runner.capture(script))
        self._pouring.add(pouring)
        pouring.add_done_callback(self._pouring.discard)
        await asyncio.wait([pouring])  # Unlike a plain await, this passes no cancellation on.
        if pouring.cancelled():
            raise failures.outcome_unknown(target)
        result = pouring.result()
        said = printable(decode(result.stderr[-500:]).strip())
        failures.check_poured(result.code, said, target, None if append else backup)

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
