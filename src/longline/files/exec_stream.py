"""A file script running on a host: its input and output as streams in flat memory, and the meaning of its end."""

import asyncio
import re
import secrets
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from longline.commands.command import Command
from longline.commands.process import Process
from longline.commands.runner import Runner
from longline.core.errors import ConnectionFailed, FileChanged, FileFailed, LonglineError
from longline.core.tasks import Tasks
from longline.core.text import decode, printable
from longline.files import failures, scripts
from longline.files.paths import show
from longline.shell.framing import KEPT_BYTES, Gate
from longline.shell.posix import in_sh
from longline.ssh import sftp

_HELD_BYTES = 1 << 20
_MAX_LINE_BYTES = 64 << 10
_FINISH_S = 2.0
_DD_REPORT = re.compile(rb"^\d+(\+\d+ records| bytes?) .*\n", re.MULTILINE)


class Stream:
    def __init__(self, host_name: str, marker: str) -> None:
        self.process: Process
        self.stderr = b""
        self.must_finish = False
        """It is changing its target, and is never stopped."""
        self._host_name = host_name
        self._gate = Gate(marker)
        self._chunks: deque[bytes] = deque()
        self._held = 0
        self._running = False

    def attach(self, process: Process) -> None:
        self.process, self._running = process, True

    def feed(self, data: bytes, stderr: bool) -> None:
        if stderr:
            self.stderr = (self.stderr + data)[-KEPT_BYTES:]
        elif data := self._gate.feed(data):
            self._chunks.append(data)
            self._held += len(data)
            if self._running and self._held > _HELD_BYTES:
                self.process.channel.pause()

    def note(self, text: str) -> None:
        pass

    @property
    def began(self) -> bool:
        return self._gate.value is not None

    @property
    def said(self) -> str:
        return printable(decode(_DD_REPORT.sub(b"", self.stderr)[-500:]).strip())

    async def read(self, *, patient: bool = False) -> bytes:
        """Empty at the end."""
        if not self._chunks:
            self.process.channel.resume()
            if not await self.process.until(lambda: self._chunks, None if patient else sftp.STALL_S):
                if not self.process.channel.finished:
                    raise sftp.stalled(self._host_name)
                # The exit code may overtake the output, and half a listing must not pass for the whole.
                if self.process.channel.slot.lost and not self.process.channel.output_ended:
                    raise self._lost()
                return b""
        self._held -= len(self._chunks[0])
        return self._chunks.popleft()

    async def until(self, end: bytes, *, patient: bool = False) -> bytes | None:
        """What precedes `end`, or None if the script ends first."""
        data = b""
        while end not in data:
            if len(data) > _MAX_LINE_BYTES:
                raise FileFailed(f"{self._host_name} gave an answer that makes no sense.")
            if not (chunk := await self.read(patient=patient)):
                return None
            data += chunk
        data, _, rest = data.partition(end)
        if rest:
            self._chunks.appendleft(rest)
            self._held += len(rest)
        return data

    async def rest(self) -> bytes:
        chunks = []
        while chunk := await self.read():
            chunks.append(chunk)
        return b"".join(chunks)

    async def write(self, data: bytes) -> None:
        self.process.channel.write(data)
        try:
            async with asyncio.timeout(sftp.STALL_S):
                await self.process.channel.drain()
        except TimeoutError:
            raise sftp.stalled(self._host_name) from None

    def code(self) -> int:
        """Of a script that has ended."""
        if self.process.channel.code is None:
            raise self._lost()
        return self.process.channel.code

    def _lost(self) -> ConnectionFailed:
        return ConnectionFailed(f"The connection to {self._host_name} was lost; nothing was changed.", "Try again.")

    def check(self, verb: str, path: bytes) -> None:
        if self.code() or not self.began:
            raise self.failure(verb, path)

    def failure(self, verb: str, path: bytes) -> LonglineError:
        code, said = self.code(), self.said
        if code == scripts.LOOP:
            return failures.link_loop(path)
        if code == scripts.MOVED:
            return FileChanged(f"{show(path)} or its directory was replaced meanwhile, and was left alone.")
        if code == scripts.DENIED or said.endswith("Permission denied"):
            return failures.denied(verb, path)
        if verb != "write" and (code == scripts.MISSING or "No such file" in said or "no such file" in said):
            return failures.not_found(path)
        if "No space left" in said or "quota exceeded" in said:
            return failures.disk_full(path)
        return FileFailed(f"The host could not {verb} {show(path)}, which is as it was: {said or f'exit {code}'}")


class Streams:
    """Each script belongs to a task of its own, so that a caller who leaves neither waits for it nor breaks it off."""

    def __init__(self, runner: Runner, host_name: str, *, sudo: bool) -> None:
        self._runner = runner
        self._host_name = host_name
        self._sudo = sudo
        self._tasks = Tasks()
        self._writing: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def open(
        self, script: str, *, stdin: bytes | None = b"", cwd: str | None = None, writes: bool = False
    ) -> AsyncIterator[Stream]:
        await self._runner.require_posix()
        marker = f"longline-{secrets.token_hex(6)}"  # With `transport: plain`, nothing else holds a greeting back.
        command = Command(in_sh(f"echo {marker}\n{script}"), cwd, stdin, sudo=self._sudo, changes=False)
        stream, left = Stream(self._host_name, marker), asyncio.Event()
        started: asyncio.Future[None] = asyncio.get_running_loop().create_future()

        async def run() -> None:
            async with self._runner.open(command, stream) as process:
                stream.attach(process)
                started.set_result(None)
                await left.wait()
                if writes and process.channel.usable:
                    process.channel.write_eof()
                else:
                    process.channel.close()
                await process.ends_within(None if stream.must_finish else _FINISH_S)

        task = self._tasks.start(run())
        if writes:
            self._writing.add(task)
            task.add_done_callback(self._writing.discard)
        try:
            if not (await asyncio.wait([task, started], timeout=sftp.STALL_S, return_when=asyncio.FIRST_COMPLETED))[0]:
                raise sftp.stalled(self._host_name)
            if task.cancelled():
                raise ConnectionFailed(f"{self._host_name} was disconnected; nothing was changed.")
            if task.done():
                task.result()
            yield stream
        finally:
            left.set()
            if not started.done():
                task.cancel()
            elif writes:
                await asyncio.wait([task], timeout=_FINISH_S)

    async def close(self) -> None:
        if self._writing:
            await asyncio.wait(self._writing, timeout=_FINISH_S)
        await self._tasks.close()
