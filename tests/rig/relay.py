"""A TCP link on loopback that can be slow, stalled, cut or refused.

As a process, `python tests/rig/relay.py PORT DELAY` prints its own port and serves until its stdin closes.
"""

import asyncio
import sys
import time
from contextlib import suppress

from longline.demo.loop import LoopThread

CHUNK_BYTES = 256 * 1024
CHUNKS_IN_FLIGHT = 256


class Relay:
    """`target` is a server of the rig, or a port. `delay` is seconds each way: 0.02 makes a 40 ms round trip."""

    def __init__(self, target, delay=0.0):
        self.target = target
        self.delay = delay
        self.port = 0
        self.connections = 0
        self._writers = set()
        self._allowance = {}
        self._flowing = asyncio.Event()
        self._flowing.set()

    def entry(self, **extra):
        return self.target.entry(**{"port": self.port} | extra)

    @property
    def stalled(self):
        return not self._flowing.is_set()

    def cut(self):
        """Break every open connection, losing what is in flight. New ones work."""
        self._in_loop(self._cut)

    def cut_after(self, size, direction="up"):
        """Cut once `size` more bytes have passed: "up" to the server, or "down" from it."""
        assert direction in ("up", "down")
        self._in_loop(lambda: self._allowance.update({direction: size}))

    def stall(self):
        """Hold all traffic, and keep the connections open."""
        self._in_loop(self._flowing.clear)

    def resume(self):
        self._in_loop(self._flowing.set)

    def refuse(self):
        """Refuse new connections. Open ones go on."""
        self._in_loop(self._listener.close)

    def accept(self):
        listening = asyncio.start_server(self._serve, "127.0.0.1", self.port, limit=CHUNK_BYTES)
        self._listener = self._thread.run(listening)
        self.port = self._listener.sockets[0].getsockname()[1]

    def __enter__(self):
        self._thread = LoopThread("relay")
        self.accept()
        return self

    def __exit__(self, *_):
        self.refuse()
        self.cut()
        self._thread.close()

    def _in_loop(self, action):
        async def act():
            action()
            await asyncio.sleep(0)  # a transport closes its socket on the loop's next turn

        self._thread.run(act())

    def _cut(self):
        for writer in self._writers:
            writer.transport.abort()

    async def _serve(self, client_reader, client):
        self.connections += 1
        writers = {client}
        try:
            self._writers.add(client)
            port = getattr(self.target, "port", self.target)
            server_reader, server = await asyncio.open_connection("127.0.0.1", port, limit=CHUNK_BYTES)
            writers.add(server)
            self._writers.add(server)
            async with asyncio.TaskGroup() as tasks:
                for reader, writer, direction in ((client_reader, server, "up"), (server_reader, client, "down")):
                    in_flight = asyncio.Queue(CHUNKS_IN_FLIGHT)
                    tasks.create_task(self._receive(reader, in_flight))
                    tasks.create_task(self._deliver(in_flight, writer, direction))
        except* (OSError, asyncio.CancelledError):
            pass
        finally:
            self._writers -= writers
            for writer in writers:
                writer.close()

    async def _receive(self, reader, in_flight):
        with suppress(OSError):
            while data := await reader.read(CHUNK_BYTES):
                await in_flight.put((time.monotonic() + self.delay, data))
        await in_flight.put((time.monotonic() + self.delay, b""))

    async def _deliver(self, in_flight, writer, direction):
        while True:
            due, data = await in_flight.get()
            if (wait := due - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            await self._flowing.wait()
            if writer.is_closing():
                raise ConnectionResetError
            if not data:
                return writer.write_eof()
            if direction in self._allowance:
                if len(data) >= self._allowance[direction]:
                    writer.write(data[: self._allowance.pop(direction)])
                    self._cut()
                    raise ConnectionResetError
                self._allowance[direction] -= len(data)
            writer.write(data)
            await writer.drain()


if __name__ == "__main__":
    with Relay(int(sys.argv[1]), float(sys.argv[2])) as relay:
        print(relay.port, flush=True)
        sys.stdin.read()
