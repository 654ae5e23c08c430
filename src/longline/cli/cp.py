"""`longline cp`: a person copies files through the door that agents use."""

import os
import re
import sys
from typing import TYPE_CHECKING, Any

import click

from longline.cli.sources import with_sources
from longline.config.sources import Sources
from longline.core.errors import ConnectionFailed

if TYPE_CHECKING:
    from longline.service.runs import Run

ATTEMPTS = 5
INTERRUPTED = 130

_REMOTE = re.compile(r"((?:tag:|[^/\\:])+):(.*)", re.DOTALL)


@click.command()
@click.argument("source")
@click.argument("target")
@click.option("--exclude", multiple=True, metavar="PATTERN", help="Leave out what this gitignore pattern matches.")
@click.option("--delete", is_flag=True, help="Remove from the target directory what the source lacks.")
@click.option("-n", "--dry-run", is_flag=True, help="Show what would be done.")
@click.option("-r", "--recursive", is_flag=True, hidden=True, expose_value=False)
@with_sources
def cp(source: str, target: str, exclude: tuple[str, ...], delete: bool, dry_run: bool, sources: Sources) -> None:
    """Copy a file or a directory, with the hosts' policy, approval and audit that an agent gets.

    SOURCE, TARGET or both are HOST:PATH. An upload takes several hosts, as in 'web*:/srv/app'. For a directory,
    TARGET names the resulting directory itself. What is unchanged is skipped. Local credentials are never copied.
    """
    from longline.cli.terminal import Terminal, say
    from longline.service.door import Options
    from longline.service.transfers import Copy, Download, Upload

    (from_host, path), (to_host, to_path) = _place(source), _place(target)
    how: dict[str, Any] = {"exclude": "\n".join(exclude), "delete": delete, "dry_run": dry_run, "by_person": True}
    action: Copy | Download | Upload
    if from_host and to_host:
        action = Copy(from_host, path, to_host, to_path, **how)
    elif from_host:
        action = Download(path, to_path, **how)
    elif to_host:
        action = Upload(path, to_path, **how)
    else:
        raise click.UsageError("Name a host, as in: longline cp ./site web1:/srv/site")
    try:
        with Terminal(sources, "cp") as terminal:
            for left in reversed(range(ATTEMPTS)):
                run = terminal.perform(to_host or from_host, action, Options(one_host=bool(from_host)))
                if terminal.signal or not (left and _was_cut(run)):
                    break
                say("longline: the connection was lost; going on")
    except (KeyboardInterrupt, click.Abort):
        sys.exit(INTERRUPTED)
    for part in run.parts:
        host = f"{part.host}: " * (len(run.parts) > 1)
        if part.error:
            say(f"longline: {host}{part.error.message}\n{part.error.suggestion}".strip())
        else:
            click.echo(host + part.result.text)
            if (written := getattr(part.result, "written", None)) and written.change:
                click.echo(f"To revert it: longline undo {written.change}")
            elif written and written.not_kept:
                click.echo(f"That can't be undone, since {written.not_kept}.")
    sys.exit(128 + terminal.signal if terminal.signal else int(not all(part.succeeded for part in run.parts)))


def _place(text: str) -> tuple[str | None, str]:
    """As for scp, a colon before any slash names a host. A local path starts at the shell's directory."""
    if not text:
        raise click.UsageError("A path must not be empty.")
    if not os.path.splitdrive(text)[0] and (remote := _REMOTE.fullmatch(text)):
        return remote[1], remote[2] or "."
    return None, os.path.join(os.getcwd(), os.path.expanduser(text))


def _was_cut(run: "Run") -> bool:
    return any(isinstance(part.error, ConnectionFailed) and part.job.done for part in run.parts)
