"""Following, reading and stopping what was started."""

import asyncio
from collections.abc import Sequence
from time import monotonic
from typing import Annotated

from longline.core.errors import InvalidArgument
from longline.core.ids import kind_of
from longline.core.patterns import Pattern
from longline.core.results import Exit
from longline.core.text import size
from longline.service import reading
from longline.service.detached import DetachedPart
from longline.service.runs import Part, Run
from longline.service.selection import select
from longline.tools.call import Call
from longline.tools.render import lines, note, remarks_on, render_excerpt, status
from longline.tools.replies import render_run
from longline.tools.tool import READS, REPLACES, Arg, tool


@tool(title="Read a run's output", hints=READS)
async def ssh_output(
    call: Call,
    run: str,
    host: Annotated[str | None, Arg("Narrows a run on several")] = None,
    offset: Annotated[int | None, Arg("Byte to start at; negative: from the end")] = None,
    grep: Annotated[str | None, Arg("Regex: only matching lines")] = None,
    wait: Annotated[float | None, Arg("Seconds to wait for the end", minimum=0)] = None,
    until: Annotated[str | None, Arg("Regex: stop waiting at a match")] = None,
) -> str:
    """Follow, page or search a run's output, and get its exit code. By default: what you have not seen yet."""
    found = call.service.detached.find(call.caller, run)
    patience = call.service.config.reply_after_s
    give_up = monotonic() + min(patience if wait is None and until else wait or 0, patience)
    parts = _parts_on(call, found, host)
    if len(parts) > 1 and (offset is not None or grep or until):
        raise InvalidArgument(f"That is {len(parts)} hosts of {run}: name one with host to page or search.")
    wanted, awaited = Pattern(grep) if grep else None, Pattern(until) if until else None
    async with call.service.detached.attending(parts, patience):
        if len(parts) == 1:
            await _require_contact(parts[0], give_up - monotonic())
            return await _read(found, parts[0], give_up - monotonic(), offset, wanted, awaited)
        await asyncio.gather(*(reading.follow(part, give_up - monotonic(), None, 0) for part in parts))
        return render_run(found, parts)


async def _read(
    found: Run, part: Part, seconds: float, offset: int | None, wanted: Pattern | None, awaited: Pattern | None
) -> str:
    matched = await reading.follow(part, seconds, awaited, part.seen if offset is None else offset)
    await _require_contact(part, 1 if matched else 0)
    if part.done and not part.output.size and not isinstance(part.result, Exit):
        return render_run(found, [part])
    body = await _matches(part, wanted, offset or 0) if wanted else _page(found, part, offset)
    missed = note("until has not matched") if awaited and not matched else ""
    return lines(status(found, part), body, missed, *remarks_on(found, part))


async def _require_contact(part: Part, seconds: float) -> None:
    if isinstance(part, DetachedPart):
        await part.in_contact(seconds)


def _parts_on(call: Call, run: Run, selector: str | None) -> Sequence[Part]:
    if selector is None:
        return run.parts
    names = {host.name for host in select(call.service.view(call.caller), selector)}
    if parts := [part for part in run.parts if part.host in names]:
        return parts
    raise InvalidArgument(f"{run.id} did not run on {selector[:80]!r}.")


def _page(run: Run, part: Part, offset: int | None) -> str:
    page = reading.unseen(part) if offset is None else reading.page(part, offset)
    total = part.output.size
    more = note(f"bytes {page.start} to {page.end} of {total}; the next offset is {page.end}") * (page.end < total)
    return lines(_gap(page.skipped), render_excerpt(run, page.text) or note("no new output"), more)


async def _matches(part: Part, pattern: Pattern, offset: int) -> str:
    matches = await reading.search(part.output, pattern, offset)
    count = f"{len(matches.lines)} matching line(s), each after its offset"
    summary = count if matches.resume is None else f"the first {count}; search on from offset {matches.resume}"
    return lines(*(f"{at}: {text}" for at, text in matches.lines), _gap(matches.skipped), note(summary))


def _gap(skipped: int) -> str:
    return note(f"{size(skipped)} of the output were past the spool's limit and not kept") if skipped else ""


@tool(title="Stop or close", hints=REPLACES)
async def ssh_close(call: Call, id: str) -> str:  # noqa: A002
    """Stop a run with its processes, close a session, terminal or tunnel, or disconnect a host by its name."""
    if id in call.service.config.hosts or kind_of(id) not in ("run", "ses", "term", "tun"):
        await call.service.disconnect(call.caller, id)
        return f"Disconnected from {id}. The next call connects again."
    if kind_of(id) != "run":
        return f"Closed {id}. {await call.service.close_handle(call.caller, id)}".strip()
    run = await call.service.stop_run(call.caller, id)
    if len(run.parts) > 1:
        return render_run(run)
    part = run.parts[0]
    await _require_contact(part, 0)
    if part.error and part.error.code == "CANCELLED":
        return f"{run.id}: {part.error.message}"
    return lines(f"{run.id} had already ended:" if part.done else "", status(run, part), *remarks_on(run, part))


TOOLS = [ssh_output, ssh_close]
