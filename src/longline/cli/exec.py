"""`longline exec`: a person runs a command through the door that agents use."""

import shlex
import signal
import sys
from typing import TYPE_CHECKING

import click

from longline.cli.sources import with_sources
from longline.config.sources import Sources
from longline.core.errors import CommandTimeout, InvalidArgument, LonglineError, NotRun
from longline.core.text import printable

if TYPE_CHECKING:
    from longline.service.runs import Run

TIMED_OUT = 124
INTERRUPTED = 130
READER_LEFT = 141
NO_RESULT = 255


class _WithCommand(click.Command):
    """`--` is required, since without it an option of the remote command could be taken for one of ours."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = args.index("--") if "--" in args else len(args)
        words = args[at + 1 :]
        if not "".join(words).strip() and "--help" not in args and not ctx.resilient_parsing:
            raise click.UsageError("Put the command after --, as in: longline exec 'web*' -- uptime", ctx)
        rest = super().parse_args(ctx, args[:at])
        ctx.params["command"] = words[0] if len(words) == 1 else shlex.join(words)
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- COMMAND"]


def _positive(_: click.Context, __: click.Parameter, seconds: float | None) -> float | None:
    if seconds is not None and not seconds > 0:
        raise click.BadParameter("It must be a number of seconds above 0.")
    return seconds


@click.command(cls=_WithCommand)
@click.argument("hosts", required=False)
@click.option("--sudo", is_flag=True, help="Run all of it as root.")
@click.option("--batch", type=click.IntRange(1), metavar="N", help="N hosts at a time; halt after a batch that fails.")
@click.option("--timeout", type=float, callback=_positive, metavar="SECONDS", help="Stop it on a host after this long.")
@click.option("--cwd", metavar="PATH", help="The remote directory to run it in.")
@click.option("--stdin", "feed", is_flag=True, help="Read text from stdin, and give it to the command on each host.")
@with_sources
def exec(  # noqa: A001
    hosts: str | None,
    command: str,
    sudo: bool,
    batch: int | None,
    timeout: float | None,
    cwd: str | None,
    feed: bool,
    sources: Sources,
) -> None:
    """Run COMMAND on HOSTS, with the guard, approval, redaction and audit that an agent gets.

    HOSTS is a name, 'web*' or tag:NAME, or several joined by commas. One word after -- is a shell line, as in
    'df -h | tail -1'. Several words are a program and its arguments, and arrive as they are.

    The exit code on one host is the command's. On several it is 0 if all succeeded, else 1. It is 124 after a
    timeout, and 255 if Longline refused the command or a host gave no result.
    """
    from longline.cli.answers import Answers
    from longline.cli.terminal import Terminal
    from longline.service.commands import Execute
    from longline.service.door import Options

    answers = Answers()
    try:
        action = Execute(command, cwd, _read_stdin() if feed else None, sudo=sudo)
        with Terminal(sources, "exec") as terminal:
            run = terminal.perform(hosts, action, Options(timeout, batch=batch), answers.watch)
            answers.conclude(run)
    except LonglineError as error:
        click.echo(printable(f"longline: {error.message}\n{error.suggestion}".strip(), keep="\n"), err=True)
        sys.exit(NO_RESULT)
    except (KeyboardInterrupt, click.Abort):
        sys.exit(INTERRUPTED)
    if terminal.signal:
        sys.exit(128 + terminal.signal)
    sys.exit(READER_LEFT if answers.reader_left and len(run.parts) == 1 else _exit_code(run))


def _read_stdin() -> str:
    try:
        return sys.stdin.buffer.read().decode()
    except UnicodeError:
        raise InvalidArgument("--stdin takes UTF-8 text, and this is not. Nothing was run.") from None


def _exit_code(run: "Run") -> int:
    if errors := [part.error for part in run.parts if part.error and not isinstance(part.error, NotRun)]:
        return TIMED_OUT if all(isinstance(error, CommandTimeout) for error in errors) else NO_RESULT
    if len(run.parts) > 1:
        return int(not all(part.succeeded for part in run.parts))
    ending = run.parts[0].result
    if ending.signal:
        number = signal.Signals.__members__.get(f"SIG{ending.signal}")
        return 128 + number if number else NO_RESULT
    code: int = ending.code or 0
    return code if 0 <= code <= NO_RESULT else 1  # Windows has wider codes, and 256 must not read as success
