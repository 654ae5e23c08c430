"""`longline undo`: a person lists the changes that agents made to files, and reverts one."""

import sys

import click

from longline.cli.sources import with_sources
from longline.config.sources import Sources
from longline.core.text import printable


@click.command()
@click.argument("change", required=False)
@click.option("--on", "hosts", metavar="HOSTS", help="Only on these hosts: a name, 'web*' or tag:NAME.")
@click.option("--count", "-n", type=click.IntRange(1), default=50, show_default=True, help="How many to list.")
@with_sources
def undo(change: str | None, hosts: str | None, count: int, sources: Sources) -> None:
    """Revert CHANGE, a chg-... id, on the hosts where it was made. Without one, list the changes.

    A file that has changed since is left alone. The exit code is 0 if every host succeeded, else 1.
    """
    from longline.cli.terminal import Terminal, say
    from longline.service.door import Options
    from longline.service.undo import Undo, history

    with Terminal(sources, "undo") as terminal:
        if change is None:
            click.echo(printable(history(terminal.service, None, hosts, count), keep="\n"))
            return
        action = Undo.of(terminal.service, None, change, hosts)
        run = terminal.perform(action.hosts, action, Options())
    for part in run.parts:
        if part.error:
            say(f"longline: {part.host}: {part.error.message}")
            continue
        done = part.result
        way_back = f"; `longline undo {done.change}` reverts that" if done.change else ""
        way_back += f"; that can't be undone, since {done.not_kept}" if done.not_kept else ""
        click.echo(printable(f"{part.host}: {done.summary}{way_back}"))
    sys.exit(128 + terminal.signal if terminal.signal else int(not all(part.succeeded for part in run.parts)))
