"""`longline explain`: how the guard classes a command. It needs no host and no configuration, and runs nothing."""

import json
import sys

import click

from longline.core.errors import CommandRefused, InvalidArgument
from longline.core.text import decode, printable
from longline.guard.classify import classify
from longline.guard.verdict import Risk, Scope, Verdict

_MODES = {
    Risk.READ: "runs in every mode, and through ssh_inspect",
    Risk.UNKNOWN: "runs in full and readonly; needs approval in ask; refused in strict",
    Risk.WRITE: "runs in full; needs approval in ask; refused in readonly and strict",
    Risk.CATASTROPHE: "refused in every mode",
}


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--json", "as_json", is_flag=True, help='Print JSON. With no COMMAND, read {"command": ...} lines on stdin.'
)
@click.argument("command", nargs=-1)
def explain(command: tuple[str, ...], as_json: bool) -> None:
    """Show how the guard classes COMMAND, without running it.

    Put the command in single quotes, so that your own shell leaves it alone.
    """
    if command:
        text = " ".join(command)
        click.echo(_json_line(text) if as_json else _describe(text))
    elif as_json:
        _explain_lines()
    else:
        raise click.UsageError("Give a command in quotes, or --json to read JSON Lines on stdin.")


def _describe(command: str) -> str:
    verdict, at_home = classify(command), classify(command, Scope(cwd="~"))
    modes = _MODES[verdict.risk]
    if verdict.elevates and verdict.risk is Risk.READ:
        modes = "needs approval in ask; runs in every other mode"
    rows = {
        "class": verdict.risk.label,
        "rule": verdict.rule,
        "reason": verdict.reason,
        "fragment": verdict.fragment,
        "advice": verdict.advice,
        "elevates": "yes, so it needs allow_sudo" if verdict.elevates else "no",
        "modes": modes,
        "but": f"from the home, where a command starts without cwd, it is a {at_home.risk.label} ({at_home.rule})"
        * (at_home.risk > verdict.risk),
    }
    return "\n".join(f"{name + ':':<10}{printable(value)}" for name, value in rows.items() if value)


def _json_line(command: str) -> str:
    try:
        verdict = classify(command)
    except CommandRefused:
        # Like a catastrophe, a command past a limit is refused in every mode.
        verdict = Verdict(Risk.CATASTROPHE, rule="limit")
    return json.dumps({"class": verdict.risk.label, "elevates": verdict.elevates, "rule": verdict.rule})


def _explain_lines() -> None:
    for number, raw in enumerate(sys.stdin.buffer, 1):
        line = decode(raw).lstrip("\ufeff")
        if not line.strip():
            continue
        try:
            command = json.loads(line)["command"]
        except (ValueError, KeyError, TypeError, RecursionError):
            command = None
        if not isinstance(command, str):
            raise InvalidArgument(f"Line {number} is not a JSON object with a command.", 'Write {"command": "ls"}.')
        click.echo(_json_line(command))
