"""One host's pooled connections, and the budget of channels on them."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import TypeVar

import asyncssh

from longline.config.model import Host
from longline.core.errors import ConnectionFailed, LonglineError, Unsupported
from longline.core.tasks import Tasks
from longline.ssh.login import Dialer, Login

T = TypeVar("T")
Start = Callable[[asyncssh.SSHClientConnection], Awaitable[T]]
log = logging.getLogger(__name__)

ASSUMED_CHANNELS = 10  # OpenSSH's default MaxSessions; a refused open teaches a lower number
MAX_CONNECTIONS = 8
PATIENCE_S = 0.25  # how long work queues for a channel before another connection is worth its login
EXTRA_IDLE_S = 60
RELEARN_S = 60  # sshd frees a closed channel's place a moment late, so a learnt limit may be too low


@dataclass(eq=False)
class _Connection:
    login: Login
    used: int = 0
    idle_since: float = 0
    retired: bool = False

    @property
    def usable(self) -> bool:
        return not self.retired and not self.login.conn.is_closed()


class Slot:
    """The right to one channel on one connection."""

    def __init__(self, connection: _Connection, freed: Callable[[_Connection], None]) -> None:
        self._connection = connection
        self._freed: Callable[[_Connection], None] | None = freed
        connection.used += 1

    @property
    def usable(self) -> bool:
        return self._connection.usable

    @property
    def lost(self) -> bool:
        return self._connection.login.conn.is_closed()

    def distrust(self) -> None:
        """The connection has stopped answering: let what runs on it end, and start nothing more there."""
        self._connection.retired = True

    def release(self) -> None:
        if freed := self._freed:
            self._freed = None
            self._connection.used -= 1
            freed(self._connection)


class Link:
    """Connects on demand, and again after a loss. It repeats only the opening of a channel, which runs nothing."""

    def __init__(self, host: Host, dialer: Dialer, on_login: Callable[[], None] = lambda: None) -> None:
        self.host = host
        self._dialer = dialer
        self._on_login = on_login
        self._connections: list[_Connection] = []
        self._dialing: asyncio.Task[None] | None = None
        self._queue: deque[asyncio.Future[Slot | None]] = deque()
        self._kills: deque[asyncio.Future[Slot | None]] = deque()
        self._learnt = (ASSUMED_CHANNELS, 0.0)
        self._no_extra_until = 0.0
        self._tasks = Tasks()

    @property
    def connected(self) -> bool:
        return any(connection.usable for connection in self._connections)

    async def connect(self) -> Login:
        """The login of a live connection, made now if there is none."""
        while not self.connected:
            await self._dial()
        return next(connection.login for connection in self._connections if connection.usable)

    async def open(self, start: Start[T], *, urgent: bool = False) -> tuple[T, Slot]:
        """Open a channel with `start`, waiting for room. `urgent` work, a kill, may take the place kept for it."""
        losses = refusals = 0
        while True:
            slot = await self._acquire(urgent)
            if opened := await self._attempt(start, slot):
                return opened
            if slot.lost:
                losses += 1
            elif not slot._connection.used:
                refusals += 1
                await asyncio.sleep(0.02 * refusals)
            if losses == 2:
                raise ConnectionFailed(f"{self.host.name} keeps dropping the connection. Nothing was started.")
            if refusals == 4:
                slot._connection.login.conn.close()
                raise Unsupported(
                    f"{self.host.name} accepts the login but refuses every session.",
                    "Its administrator can check MaxSessions and the limits on this account.",
                )

    async def open_optional(self, start: Start[T]) -> tuple[T, Slot] | None:
        """Open a channel that is only for speed, if that leaves room for real work."""
        slot = None if self._queue else self._take(leave=3, among=1)
        return await self._attempt(start, slot) if slot else None

    async def close(self) -> None:
        """Disconnect. The next use connects again."""
        connections = list(self._connections)
        for connection in connections:
            connection.login.conn.close()
        await self._tasks.close()
        self._connections = [connection for connection in self._connections if connection not in connections]
        for connection in connections:
            connection.login.conn.abort()  # close() alone waits for a stalled link to take the goodbye

    @property
    def _limit(self) -> int:
        limit, until = self._learnt
        return limit if monotonic() < until else ASSUMED_CHANNELS

    async def _attempt(self, start: Start[T], slot: Slot) -> tuple[T, Slot] | None:
        connection = slot._connection
        try:
            return await start(connection.login.conn), slot
        except BaseException as error:
            refused = isinstance(error, asyncssh.ChannelOpenError) and error.code <= asyncssh.OPEN_RESOURCE_SHORTAGE
            if refused and not slot.lost:
                self._learnt = (max(1, min(self._limit, connection.used - 1)), monotonic() + RELEARN_S)
            slot.release()
            if refused or (slot.lost and isinstance(error, asyncssh.Error | OSError)):
                return None
            raise

    def _take(self, leave: int, among: int | None = None) -> Slot | None:
        for connection in [connection for connection in self._connections if connection.usable][:among]:
            if connection.used + leave < self._limit:
                return Slot(connection, self._freed)
        return None

    def _take_ordinary(self) -> Slot | None:
        return self._take(leave=min(1, self._limit - 1))

    async def _acquire(self, urgent: bool) -> Slot:
        while True:
            await self.connect()
            if slot := self._take(leave=0) if urgent else None if self._queue else self._take_ordinary():
                return slot
            if slot := await self._wait_in_line(self._kills if urgent else self._queue):
                return slot

    async def _wait_in_line(self, queue: deque[asyncio.Future[Slot | None]]) -> Slot | None:
        """A slot when one is free, or None when the last connection has gone. Nobody waits for a slow login alone."""
        turn: asyncio.Future[Slot | None] = asyncio.get_running_loop().create_future()
        queue.append(turn)
        try:
            while not turn.done():
                await asyncio.wait([turn], timeout=PATIENCE_S)
                self._serve_queue()
                if not turn.done() and queue[0] is turn and self._may_grow(urgent=queue is self._kills):
                    self._begin_dial()
            return turn.result()
        except asyncio.CancelledError:
            if not turn.done():
                queue.remove(turn)
            elif slot := turn.result():
                slot.release()
            raise

    def _may_grow(self, *, urgent: bool) -> bool:
        return (urgent or len(self._connections) < MAX_CONNECTIONS) and monotonic() >= self._no_extra_until

    def _serve_queue(self) -> None:
        while queue := self._kills or self._queue:
            slot = self._take(leave=0) if self._kills else self._take_ordinary()
            if slot is None and self.connected:
                return
            queue.popleft().set_result(slot)

    def _freed(self, connection: _Connection) -> None:
        if not connection.used:
            connection.idle_since = monotonic()
            if connection.retired:
                connection.login.conn.abort()
        self._serve_queue()

    def _begin_dial(self) -> asyncio.Task[None]:
        if self._dialing is None or self._dialing.done():
            self._dialing = self._tasks.start(self._add_connection())
        return self._dialing

    async def _dial(self) -> None:
        """Callers share one login, and none of them cancels it for the others."""
        dialing = self._begin_dial()
        await asyncio.wait([dialing])
        if dialing.cancelled():
            raise ConnectionFailed(f"{self.host.name} was disconnected while connecting. Nothing was started.")
        dialing.result()

    async def _add_connection(self) -> None:
        try:
            connection = _Connection(await self._dialer.dial(self.host), idle_since=monotonic())
        except LonglineError:
            self._no_extra_until = monotonic() + RELEARN_S
            raise
        self._on_login()
        self._connections.append(connection)
        self._tasks.start(self._watch(connection))
        self._serve_queue()

    async def _watch(self, connection: _Connection) -> None:
        conn = connection.login.conn
        while not conn.is_closed():
            with suppress(TimeoutError):
                await asyncio.wait_for(conn.wait_closed(), EXTRA_IDLE_S)
            extra = connection is not self._connections[0]
            if extra and not connection.used and monotonic() - connection.idle_since >= EXTRA_IDLE_S:
                conn.close()
        log.info("A connection to %s has closed", self.host.name)
        self._connections.remove(connection)
        self._serve_queue()
