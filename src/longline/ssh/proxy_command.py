"""ssh_config's ProxyCommand: a local command whose stdin and stdout lead to the host.

asyncssh's own runs no shell, mixes stderr into the stream, and leaves the command's children running.
"""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import Callable
from typing import Any, cast

from longline.ssh.proxies import RouteFailed

_KEPT_STDERR_BYTES = 2000
_EXIT_WAIT_S = 0.5


class CommandTunnel:
    """What asyncssh takes as `tunnel`."""

    def __init__(self, command: str) -> None:
        self._command = command

    async def create_connection(
        self, factory: Callable[[], asyncio.Protocol], host: str, port: int
    ) -> tuple[object, asyncio.Protocol]:
        loop = asyncio.get_running_loop()
        pipes = _Pipes(factory())
        if sys.platform == "win32":
            await loop.subprocess_shell(lambda: pipes, self._command)
        else:
            shell = os.environ.get("SHELL") or "/bin/sh"
            await loop.subprocess_exec(lambda: pipes, shell, "-c", self._command, start_new_session=True)
        return None, pipes.ssh


class _Pipes(asyncio.SubprocessProtocol):
    """The command's protocol, and the SSH connection's transport."""

    def __init__(self, ssh: asyncio.Protocol) -> None:
        self.ssh = ssh
        self._stderr = b""
        self._closed = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        self.write = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0)).write
        stdout = cast(asyncio.ReadTransport, self._process.get_pipe_transport(1))
        self.pause_reading, self.resume_reading = stdout.pause_reading, stdout.resume_reading
        self.ssh.connection_made(cast(asyncio.Transport, self))

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self._stderr = (self._stderr + data)[-_KEPT_STDERR_BYTES:]
        elif not self._closed:
            self.ssh.data_received(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:  # its status and last words usually follow at once
            asyncio.get_running_loop().call_later(_EXIT_WAIT_S, self.connection_lost, None)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._closed:
            return
        status = self._process.get_returncode()
        cause = f"the command exited with status {status}" if status else "the command ended"
        if words := self._stderr.decode(errors="replace").strip():
            cause += f', saying "{words}"'
        self.close()
        fix = (
            "See whether `ssh` reaches the host. MCP clients pass on few variables and a short PATH: set them in `env`."
        )
        self.ssh.connection_lost(RouteFailed(cause, fix))

    def pause_writing(self) -> None:
        self.ssh.pause_writing()

    def resume_writing(self) -> None:
        self.ssh.resume_writing()

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        return default

    def is_closing(self) -> bool:
        return self._closed

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            if sys.platform != "win32":
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._process.get_pid(), signal.SIGTERM)
            self._process.close()

    abort = close
