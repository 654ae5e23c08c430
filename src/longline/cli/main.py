"""The entry point: which subcommand runs, and how its failure is shown."""

import importlib
import sys

import click

from longline import __version__
from longline.core.errors import LonglineError
from longline.core.text import printable

SUBCOMMANDS = {
    "serve": "Speak MCP on stdin and stdout (the default).",
    "check": "Connect to each host and say how it went.",
    "trust": "Accept the new key of a rebuilt host.",
    "approve": "Decide on the requests that wait for a person.",
    "audit": "Show what was asked, decided and done.",
    "explain": "Show how the guard classes a command.",
    "demo": "Take a tour against a throwaway host.",
}


class _Lazy(click.Group):
    """Each subcommand is `longline.cli.NAME:NAME`, imported only to be run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUBCOMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUBCOMMANDS:
            return None
        command: click.Command = getattr(importlib.import_module(f"longline.cli.{cmd_name}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(SUBCOMMANDS.items()))


@click.group(cls=_Lazy, epilog="Without a command, options are those of `longline serve`.")
@click.version_option(__version__, "--version", "-v", "-V", prog_name="longline")
def longline() -> None:
    """An MCP server through which an AI agent runs commands and moves files on registered SSH hosts."""


def _with_subcommand(args: list[str]) -> list[str]:
    if args and args[0] in (*SUBCOMMANDS, "--help", "--version", "-v", "-V"):
        return args
    if "--check" in args:
        return ["check", *(arg for arg in args if arg != "--check")]
    return ["serve", *args] if not args or args[0].startswith("-") else args


def main() -> None:
    try:
        longline(_with_subcommand(sys.argv[1:]), prog_name="longline")
    except LonglineError as error:
        click.echo(printable(f"longline: {error.message}\n{error.suggestion}".strip(), keep="\n"), err=True)
        sys.exit(1)
