"""`longline check`: does each host accept its login?"""

from typing import TYPE_CHECKING

import click

from longline.cli.sources import split_words, with_sources
from longline.config.sources import Sources
from longline.core.errors import LonglineError
from longline.core.text import duration, printable

if TYPE_CHECKING:
    from longline.config.model import Host
    from longline.service.checks import Reached


@click.command(short_help="Log in to each host and report how it went.")
@click.argument("hosts", nargs=-1)
@with_sources
def check(hosts: tuple[str, ...], sources: Sources) -> None:
    """Log in to each host, and print how it went or what to fix. Runs no command. Exits 1 if any host fails.

    HOSTS are names, patterns such as 'web*', or tag:NAME. The default is every host. HOST PORT USER PASSWORD
    is taken as `longline serve` takes it.
    """
    import asyncio

    from longline.config.load import load_config

    hosts, sources = split_words(hosts, sources)
    config = load_config(sources)
    for warning in config.warnings:
        click.echo(f"warning: {warning}", err=True)

    from longline.service.checks import check_hosts

    width = min(max(map(len, config.hosts), default=0), 30)
    reached, total = asyncio.run(check_hosts(config, ",".join(hosts), lambda *result: _print(width, *result)))
    click.echo(f"{reached} of {total} {'host' if total == 1 else 'hosts'} reached.")
    if reached < total:
        raise SystemExit(1)


def _print(width: int, host: "Host", outcome: "Reached | LonglineError") -> None:
    if isinstance(outcome, LonglineError):
        click.echo(f"{click.style('FAIL', fg='red')}  {host.name:{width}}  {outcome.code}")
        click.echo(f"      {printable(outcome.message)}\n      Fix: {printable(outcome.suggestion)}")
        return
    account = f"{host.username}@" if host.username else ""
    through = "".join(f" via {hop.name}" for hop in host.route[:-1])
    facts = f"{account}{host.endpoint}{through}  {outcome.method}  {duration(outcome.seconds)}  {outcome.fingerprint}"
    note = "  (first use: key recorded)" if outcome.first_use else ""
    click.echo(f"{click.style('ok', fg='green')}    {host.name:{width}}  {printable(facts)}{note}")
