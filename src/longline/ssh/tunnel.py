"""A local loopback port whose connections come out at a port of the host's loopback."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

import asyncssh

from longline.core.errors import ConnectionFailed, LonglineError, PermissionDenied
from longline.core.tasks import Tasks
from longline.ssh.link import Link

log = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"
MAX_CONNECTIONS = 128
_CHUNK_BYTES = 64 << 10
_NAMES = (LOOPBACK, "localhost", "::1")  # sshd's PermitOpen compares names, and a service may listen on IPv6 alone

_Streams = tuple[asyncssh.SSHReader[bytes], asyncssh.SSHWriter[bytes]]


class Tunnel:
    """Each connection asks the link anew, so the local port outlives any one login."""

    def __init__(self, link: Link, remote_port: int) -> None:
        self.remote_port = remote_port
        self.address = ""
        self.connections = 0
        self.problem = ""
        """Why the latest connection could not be forwarded."""
        self.on_use: Callable[[], None] = lambda: None
        self._link = link
        self._name = LOOPBACK
        self._server: asyncio.Server | None = None
        self._tasks = Tasks()

    @property
    def listening(self) -> bool:
        return self._server is not None

    async def open(self) -> None:
        await self.check()
        self._server = await asyncio.start_server(self._accept, LOOPBACK, 0)
        self.address = f"{LOOPBACK}:{self._server.sockets[0].getsockname()[1]}"

    async def check(self) -> None:
        """Raises unless a connection gets through now."""
        _, writer = await self._reach()
        writer.close()

    async def close(self) -> None:
        server, self._server = self._server, None
        if server:
            server.close()
        await self._tasks.close()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._server is None or self.connections >= MAX_CONNECTIONS:
            writer.transport.abort()
            return

        def ended(task: asyncio.Task[None]) -> None:
            self.connections -= 1
            self.on_use()
            writer.transport.abort()

        self.connections += 1
        self._tasks.start(self._carry(reader, writer)).add_done_callback(ended)

    async def _carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            far_reader, far_writer = await self._reach()
        except LonglineError as error:
            self.problem = error.message
            log.warning("A connection to the tunnel at %s was dropped: %s", self.address, error.message)
            return
        sending = self._tasks.start(_send(reader, far_writer))
        try:
            with suppress(asyncssh.Error, OSError):
                await _copy(far_reader, writer)
                await far_writer.channel.wait_closed()  # the other direction may still be in use
                writer.close()
                await writer.wait_closed()
        finally:
            sending.cancel()
            far_writer.channel.abort()

    async def _reach(self) -> _Streams:
        host = self._link.host
        for _ in range(2):  # a connection may turn out to be dead only when it is used
            conn = (await self._link.connect()).conn
            try:
                async with asyncio.timeout(host.connect_timeout_s):
                    return await self._open_on(conn)
            except TimeoutError:
                raise ConnectionFailed(f"Port {self.remote_port} of {host.name} did not answer in time.") from None
            except (asyncssh.Error, OSError):
                continue
        raise ConnectionFailed(f"{host.name} keeps dropping the connection.")

    async def _open_on(self, conn: asyncssh.SSHClientConnection) -> _Streams:
        codes, port, host = set(), self.remote_port, self._link.host.name
        for name in dict.fromkeys((self._name, *_NAMES)):
            try:
                streams: _Streams = await conn.open_connection(name, port)
            except asyncssh.ChannelOpenError as error:
                if conn.is_closed():
                    raise
                codes.add(error.code)
            else:
                self._name, self.problem = name, ""
                return streams
        if asyncssh.OPEN_CONNECT_FAILED in codes:
            raise ConnectionFailed(
                f"Nothing listens on port {port} of {host}'s loopback.",
                "ssh_status with section ports shows what does.",
            )
        raise PermissionDenied(
            f"The SSH server on {host} refuses to forward port {port}.",
            "Its administrator can check AllowTcpForwarding, PermitOpen and the key's options in authorized_keys.",
        )


async def _send(reader: asyncio.StreamReader, writer: asyncssh.SSHWriter[bytes]) -> None:
    try:
        await _copy(reader, writer)
    except (asyncssh.Error, OSError):
        writer.close()


async def _copy(
    reader: asyncio.StreamReader | asyncssh.SSHReader[bytes], writer: asyncio.StreamWriter | asyncssh.SSHWriter[bytes]
) -> None:
    while data := await reader.read(_CHUNK_BYTES):
        writer.write(data)
        await writer.drain()
    writer.write_eof()
