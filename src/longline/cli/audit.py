"""`longline audit`: what was asked, what was decided, and how it ended."""

import json
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime

import click
from rich.cells import cell_len

from longline.cli.quoting import quoted, visible
from longline.config.folders import make_state_folder
from longline.core.text import duration
from longline.service.records import Query, Record, Records

DEFAULT_COUNT = 50

_HEADINGS = ("TIME", "CLIENT", "HOST", "TOOL", "DECISION", "OUTCOME", "TOOK")
_FOLLOWING_WIDTHS = (19, 12, 10, 14, 8, 10, 6)
_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def _moment(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if found := re.fullmatch(r"(\d{1,9}) ?([smhdw])", text):
        return time.time() - int(found[1]) * _UNITS_S[found[2]]
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OSError):
        raise click.BadParameter("give an age such as 30m, 2h or 7d, or a time such as 2027-01-31T09:00") from None


@click.command()
@click.option("--host", metavar="GLOB", help="Only this host.")
@click.option("--tool", metavar="GLOB", help="Only this tool.")
@click.option("--caller", metavar="GLOB", help="Only this caller or MCP client.")
@click.option("--since", metavar="WHEN", callback=_moment, help="An age (30m, 2h, 7d), or a local date or time.")
@click.option("--refused", is_flag=True, help="Only what was refused or denied.")
@click.option("--text", help="Only requests that hold this text, or the run with this id.")
@click.option("--count", "-n", type=click.IntRange(0, 1 << 62), help="The last N. [default: 50, or all with --since]")
@click.option("--follow", "-f", is_flag=True, help="Go on to show requests and outcomes as they come.")
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line.")
def audit(
    host: str | None,
    tool: str | None,
    caller: str | None,
    since: float | None,
    refused: bool,
    text: str | None,
    count: int | None,
    follow: bool,
    as_json: bool,
) -> None:
    """Show what agents asked for, what was decided, and how it ended. The newest comes last."""
    query = Query(host, tool, caller, since, refused, text)
    if count is None and since is None:
        count = DEFAULT_COUNT
    with closing(Records(make_state_folder())) as records, suppress(KeyboardInterrupt):
        history = records.history(query, count, follow)
        for line in map(_json, history) if as_json else _table(history, follow):
            click.echo(line)


def _json(record: Record) -> str:
    at = datetime.fromtimestamp(record.time, UTC).isoformat(timespec="milliseconds")
    ending = {"outcome": record.outcome, "exit": record.exit, "seconds": record.seconds}
    return json.dumps({"id": record.id, "time": at} | vars(record.entry) | ending)


def _table(history: Iterator[Record], follow: bool) -> Iterator[str]:
    """The first rows set the columns' widths. A wider cell is never cut: it pushes the others along."""
    first = [] if follow else [record for _, record in zip(range(200), history, strict=False)]
    if not (first or follow):
        yield "Nothing in the audit matches."
        return
    widths = [max(map(cell_len, column)) for column in zip(_HEADINGS, *map(_cells, first), strict=True)]
    widths = list(_FOLLOWING_WIDTHS) if follow else [min(width, 24) for width in widths]
    yield _aligned(_HEADINGS, widths) + "REQUEST"
    for records in (first, history):
        for record in records:
            yield from _row(record, widths)


def _row(record: Record, widths: Sequence[int]) -> Iterator[str]:
    entry = record.entry
    cells = _aligned(_cells(record), widths)
    request = f"(sudo) {entry.request}" if entry.sudo else entry.request
    if (
        cell_len(line := cells + visible(request)) <= shutil.get_terminal_size((160, 24)).columns
        and "\n" not in request
    ):
        yield line
    else:
        yield cells.rstrip()
        yield from quoted(request)
    if entry.stdin:
        yield "  stdin:"
        yield from quoted(entry.stdin.removesuffix("\n"))


def _cells(record: Record) -> list[str]:
    entry = record.entry
    at = datetime.fromtimestamp(record.time).strftime("%Y-%m-%d %H:%M:%S")
    client = entry.client if entry.caller == "local" else f"{entry.caller}/{entry.client}"
    took = duration(record.seconds) if record.seconds else ""
    cells = (client, entry.host, entry.tool, entry.decision, _outcome(record), took)
    # Two spaces part the columns, so no cell may hold them.
    return [at, *(re.sub(" +", " ", visible(cell)).strip() or "-" for cell in cells)]


def _outcome(record: Record) -> str:
    if record.outcome is None:
        return "none yet" if record.entry.admitted else f"not sent: {record.entry.rule}".removesuffix(": ")
    return f"exit {record.exit}" if record.outcome == "exit" else record.outcome


def _aligned(cells: Sequence[str], widths: Sequence[int]) -> str:
    return "".join(
        cell + " " * max(width - cell_len(cell), 0) + "  " for cell, width in zip(cells, widths, strict=True)
    )
