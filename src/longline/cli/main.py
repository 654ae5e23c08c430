"""The entry point: which subcommand runs, and how its failure is shown."""

import gc
import importlib
import re
import sys
from typing import Any

import click

from longline import __version__
from longline.core.errors import LonglineError
from longline.core.text import printable

SUBCOMMANDS = {
    "serve": "Speak MCP on stdio (the default), or with --http.",
    "init": "Write a config file from the hosts of ~/.ssh/config.",
    "install": "Register Longline with an MCP client.",
    "check": "Connect to each host and say how it went.",
    "exec": "Run a command on one host or many.",
    "undo": "List the changes made to files, or revert one.",
    "cp": "Copy files to, from or between hosts.",
    "trust": "Accept the new key of a rebuilt host.",
    "approve": "Decide on the requests that wait for a person.",
    "audit": "Show what was asked, decided and done.",
    "explain": "Show how the guard classes a command.",
    "schema": "Print the JSON Schema of servers.yaml, for editors.",
    "completion": "Print the completion script for bash, zsh or fish.",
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
        if ctx.resilient_parsing:
            from longline.cli.completion import equip

            equip(command)
        return command

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[Any]:
        from click.shell_completion import CompletionItem

        names = [CompletionItem(name, help=text) for name, text in SUBCOMMANDS.items() if name.startswith(incomplete)]
        return names + click.Command.shell_complete(self, ctx, incomplete)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.NoSuchOption as error:
            if error.possibilities or re.fullmatch("--[a-z-]+|-[a-zA-Z]", error.option_name):
                raise
            message = "An argument starts with - and is no option. Give such a password as --password=TEXT."
            raise click.UsageError(message, error.ctx) from None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(SUBCOMMANDS.items()))


@click.group(cls=_Lazy, epilog="Without a command, arguments are those of `longline serve --help`, such as --host.")
@click.version_option(__version__, "--version", "-v", "-V", prog_name="longline")
def longline() -> None:
    """An MCP server through which an AI agent runs commands and moves files on registered SSH hosts."""


def _with_subcommand(args: list[str]) -> list[str]:
    if args and args[0] in (*SUBCOMMANDS, "--help", "--version", "-v", "-V"):
        return args
    if args == ["-h"]:  # with a value, it is the host
        return ["--help"]
    if "--check" in args:
        return ["check", *(arg for arg in args if arg != "--check")]
    return args if _is_mistyped_command(args) else ["serve", *args]


def _is_mistyped_command(args: list[str]) -> bool:
    """A first word is HOST, unless it is nearly a command's name and no PORT or user follows it."""
    if not args or not args[0].isalpha() or "".join(args[1:2]).isdigit() or {"-u", "--username"} & set(args):
        return False
    from longline.config.setting import closest

    return bool(closest(args[0], SUBCOMMANDS) or args[0] in ("help", "version"))


def _allow_many_files() -> None:
    """Each connected host holds a descriptor, and the usual soft limit is 256 or 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        most = 10_240 if sys.platform == "darwin" else 65_536  # macOS refuses more, whatever the hard limit says
        if 0 <= soft < most:
            resource.setrlimit(resource.RLIMIT_NOFILE, (most if hard < 0 else min(most, hard), hard))


def main() -> None:
    _allow_many_files()
    gc.set_threshold(10_000)  # at the usual 700, a large fan-out spends up to 40% of its time in the collector
    try:
        longline(_with_subcommand(sys.argv[1:]), prog_name="longline")
    except LonglineError as error:
        click.echo(printable(f"longline: {error.message}\n{error.suggestion}".strip(), keep="\n"), err=True)
        sys.exit(1)
    finally:
        gc.freeze()  # spares the interpreter a last search of every module for garbage
