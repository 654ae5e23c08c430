"""`longline serve`."""

import gc
import logging
import os
import sys
from dataclasses import replace
from pathlib import Path

import click

from longline import __version__
from longline.cli.running import log_to_stderr, new_loop
from longline.cli.sources import with_sources
from longline.config.sources import Sources


@click.command()
@click.argument("words", nargs=-1, metavar="[HOST [PORT [USER [PASSWORD]]]]")
@click.option("--http", is_flag=True, help="Serve streamable HTTP in place of stdio. It always needs a credential.")
@click.option("--bind", metavar="ADDRESS:PORT", help="Where to listen. Default: 127.0.0.1, and MCP_PORT or 8086.")
@click.option("--public-name", metavar="NAME", multiple=True, help="A name that clients use, as through a tunnel.")
@with_sources
@click.version_option(__version__, "--version", "-v", "-V", prog_name="longline")
def serve(words: tuple[str, ...], sources: Sources, http: bool, bind: str | None, public_name: tuple[str, ...]) -> None:
    """Speak MCP on stdin and stdout, or over HTTP. Logs go to stderr."""
    if not http and (bind or public_name):
        raise click.UsageError("--bind and --public-name need --http.")
    gc.disable()  # importing the SDK makes many objects and no garbage; collecting meanwhile costs a fifth of the start
    from longline.cli.sdk import import_sdk
    from longline.config.load import load_config
    from longline.service.reload import Reloader

    config = load_config(replace(sources, words=words, http=http))
    reloader = Reloader(config)
    import_sdk()
    log_to_stderr(config.log_level, reloader.secrets)
    for warning in config.warnings:
        logging.getLogger(__name__).warning("%s", warning)
    if http:
        from longline.config import http as settings
        from longline.config.setting import Setting
        from longline.server.http import serve_http

        names = frozenset(settings.public_name(Setting(name, "--public-name", "", Path())) for name in public_name)
        serving = serve_http(config, reloader, settings.read_bind(bind, config.http_port), names)
    else:
        from longline.server.stdio import serve_stdio

        if sys.stdin.isatty():
            click.echo("Longline is waiting for an MCP client on stdin. See `longline --help`; Ctrl-C quits.", err=True)
        serving = serve_stdio(config, reloader)
    gc.freeze()
    gc.enable()
    new_loop().run_until_complete(serving)
    logging.shutdown()
    os._exit(0)
