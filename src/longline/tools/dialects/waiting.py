"""Calls that wait for their work to end. No dialect has a tool with which to come back for a run."""

import math
from dataclasses import dataclass
from typing import TypeVar, cast

from longline.config.model import Host
from longline.core.errors import CommandTimeout, HostNotFound, LonglineError
from longline.core.output import SPOOL_BYTES, Capture, show
from longline.core.results import Exit
from longline.core.text import whole_characters
from longline.service.action import Action
from longline.service.commands import Execute
from longline.service.door import Options
from longline.service.runs import Part, Run
from longline.service.selection import how_to_register
from longline.service.sessions import OpenSession, SessionHandle
from longline.tools.call import Call

R = TypeVar("R")


def host_named(call: Call, name: str | None) -> Host:
    """By its exact name, since no dialect has patterns. Without one, the first."""
    config = call.service.view(call.caller)
    if not config.hosts:
        raise HostNotFound("No host is registered.", how_to_register(config))
    if name is None:
        return next(iter(config.hosts.values()))
    if name not in config.hosts:
        call.service.gate.note(call.caller, name[:200], "", "refused", "unknown-host")
        raise HostNotFound(f"No host is registered as {name[:200]!r}.", "ssh_hosts gives the names.")
    return config.hosts[name]


async def perform(call: Call, host: Host, action: Action[R], timeout_s: float | None = None) -> R:
    part = await _end_of(call, await _start(call, host, action, timeout_s))
    if part.error:
        raise part.error
    return cast(R, part.result)


async def open_session(call: Call, host: Host, cwd: str | None, timeout_s: float) -> SessionHandle:
    opened = await perform(call, host, OpenSession(cwd, carried=True), timeout_s)
    return call.service.registry.handle(call.caller, opened.id, SessionHandle)


@dataclass(frozen=True)
class Ran:
    """A command that has ended, with an exit or with an error."""

    stdout: str
    stderr: str
    cut: bool
    exit: Exit
    error: LonglineError | None
    seconds: float
    notes: list[str]


async def execute(
    call: Call,
    host: Host,
    action: Execute,
    timeout_s: float,
    max_bytes: int,
    *,
    max_chars: int | None = None,
    can_raise_timeout: bool = False,
) -> Ran:
    """Keeps the start of the output: `max_bytes` in all unless the host says otherwise, and `max_chars` a stream."""
    max_bytes = max_bytes if host.max_output_bytes is None else host.max_output_bytes
    max_chars = host.max_stream_chars or max_chars or SPOOL_BYTES
    kept = Capture(max_bytes, 4 * max_chars)
    run = await _start(call, host, action, timeout_s)
    run.parts[0].output.tap = kept.add
    part = await _end_of(call, run)
    if isinstance(part.error, CommandTimeout) and not can_raise_timeout:
        part.error.suggestion = ""
    stdout, stderr = (show(whole_characters(bytes(data)) if kept.omitted else bytes(data)) for data in kept.streams)
    cut = bool(kept.omitted) or max(len(stdout), len(stderr)) > max_chars
    exit_: Exit = part.result or Exit()
    notes = part.output.notes + ["a background child lives on; what it prints from now on is discarded"] * exit_.lingers
    return Ran(stdout[:max_chars], stderr[:max_chars], cut, exit_, part.error, part.seconds, notes)


async def _start(call: Call, host: Host, action: Action[R], timeout_s: float | None) -> Run:
    return await call.service.start(call.caller, host.name, action, Options(timeout_s, one_host=True))


async def _end_of(call: Call, run: Run) -> Part:
    await call.wait(run, math.inf)
    call.service.registry.forget(run)
    return run.parts[0]
