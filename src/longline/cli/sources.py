"""The options that say where configuration comes from, shared by every command that needs hosts."""

import functools
from collections.abc import Callable
from typing import Any

import click

from longline.config.sources import Sources


def with_sources(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the configuration options to a click command, and hand them to it as `sources`."""

    @click.option(
        "--config-file",
        metavar="PATH",
        help="The YAML file of hosts. Default: SSH_SERVERS_FILE, else servers.yaml in Longline's config folder.",
    )
    @functools.wraps(command)
    def with_options(*args: Any, config_file: str | None, **kwargs: Any) -> Any:
        return command(*args, sources=Sources(config_file=config_file), **kwargs)

    return with_options
