"""What the transports with a single terminal have in common."""

import asyncio
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from time import monotonic

from longline.commands.command import NOT_STARTED, Sink
from longline.commands.interactive_console import Console
from longline.commands.transport import Transport
from longline.config.model import Host
from longline.core.errors import AuthFailed, Unsupported, UnsupportedInShellMode
from longline.core.text import duration
from longline.shell.logins import Login
from longline.ssh.channel import Channel
from longline.ssh.link import Link

BARRED_FOR_S = 60


def unsupported(host: Host, what: str, suggestion: str = "") -> UnsupportedInShellMode:
    return UnsupportedInShellMode(
        f"{host.name} has transport: {host.transport}, which does not support {what}. Nothing was sent.", suggestion
    )


class ConsoleRunner(Transport):
    """Commands queue for the terminal, which is opened when the first needs it and again after a loss."""

    TERM = "xterm"

    def __init__(self, link: Link, on_secret: Callable[[], None], login: Login) -> None:
        super().__init__(link)
        self.known_login = login
        self._on_secret = on_secret
        self._queue = asyncio.Lock()
        self._console: Console | None = None
        self._barred_until = 0.0

    @abstractmethod
    async def _make_ready(self, console: Console) -> None:
        """Bring a new terminal from its last login step to where a command can be typed."""

    @abstractmethod
    def _still_ready(self, console: Console) -> bool:
        """Judging by what the terminal has printed since the last command."""

    async def require_posix(self) -> None:
        if not (await self.login()).unix:
            raise unsupported(self._host, "what needs a POSIX shell")

    async def login(self) -> Login:
        assert self.known_login
        return self.known_login

    def changed(self) -> None:
        """A new login is too dear, and too visible on a bastion, to follow every change."""

    async def close(self) -> None:
        self.epoch += 1
        self._hang_up()

    def _hang_up(self) -> None:
        console, self._console = self._console, None
        if console:
            console.channel.close()

    @asynccontextmanager
    async def _turn(self, sink: Sink) -> AsyncIterator[Console]:
        async with AsyncExitStack() as turn:
            try:
                await turn.enter_async_context(self._queue)
                console = await self._ready_console()
            except asyncio.CancelledError:
                sink.note(NOT_STARTED)
                raise
            try:
                yield console
            finally:
                console.listener = None
                console.forget()

    async def _ready_console(self) -> Console:
        if not (self._console and self._console.open and self._still_ready(self._console)):
            self._hang_up()
            self._console = await self._new_console()
        return self._console

    async def _new_console(self) -> Console:
        if (wait_s := self._barred_until - monotonic()) > 0:
            raise AuthFailed(
                f"The last login to {self._host.name} failed after a login step gave a secret. So that the account "
                f"is not locked, the next is not tried for {duration(wait_s)}.",
                "Ask the user to check login_steps.",
            )
        console = Console(self._host, await Channel.open(self._link))
        try:
            await console.log_in(self.TERM, self._on_secret)
            await self._make_ready(console)
        except BaseException as error:
            console.channel.close()
            if console.gave_secret and isinstance(error, Unsupported):
                self._barred_until = monotonic() + BARRED_FOR_S
            raise
        console.forget()
        return console
