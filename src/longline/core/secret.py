"""A credential that is fetched when needed and prints masked."""

import asyncio
import contextlib
import os
import signal
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from longline.core.errors import ConfigError
from longline.core.text import printable

MASK = "[redacted]"
MAX_BYTES = 65536


@dataclass
class _Runs:
    """What a secret's command has given so far."""

    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    finished: int = 0
    value: str | None = None
    error: ConfigError | None = None


@dataclass(frozen=True)
class Secret:
    kind: Literal["value", "env", "file", "command"]
    source: str = field(repr=False)
    origin: str = field(default="secret", compare=False)
    """Where it was set. Errors name this and never the command, which may itself hold a token."""
    limit_s: float = field(default=30, compare=False)
    _runs: _Runs = field(default_factory=_Runs, init=False, repr=False, compare=False)

    def __str__(self) -> str:
        return MASK

    def __repr__(self) -> str:
        return f"Secret({self.kind}, {MASK})"

    async def reveal(self) -> str:
        """The current value, or a ConfigError. Callers that overlap share one run of a command."""
        if self.kind != "command":
            return self._read()
        runs = self._runs
        seen = runs.finished
        async with runs.turn:
            if runs.finished == seen:
                try:
                    runs.value, runs.error = await self._run(), None
                except ConfigError as error:
                    runs.error = error
                runs.finished += 1
        if runs.error:
            raise runs.error
        assert runs.value is not None
        return runs.value

    def known(self) -> str | None:
        """The value as far as it can be known without running a command, for redaction."""
        if self.kind == "command":
            return self._runs.value
        try:
            return self._read()
        except ConfigError:
            return None

    def _read(self) -> str:
        if self.kind == "value":
            return self.source
        if self.kind == "env":
            if value := os.environ.get(self.source):
                return self._text(os.fsencode(value), f"the variable {self.source}")
            raise self._error(
                f"the variable {self.source} is not set, or is empty",
                "Set it where Longline starts. MCP clients pass on few variables, so add it to the entry's `env`.",
            )
        path = Path(self.source)
        try:
            if not path.is_file():  # opening a pipe would block the server
                raise self._error(f"there is no regular file at {path}", "Create the file, or correct the path.")
            with path.open("rb") as file:
                return self._text(file.read(MAX_BYTES + 1), f"the file {path}")
        except OSError as error:
            raise self._error(f"cannot read {path}: {error.strerror}", "Check the file's permissions.") from error

    async def _run(self) -> str:
        # Our stdin and stdout carry MCP, and the command's stderr may quote the secret: it gets none of them.
        spawning = asyncio.create_subprocess_shell(
            self.source,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            start_new_session=True,
        )
        starting = asyncio.ensure_future(spawning)
        try:
            process = await asyncio.shield(starting)
        except asyncio.CancelledError:  # asyncio would kill the shell alone, and leave its children
            await _kill(await starting)
            raise
        fix = "Run the command in a terminal: it must print the secret without asking anything there."
        try:
            async with asyncio.timeout(self.limit_s):
                output = await _output_of(process)
        except BaseException as error:
            await _kill(process)
            if isinstance(error, TimeoutError):
                raise self._error(f"its command did not finish in {self.limit_s:g} s", fix) from None
            raise
        if len(output) > MAX_BYTES:
            await _kill(process)
        elif process.returncode:
            missing = " (program not found)" if process.returncode == 127 else ""
            raise self._error(f"its command exited with status {process.returncode}{missing}", fix)
        return self._text(output, "its command's output")

    def _text(self, data: bytes, source: str) -> str:
        fix = "It must hold the secret alone, as UTF-8 text."
        if len(data) > MAX_BYTES:
            raise self._error(f"{source} is longer than {MAX_BYTES} bytes", fix)
        try:
            text = data.decode("utf-8-sig").rstrip("\r\n")
        except UnicodeDecodeError:
            raise self._error(f"{source} is not UTF-8 text", fix) from None
        if not text:
            raise self._error(f"{source} is empty", fix)
        return text

    def _error(self, problem: str, fix: str) -> ConfigError:
        return ConfigError(printable(f"{self.origin}: {problem}."), fix)


async def _output_of(process: asyncio.subprocess.Process) -> bytes:
    """All that the process prints, once it has ended; or one byte more than a secret may have, at once."""
    assert process.stdout
    try:
        return await process.stdout.readexactly(MAX_BYTES + 1)
    except asyncio.IncompleteReadError as ended:
        output = ended.partial
    await process.wait()
    return output


async def _kill(process: asyncio.subprocess.Process) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
    # Draining lets the pipe close. The wait is bounded because a child that left the group may hold it open.
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(process.communicate(), 1)
