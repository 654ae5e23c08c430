"""`longline approve`: a person decides on what an agent asked for."""

import shutil
import sys
import time
from contextlib import closing

import click

from longline.cli.quoting import quoted, visible
from longline.config.folders import make_state_folder
from longline.core.errors import IdNotFound, InvalidArgument
from longline.core.text import duration
from longline.service.records import Pending, Records

_ANSWERS = {"y": True, "yes": True, "n": False, "no": False}


@click.command()
@click.argument("id_", metavar="[ID]", required=False)
@click.option("--list", "listing", is_flag=True, help="Show what waits, and decide nothing.")
@click.option("--deny", metavar="ID", help="Deny this request without being asked.")
def approve(id_: str | None, listing: bool, deny: str | None) -> None:
    """Show each request that waits for approval, or only ID, and ask about it. Approving needs a terminal."""
    if deny is not None and (id_ or listing):
        raise click.UsageError("--deny takes one id, and nothing else.")
    with closing(Records(make_state_folder())) as records:
        if deny is not None:
            _decide(records, records.find(deny), approved=False)
            return
        waiting = records.pending() if id_ is None else [records.find(id_)]
        if not waiting:
            click.echo("Nothing is waiting for approval.")
        elif not listing and not (sys.stdin and sys.stdin.isatty()):
            raise InvalidArgument(
                "Only a person at a terminal can approve, and stdin is not a terminal. Nothing was approved.",
                "Ask the user to run this command in a terminal of their own. --list and --deny work anywhere.",
            )
        for pending in waiting:
            show_request(pending)
            if not listing and (approved := ask_about(pending)) is not None:
                try:
                    _decide(records, pending, approved)
                except IdNotFound as error:
                    if id_:
                        raise
                    click.echo(error.message)
            click.echo()


def show_request(pending: Pending) -> None:
    request = pending.request
    click.secho(f"{pending.id}, expires in {duration(max(pending.expires - time.time(), 0))}", bold=True)
    click.echo(f"  from:   {visible(request.client[:100]) or 'an unnamed client'} ({visible(request.caller)})")
    click.echo(f"  tool:   {visible(request.tool)}")
    click.echo(f"  hosts:  {visible(', '.join(request.hosts))}")
    click.echo("  why it needs approval:")
    click.echo("\n".join(quoted(request.reason, 4)))
    click.echo("  request:")
    lines = list(quoted(request.shown, 4))
    click.echo("\n".join(lines))
    if len(lines) + 8 > shutil.get_terminal_size().lines:
        click.secho(f"  The request takes {len(lines)} lines. Scroll up and read it from its start.", bold=True)


def ask_about(pending: Pending) -> bool | None:
    hosts = pending.request.hosts
    where = visible(hosts[0]) if len(hosts) == 1 else f"{len(hosts)} hosts"
    _drop_typed_ahead()
    choice = click.Choice([*_ANSWERS, "s", "skip"], case_sensitive=False)
    answer = click.prompt(f"Allow this once on {where}? yes, no or skip", "skip", type=choice, show_choices=False)
    return _ANSWERS.get(answer)


def _drop_typed_ahead() -> None:
    """A second `y`, meant for the last request, must not approve one that has not been read."""
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)


def _decide(records: Records, pending: Pending, approved: bool) -> None:
    records.decide(pending, approved)
    click.echo("Approved. Tell the agent to repeat its call within ten minutes." if approved else "Denied.")
