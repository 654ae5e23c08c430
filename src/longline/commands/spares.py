"""Channels made ready before they are needed, which is what makes a command cost one round trip.

A *warm shell* has already read its start-up files and waits for one command. A *blank channel* is open and has run
nothing, so it can't go stale: it serves when no warm shell may be trusted, at the price of the shell's start.
"""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from longline.commands.process import Process, new_announcement
from longline.commands.wrapping import language
from longline.core.tasks import Tasks
from longline.shell.logins import Login
from longline.ssh.channel import Channel
from longline.ssh.link import Link

MAX_WARM = 3
WARM_FOR_S = 60  # someone else may change the start-up files meanwhile
SETTLE_S = 0.2  # changes come in bursts, and each would throw the new shell away
YIELD_S = 0.004  # while sshd starts a shell it passes on no output, so a quick command goes first


class Spares:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._tasks = Tasks()
        self._blank: asyncio.Task[Channel | None] | None = None
        self._warm: deque[tuple[Process, asyncio.TimerHandle]] = deque()
        self._warming = 0
        self._wanted = 0
        self._generation = 0
        self._settling: asyncio.TimerHandle | None = None
        self._holds = 0
        self._put_off: Login | None = None

    def take_shell(self) -> Process | None:
        for entry in list(self._warm):
            process = entry[0]
            if process.ready:
                self._warm.remove(entry)
                entry[1].cancel()
                return process
            if not process.channel.usable or process.channel.exited:
                self._discard(process)
        return None

    async def take_channel(self, *, urgent: bool = False) -> Channel:
        blank, self._blank = self._blank, None
        if blank is not None:
            try:
                channel = await blank
            except asyncio.CancelledError:
                _close_blank(blank)
                raise
            if channel and channel.usable:
                return channel
            _close_blank(blank)
        return await Channel.open(self._link, urgent=urgent)

    def keep_blank(self) -> None:
        if self._blank is None:
            self._blank = self._tasks.start(Channel.open_optional(self._link))

    def keep_warm(self, login: Login, *, more: bool = False) -> None:
        """`more` says that a command found no shell ready, so one more is worth keeping."""
        if self._holds:
            self._put_off = login
            return
        self._wanted = max(1, min(self._wanted + more, MAX_WARM))
        for _ in range(self._wanted - len(self._warm) - self._warming):
            self._warming += 1
            self._tasks.start(self._warm_up(login, self._generation, 0 if more else YIELD_S))

    @contextmanager
    def held(self) -> Iterator[None]:
        """Start no warm shell until after this block. In a fan-out, that would delay the other hosts' answers."""
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1
            if self._put_off:
                self._warm_soon(self._put_off)

    def retire(self, login: Login | None = None) -> None:
        """Drop the warm shells, whose start-up files may have changed. With `login`, start a new one soon."""
        self._generation += 1
        self._wanted = self._warming = 0
        while self._warm:
            self._discard(self._warm[0][0])
        self._warm_soon(login)

    async def close(self) -> None:
        self.retire()
        await self._tasks.close()
        if self._blank:
            _close_blank(self._blank)
            self._blank = None

    def _warm_soon(self, login: Login | None) -> None:
        self._put_off = None
        if self._settling:
            self._settling.cancel()
        if login:
            self._settling = asyncio.get_running_loop().call_later(SETTLE_S, self.keep_warm, login)

    async def _warm_up(self, login: Login, generation: int, delay_s: float) -> None:
        if delay_s:
            await asyncio.sleep(delay_s)
        channel = await Channel.open_optional(self._link) if generation == self._generation else None
        if generation != self._generation:
            if channel:
                channel.close()
            return
        self._warming -= 1
        if channel:
            process = Process(channel)
            self._warm.append((process, asyncio.get_running_loop().call_later(WARM_FOR_S, self._discard, process)))
            process.outer = new_announcement()
            start = channel.start_held if channel.dropbear else channel.start
            await start(language(login, channel).waiting(process.outer.markers))

    def _discard(self, process: Process) -> None:
        entry = next(entry for entry in self._warm if entry[0] is process)
        self._warm.remove(entry)
        entry[1].cancel()
        process.channel.close()


def _close_blank(blank: asyncio.Task[Channel | None]) -> None:
    if blank.done() and not blank.cancelled() and (channel := blank.result()):
        channel.close()
