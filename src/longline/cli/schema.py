"""`longline schema`."""

from importlib.resources import files

import click


@click.command()
def schema() -> None:
    """Print the JSON Schema of servers.yaml, with which an editor completes and checks it."""
    click.echo(files("longline.config").joinpath("servers.schema.json").read_text("utf-8"), nl=False)
