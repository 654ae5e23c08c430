"""`longline serve`."""

import gc
import logging
import os
import sys
from dataclasses import replace

import click

from longline import __version__
from longline.cli.running import log_to_stderr, new_loop
from longline.cli.sources import with_sources
from longline.config.sources import Sources


@click.command()
@click.argument("words", nargs=-1, metavar="[HOST [PORT [USER [PASSWORD]]]]")
@with_sources
@click.version_option(__version__, "--version", "-v", "-V", prog_name="longline")
def serve(words: tuple[str, ...], sources: Sources) -> None:
    """Speak MCP on stdin and stdout. Logs go to stderr."""
    gc.disable()  # importing the SDK makes many objects and no garbage; collecting meanwhile costs a fifth of the start
    from longline.config.load import load_config
    from longline.service.reload import Reloader

    config = load_config(replace(sources, words=words))
    reloader = Reloader(config)
    log_to_stderr(config.log_level, reloader.secrets)
    for warning in config.warnings:
        logging.getLogger(__name__).warning("%s", warning)
    from longline.server.stdio import serve_stdio

    gc.freeze()
    gc.enable()
    if sys.stdin.isatty():
        click.echo("Longline is waiting for an MCP client on stdin. See `longline --help`; Ctrl-C quits.", err=True)
    new_loop().run_until_complete(serve_stdio(config, reloader))
    logging.shutdown()
    os._exit(0)
