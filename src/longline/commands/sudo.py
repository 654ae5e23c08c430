"""Answering sudo's prompt, and nothing else, with the password."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from time import monotonic

from longline.commands.process import Process
from longline.config.model import Host
from longline.core.errors import AuthFailed, LonglineError, PermissionDenied
from longline.core.text import decode
from longline.shell.framing import Announcement

WRONG_FOR_S = 300  # a looping agent must not get the account locked


class Sudo:
    def __init__(self, host: Host, on_secret: Callable[[], None]) -> None:
        self._host = host
        self._on_secret = on_secret
        self._wrong = ("", 0.0)
        self._proved = host.sudo_password is None
        self._guessing = asyncio.Lock()

    @asynccontextmanager
    async def attempt(self) -> AsyncIterator[None]:
        """Around starting sudo. PAM counts even an unanswered prompt towards a lockout, so one call tries at a time."""
        async with AsyncExitStack() as turn:
            if not self._proved:
                await turn.enter_async_context(self._guessing)
            if self._proved:
                await turn.aclose()
            elif monotonic() < self._wrong[1] and await self._password() == self._wrong[0]:
                raise self._wrong_password()
            yield

    async def get_past(self, process: Process, inner: Announcement) -> None:
        """Returns once the shell under sudo has started, or the link is lost. Until then stdin belongs to sudo."""
        await process.until(lambda: inner.started or inner.prompts)
        if inner.prompts and not inner.started:
            password = await self._password()
            process.channel.write(password.encode() + b"\n")
            await process.until(lambda: inner.started or inner.prompts > 1)
            if not inner.started and (inner.prompts > 1 or b"incorrect password" in inner.greeting):
                self._proved, self._wrong = False, (password, monotonic() + WRONG_FOR_S)
                raise self._wrong_password()
        self._proved |= inner.started
        if not inner.started and process.channel.exited:
            raise self._refusal(decode(inner.greeting).replace(inner.markers.prompt, "").strip())

    async def _password(self) -> str:
        assert self._host.sudo_password
        password = await self._host.sudo_password.reveal()
        self._on_secret()
        if "\n" in password:  # the rest would become the command's input
            raise AuthFailed(f"The sudo_password of {self._host.name} has a line break in it. Nothing was run.")
        return password

    def _wrong_password(self) -> LonglineError:
        return AuthFailed(
            f"sudo on {self._host.name} refused the configured password. Nothing was run.",
            "Ask the user to correct sudo_password. The same one is not tried again for five minutes.",
        )

    def _refusal(self, said: str) -> LonglineError:
        if "password is required" in said:
            return AuthFailed(
                f"sudo on {self._host.name} needs a password, and none is configured. Nothing was run.",
                "Ask the user to set sudo_password for this host. If only certain commands are allowed without one, "
                "type sudo before such a command and leave the sudo argument out.",
            )
        return PermissionDenied(f"sudo on {self._host.name} did not start the command.", output=said)
