"""One connection to each jump host, shared by all the hosts behind it."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field

import asyncssh

from longline.config.model import Host
from longline.core.errors import ConnectionFailed, LonglineError
from longline.core.tasks import Tasks
from longline.core.text import printable

Connection = asyncssh.SSHClientConnection

LOGINS_PER_BASTION = 8
IDLE_S = 30  # a host that reconnects should not cost its bastion a login, and perhaps a one-time code


@dataclass
class _Bastion:
    dialing: asyncio.Task[Connection] | None = None
    conn: Connection | None = None
    users: int = 0
    closing: asyncio.TimerHandle | None = None
    logins: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(LOGINS_PER_BASTION))

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self.users += 1
        if self.closing:
            self.closing.cancel()
        try:
            yield
        finally:
            self.users -= 1
            if not self.users:
                self.closing = asyncio.get_running_loop().call_later(IDLE_S, self.close)

    def close(self) -> None:
        if self.closing:
            self.closing.cancel()
        if self.conn:
            self.conn.close()


class Bastions:
    def __init__(self, dial: Callable[[Host], Awaitable[Connection]]) -> None:
        self._dial = dial
        self._bastions: dict[Host, _Bastion] = defaultdict(_Bastion)
        self._tasks = Tasks()

    @asynccontextmanager
    async def towards(self, host: Host) -> AsyncIterator[Connection | None]:
        """The connection to the host's last jump host, if it has one, and a turn to log in through it."""
        if host.via is None:
            yield None
            return
        bastion = self._bastions[host.via]
        with bastion.in_use():
            conn = await self._connection(host, host.via, bastion)
            async with bastion.logins:
                yield conn

    def keep_for(self, host: Host, conn: Connection) -> None:
        """Hold the host's jump host open for as long as `conn` is."""

        async def hold(bastion: _Bastion) -> None:
            with bastion.in_use():
                await conn.wait_closed()

        if host.via:
            self._tasks.start(hold(self._bastions[host.via]))

    async def close(self) -> None:
        await self._tasks.close()
        for bastion in list(self._bastions.values()):
            bastion.close()
            if bastion.conn:
                bastion.conn.abort()  # close() alone waits for a stalled link to take the goodbye
                await bastion.conn.wait_closed()
        self._bastions.clear()

    async def _connection(self, host: Host, via: Host, bastion: _Bastion) -> Connection:
        """Callers share one login and its failure, and none of them cancels it for the others."""
        if bastion.conn and not bastion.conn.is_closed():
            return bastion.conn
        if bastion.dialing is None or bastion.dialing.done():
            bastion.dialing = self._tasks.start(self._connect(via, bastion))
        dialing = bastion.dialing
        await asyncio.wait([dialing])
        if dialing.cancelled():
            raise ConnectionFailed(printable(f"{via.name} was disconnected while connecting."))
        try:
            return dialing.result()
        except LonglineError as error:
            message = printable(f"{host.name} is behind the jump host {via.name}. ") + error.message
            raise type(error)(message, error.suggestion) from error

    async def _connect(self, via: Host, bastion: _Bastion) -> Connection:
        with bastion.in_use():
            bastion.conn = await self._dial(via)
            return bastion.conn
