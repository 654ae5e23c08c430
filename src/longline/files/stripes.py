"""Moving a file's blocks over several SFTP channels, since OpenSSH lets only 2 MB travel on each."""

import asyncio
import math
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack

from longline.core.errors import LonglineError
from longline.files.backend import Progress, Stat, always_ready
from longline.ssh.sftp import Sftp
from longline.ssh.sftp_channels import SftpChannels
from longline.ssh.sftp_wire import Open, Refused

Move = Callable[[Sftp, bytes, int, int], Awaitable[None]]
"""Takes a channel, a handle, an offset and a length. It sends its request at once, not when awaited."""

STRIPE_FROM_BYTES = 16 << 20
_EXTRA_CHANNELS = 6
_TRIES = 3
_WINDOW_BYTES = 9 << 18  # a little more than OpenSSH's
_NEAR_BYTES = 1 << 20
_FASTEST_BYTES_PER_S = 500e6
_FLUSH_BYTES = 8 << 20


class Stripes:
    """Each channel takes the next block when it has room, so extra ones join whenever they have opened."""

    def __init__(
        self,
        size: int,
        move: Move,
        progress: Progress,
        start: int = 0,
        ready: Callable[[], Awaitable[None]] = always_ready,
    ) -> None:
        self._size = size
        self._move = move
        self._progress = progress
        self._ready = ready
        self._taken = self._done = start
        self._unconfirmed = {start}
        self._in_flight_bytes = 0.0
        self._flush_at = math.inf
        self._joining: set[asyncio.Task[None]] = set()

    @property
    def whole_up_to(self) -> int:
        """Of a transfer that was broken off: how much has arrived without a gap."""
        return min(self._unconfirmed)

    async def run(self, sftp: Sftp, handle: bytes, extras: "Extras", *, flushing: bool = False) -> None:
        """With `flushing`, the host's disk works while the rest arrives, which leaves a final flush little to do."""
        # More than the link can hold only piles up in sshd, which copies a whole buffer each time that it grows.
        wanted_bytes = _NEAR_BYTES + extras.round_trip_s * _FASTEST_BYTES_PER_S
        self._in_flight_bytes = min(wanted_bytes, _WINDOW_BYTES)
        if self._size - self._taken < STRIPE_FROM_BYTES:
            await self._pump(sftp, handle)
            return
        # Until it has seen one this large freed, glibc gives each block's memory back to the kernel and faults it in
        # again, which costs a sixth of the speed on loopback. The pages are never touched.
        bytes(16 << 20)
        count = max(int(min(wanted_bytes / _WINDOW_BYTES, _EXTRA_CHANNELS)), flushing)
        helpers = [asyncio.create_task(self._help(extras)) for _ in range(count)]
        self._flush_at = _FLUSH_BYTES if flushing else math.inf
        self._joining.update(helpers)
        try:
            await self._pump(sftp, handle)
            await asyncio.gather(*(helper for helper in helpers if helper.done() or helper not in self._joining))
        finally:
            for helper in helpers:
                helper.cancel()
            await asyncio.gather(*helpers, return_exceptions=True)

    async def _help(self, extras: "Extras") -> None:
        async with AsyncExitStack() as stack:
            for _ in range(_TRIES):
                if opened := await extras.open(stack):
                    break
                await asyncio.sleep(1.5 * extras.round_trip_s)  # a channel that is closing frees its place by then
            if opened and self._taken < self._size:
                self._joining.discard(asyncio.current_task())
                await self._pump(*opened, may_flush=True)

    async def _pump(self, sftp: Sftp, handle: bytes, *, may_flush: bool = False) -> None:
        in_flight: deque[tuple[int, int, Awaitable[None]]] = deque()
        try:
            while in_flight or self._taken < self._size:
                while self._taken < self._size and len(in_flight) * sftp.block_bytes < self._in_flight_bytes:
                    await self._ready()
                    if length := min(sftp.block_bytes, self._size - self._taken):
                        in_flight.append((self._taken, length, self._move(sftp, handle, self._taken, length)))
                        self._taken += length
                        self._unconfirmed.add(self._taken)
                if in_flight:
                    offset, length, moved = in_flight.popleft()
                    await moved
                    self._unconfirmed.remove(offset)
                    self._done += length
                    self._progress(self._done, self._size)
                if may_flush and self._done >= self._flush_at and self._taken < self._size:
                    # One channel at a time waits for the disk, and the others take over its share.
                    self._flush_at = math.inf
                    await sftp.fsync(handle)
                    self._flush_at = self._done + _FLUSH_BYTES
        except BaseException:
            self._taken = self._size
            for *_, moved in in_flight:
                if asyncio.iscoroutine(moved):
                    moved.close()
            raise


class Extras:
    """Opens one file on further channels. That is by name, so `is_same` checks that the name still means it."""

    def __init__(self, channels: SftpChannels, path: bytes, flags: Open, is_same: Callable[[Stat], bool]) -> None:
        self.round_trip_s = channels.round_trip_s
        self._channels = channels
        self._path = path
        self._flags = flags
        self._is_same = is_same

    async def open(self, stack: AsyncExitStack) -> tuple[Sftp, bytes] | None:
        try:
            sftp = await stack.enter_async_context(self._channels.extra())
            if sftp is None:
                return None
            file = stack.enter_context(sftp.open(self._path, self._flags))
            found = sftp.stat(self._path, follow=False)
            handle = await file.opened()
            return (sftp, handle) if self._is_same(await found) else None
        except (LonglineError, Refused):
            return None  # The transfer is only slower for it.
