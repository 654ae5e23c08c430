"""`longline trust`: a person accepts a rebuilt host's key."""

import sys

import click

from longline.cli.sources import with_sources
from longline.config.sources import Sources
from longline.core.errors import HostKeyChanged, InvalidArgument
from longline.core.text import printable


@click.command(short_help="Accept the new key of a rebuilt host.")
@click.argument("host")
@click.option("--fingerprint", metavar="SHA256:...", help="Accept the key without asking, if it has this fingerprint.")
@with_sources
def trust(host: str, fingerprint: str | None, sources: Sources) -> None:
    """Show the key that HOST presents beside the one on record, and accept it if you agree.

    HOST may also be a jump host, as `jump` or ProxyJump spells it. Only the jump hosts before it are logged in to.
    """
    import asyncio

    from longline.config.load import load_config
    from longline.service.checks import review_key

    review = asyncio.run(review_key(load_config(sources), host))
    click.echo(f"{review.host.name} ({review.host.endpoint})")
    for known in review.known or ["nothing"]:
        click.echo(f"  on record:  {printable(known)}")
    click.echo(f"  shown now:  {review.shown}")
    if fingerprint is not None and fingerprint.strip().rstrip("=") != review.shown.fingerprint:
        raise HostKeyChanged(
            printable(f"The host shows {review.shown}, not {fingerprint}. Nothing was changed."),
            f"Check that yours is the fingerprint of its {review.shown.kind} key. If it is, someone may be "
            "intercepting the connection.",
        )
    if review.trusted:
        click.echo("This key is already trusted.")
        return
    if fingerprint is None:
        _ask()
    review.accept()
    click.echo("The key is recorded. A running server uses it from its next connection.")


def _ask() -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise InvalidArgument(
            "There is no terminal to ask on. Nothing was changed.",
            "Run this in a terminal, or pass --fingerprint with the fingerprint that the host's owner gave you.",
        )
    click.echo("Compare it with what this prints on the host's own console:")
    click.echo("  for key in /etc/ssh/ssh_host_*_key.pub; do ssh-keygen -lf $key; done")
    click.confirm("Trust the key shown now?", abort=True)
