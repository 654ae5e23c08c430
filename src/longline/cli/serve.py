"""`longline serve`."""

import gc
import logging
import os
import sys

import click

from longline.cli.running import log_to_stderr, new_loop
from longline.cli.sources import with_sources
from longline.config.sources import Sources


@click.command()
@click.option("--log-level", type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False))
@with_sources
def serve(sources: Sources, log_level: str | None) -> None:
    """Speak MCP on stdin and stdout. Logs go to stderr."""
    gc.disable()  # importing the SDK makes many objects and no garbage; collecting meanwhile costs a fifth of the start
    from longline.config.load import load_config

    config = load_config(sources)
    log_to_stderr(log_level or "info", config.secrets)
    from longline.server.stdio import serve_stdio

    gc.freeze()
    gc.enable()
    if sys.stdin.isatty():
        click.echo("Longline is waiting for an MCP client on stdin. See `longline --help`; Ctrl-C quits.", err=True)
    new_loop().run_until_complete(serve_stdio(config))
    logging.shutdown()
    os._exit(0)
