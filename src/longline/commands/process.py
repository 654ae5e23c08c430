"""One shell on one channel: from its start to the true account of how it ended."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from longline.core.errors import OutcomeUnknown
from longline.core.results import Exit
from longline.core.text import decode
from longline.shell.framing import Gate
from longline.shell.scripts import Markers
from longline.ssh.channel import Channel, Receiver

QUIET_S = 0.5
MAX_LINGER_S = 5


class Process:
    """With `framed`, the shell announces itself, which gives its pid and tells "not started" from "started"."""

    def __init__(self, channel: Channel, *, framed: bool = True) -> None:
        self.channel = channel
        self.markers = Markers(secrets.token_hex(6), own_session=not channel.openssh)
        self.framed = framed
        self.sent = False
        """Whether the command may have reached the host."""
        self.receive: Receiver = lambda data, stderr: None
        self._ready, self._started, self._stderr = map(
            Gate, (self.markers.ready, self.markers.started, self.markers.stderr)
        )
        self._heard_at = 0.0
        self._changed = asyncio.Event()
        channel.receive = self._received
        channel.on_change = self._changed.set

    def _received(self, data: bytes, stderr: bool) -> None:
        self._heard_at = monotonic()
        if self.framed and stderr:
            data = self._stderr.feed(data)
        elif self.framed and self._started.value is None:
            self._ready.feed(data)
            data = self._started.feed(data)
            self._changed.set()
        if data:
            self.receive(data, stderr)

    @property
    def ready(self) -> bool:
        return self._ready.value is not None and self.channel.usable and not self.channel.exited

    @property
    def pid(self) -> int | None:
        value = self._started.value
        return int(value) if value and value.isdigit() and int(value) > 1 else None

    @property
    def never_started(self) -> bool:
        """Certain only when the host itself ended the channel: a lost link may have lost the announcement."""
        if not self.sent or self.channel.refusal:
            return True
        ended_by_host = self.channel.exited or not self.channel.slot.lost
        return self.framed and self._started.value is None and self.channel.finished and ended_by_host

    @property
    def greeting(self) -> str:
        """What the shell printed before any command."""
        return decode(self._started.before + self._stderr.before).strip()

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        """Wait until `condition` holds, the channel has finished or `seconds` have passed. Says whether it holds."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not (condition() or self.channel.finished or self.channel.refusal):
                    self._changed.clear()
                    await self._changed.wait()
        return bool(condition())

    async def ends_within(self, seconds: float | None) -> bool:
        return await self.until(lambda: self.channel.finished, seconds)

    async def wait(self) -> None:
        """Until the shell has exited and its output has ended, or is only held open by a child."""
        await self.until(lambda: self.channel.exited)
        exited_at = monotonic()
        while self.channel.exited and not self.channel.finished and not await self.ends_within(QUIET_S):
            if monotonic() - self._heard_at >= QUIET_S or monotonic() - exited_at >= MAX_LINGER_S:
                return

    def outcome(self, host: str) -> Exit:
        channel = self.channel
        if channel.exited:
            return Exit(channel.code, channel.signal, lingers=not channel.finished)
        cause = f"The connection to {host} was lost" if channel.slot.lost else f"{host} ended the channel"
        raise OutcomeUnknown(
            f"{cause} before an exit status came. The command may have run in whole or in part, "
            "and may still be running. It was not repeated.",
            "Check its effects on the host before running it again.",
        )
