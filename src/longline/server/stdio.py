"""Serving one client on stdin and stdout, until it goes away or a signal comes."""

import asyncio
import os
import stat
import sys
from typing import Any

from mcp.server import NotificationOptions, Server
from mcp.server.stdio import stdio_server

from longline.config.model import Config
from longline.server.app import open_server
from longline.server.signals import stop_on_signal
from longline.service.reload import Reloader


async def serve_stdio(config: Config, reloader: Reloader | None = None) -> None:
    """After a signal, a thread of the SDK may still be reading stdin, so the caller should end the process."""
    stopping = stop_on_signal()
    async with open_server(config, reloader) as server:
        serving = asyncio.create_task(_serve(server))
        serving.add_done_callback(lambda _: stopping.set())
        await stopping.wait()
        if serving.done():
            serving.result()
        serving.cancel()


async def _serve(server: Server[Any]) -> None:
    modes = [os.fstat(fd).st_mode for fd in (0, 1)]
    piped = sys.platform != "win32" and all(stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) for mode in modes)
    pipes: Any = await _Pipes.claim() if piped else None
    async with stdio_server(pipes, pipes) as (read, write):
        await server.run(read, write, server.create_initialization_options(NotificationOptions(tools_changed=True)))


class _Pipes:
    """Stands in for the SDK's files, which cost three trips to a worker thread a call."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.WriteTransport) -> None:
        self._reader = reader
        self._writer = writer

    @classmethod
    async def claim(cls) -> "_Pipes":
        """Move the wire to private descriptors, where no stray print or child process can touch it."""
        wire_in, wire_out = os.fdopen(os.dup(0), "rb", 0), os.fdopen(os.dup(1), "wb", 0)
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(limit=sys.maxsize // 2)
        await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), wire_in)
        writer, _ = await loop.connect_write_pipe(asyncio.Protocol, wire_out)
        return cls(reader, writer)

    def __aiter__(self) -> "_Pipes":
        return self

    async def __anext__(self) -> str:
        return (await anext(self._reader)).decode(errors="replace")

    async def write(self, text: str) -> None:
        if not self._writer.is_closing():
            self._writer.write(text.encode())

    async def flush(self) -> None:
        pass
