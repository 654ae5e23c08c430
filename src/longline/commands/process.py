"""One shell on one channel: from its start to the true account of how it ended."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from longline.core.errors import OutcomeUnknown
from longline.core.results import Exit
from longline.core.text import decode
from longline.shell.framing import Announcement, Markers
from longline.ssh.channel import Channel, Receiver

QUIET_S = 0.5
MAX_LINGER_S = 5


def new_announcement() -> Announcement:
    return Announcement(Markers(secrets.token_hex(6)))


class Process:
    """A shell announces itself, which ends its greeting and gives its pid."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.outer: Announcement | None = None
        """Of the login shell, if it is one that we can talk to."""
        self.inner: Announcement | None = None
        """Of the shell that sudo or a template starts."""
        self.sent = False
        """Whether the command may have reached the host."""
        self.receive: Receiver = lambda data, stderr: None
        self._heard_at = 0.0
        self._changed = asyncio.Event()
        channel.receive = self._received
        channel.on_change = self._changed.set

    def _received(self, data: bytes, stderr: bool) -> None:
        self._heard_at = monotonic()
        for shell in (self.outer, self.inner):
            if shell:
                data = shell.feed(data, stderr)
        if data:
            self.receive(data, stderr)
        self._changed.set()

    @property
    def ready(self) -> bool:
        return bool(self.outer and self.outer.ready) and self.channel.usable and not self.channel.exited

    @property
    def started(self) -> bool:
        return self.sent and (self.outer is None or self.outer.started)

    @property
    def never_started(self) -> bool:
        """Certain only if it was not sent, or the host answered with a refusal.

        A missing announcement proves nothing: an exit status, and even an end of output, can come ahead of it.
        """
        return not self.sent or self.channel.refusal is not None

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
        if channel.exited and not self.started:
            raise OutcomeUnknown(
                f"The shell on {host} ended ({channel.signal or f'exit {channel.code}'}), but its word that the "
                "command was starting never came. The command may have run. It was not repeated.",
                "Check its effects on the host. A start-up file may exit, or redirect the shell's output.",
                output=decode(self.outer.greeting).strip() if self.outer else "",
            )
        if channel.exited:
            return Exit(channel.code, channel.signal, lingers=not channel.finished)
        cause = f"The connection to {host} was lost" if channel.slot.lost else f"{host} ended the channel"
        raise OutcomeUnknown(
            f"{cause} before an exit status came. The command may have run in whole or in part, "
            "and may still be running. It was not repeated.",
            "Check its effects on the host before running it again.",
        )
