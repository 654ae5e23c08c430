"""Ending a command on its host, and finding out whether that worked."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from longline.commands.command import STOPPED, UNCONFIRMED, Command
from longline.commands.process import Process
from longline.commands.wrapping import language
from longline.config.model import Host
from longline.core.errors import LonglineError
from longline.shell.logins import Login

STOP_WITHIN_S = 8

Succeeds = Callable[[Command], Awaitable[bool]]
"""Runs a command on a second channel, ahead of any queue, and says whether it exited 0."""


async def stop(process: Process, command: Command, host: Host, login: Login, succeeds: Succeeds) -> str:
    """Gives the sentence that tells how it went."""
    if process.channel.finished:
        return "It had already ended."
    with suppress(TimeoutError):
        async with asyncio.timeout(STOP_WITHIN_S):
            return STOPPED if await _kill(process, command, host, login, succeeds) else UNCONFIRMED
    process.channel.send_signal("KILL")
    process.channel.slot.distrust()
    return UNCONFIRMED


async def kill_shells(
    command: Command, host: Host, outer: int | None, inner: int | None, script: Callable[[int], str], succeeds: Succeeds
) -> bool:
    """Stop the login's shell `outer` and a template's shell `inner`, with the rights that each takes."""

    async def kills(pid: int | None, *, sudo: bool, templated: bool = False) -> bool:
        with suppress(LonglineError):
            if pid is not None:
                return await succeeds(Command(script(pid), sudo=sudo, templated=templated, changes=False))
        return False

    template = host.command_template if command.templated else None
    # A template may lead into a container or to another machine, and only the same way reaches what runs there.
    reached = not template or await kills(inner, sudo=command.sudo, templated=True)
    if template:  # sudo may be limited to the template's own line, and a refused attempt gets reported
        attempts = [False, True] if "sudo" in template.text else [False]
    else:
        attempts = [True, False] if command.sudo or command.elevates else [False]
    for sudo in attempts:
        if await kills(outer, sudo=sudo):
            return reached
    return False


async def _kill(process: Process, command: Command, host: Host, login: Login, succeeds: Succeeds) -> bool:
    """By a script, since sshd ignores signal requests for root, and Dropbear signals only the shell."""
    await process.until(lambda: process.started)
    outer, inner = (shell.pid if shell else None for shell in (process.outer, process.inner))
    script = partial(language(login, process.channel).stop, hang_up=command.interactive)
    killed = await kill_shells(command, host, outer, inner, script, succeeds)
    if outer is None:
        return await _signal(process) and not (command.templated and host.command_template)
    return killed and await process.ends_within(1)


async def _signal(process: Process) -> bool:
    for signal in ("TERM", "KILL"):
        process.channel.send_signal(signal)
        if await process.ends_within(2):
            break
    return process.channel.exited and process.channel.finished and process.channel.openssh
