"""`longline init`: a first config file, from the hosts of ssh_config."""

import re
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import click

from longline.cli.init_outline import config_path
from longline.cli.install_file import current, save
from longline.core.errors import ConfigError, InvalidArgument
from longline.core.text import printable

if TYPE_CHECKING:
    from longline.config.ssh_config import SshConfig

MODES = {
    "ask": "reads run; a person approves everything else",
    "full": "everything runs, except catastrophes",
    "readonly": "what is known to write is refused",
    "strict": "only what is known to be read-only runs",
}
_TEMPLATE = """\
# The hosts that an agent may use through Longline. `longline check` tries them; `longline schema` lists every key.
# ~/.ssh/config fills in what an entry leaves out. A running server follows edits to this file.

defaults:  # for every host; a host's own value wins
{modes}
  mode: {mode}

# Folders on this machine that uploads and downloads may use, besides the working directory.
# local_paths: [~/deploy]

servers:
{hosts}
  # example:
  #   host: web1.example.com
  #   username: deploy
  #   key_file: ~/.ssh/id_ed25519
  #   description: Storefront             # the agent reads this
  #   tags: [web, prod]                   # so that it can say tag:prod
  #   sudo_password: {{env: WEB_SUDO}}      # or {{file: PATH}}, or {{command: pass show web1}}
  #   allowed_paths: [/var/log, /srv/app] # binds the file tools
"""


@click.command()
@click.option("--hosts", metavar="PATTERNS", help="Take these without asking, as in 'web*,db1,!web9'; '' for none.")
@click.option("--mode", type=click.Choice(list(MODES)), help="What an agent may do on them. Default: ask.")
@click.option("--config-file", metavar="PATH", help="Where to write. Default: where Longline looks by itself.")
@click.option("--force", is_flag=True, help="Replace a file that is there. A backup is kept.")
@click.option("--no-check", is_flag=True, help="Do not log in to the hosts.")
def init(hosts: str | None, mode: str | None, config_file: str | None, force: bool, no_check: bool) -> None:
    """Pick hosts from ~/.ssh/config, write a commented config file that only you can read, and try the logins."""
    from longline.config.ssh_config import SshConfig

    path, asking = config_path(config_file), hosts is None and bool(sys.stdin and sys.stdin.isatty())
    if path.suffix.lower() == ".json":
        raise InvalidArgument(printable(f"init writes YAML, so the file can't be {path}."), "End its name with .yaml.")
    old = current(path)
    if old is not None and not (force or (asking and click.confirm(printable(f"{path} exists. Replace it?")))):
        raise ConfigError(printable(f"{path} exists, and is left as it is."), "Edit it, or replace it with --force.")

    ssh_config = SshConfig()
    if hosts is not None or not ssh_config.aliases():
        chosen = _pick(ssh_config, hosts or "")
    elif asking:
        chosen = _ask_hosts(ssh_config)
    else:
        raise InvalidArgument("There is no terminal to ask on.", "Name the hosts, as in --hosts 'web*,db1' or '*'.")
    if asking and chosen and not mode:
        click.echo("\n".join(f"  {name:9} {meaning}" for name, meaning in MODES.items()))
        mode = click.prompt("What may an agent do?", "ask", type=click.Choice(list(MODES)), show_choices=False)

    data = _compose(ssh_config, chosen, mode or "ask").encode()
    _validate(data)
    backup = save(path, old, data, private=True)
    click.echo(printable(f"Wrote {path}." + f" The file as it was: {backup}" * bool(backup)))
    _conclude(path, bool(chosen), named=bool(config_file), log_in=not no_check)


def _pick(ssh_config: "SshConfig", answer: str, *, numbered: bool = False) -> list[str]:
    names, patterns = ssh_config.aliases(), []
    for term in filter(None, re.split(r"[\s,]+", answer)):
        span = re.fullmatch("([0-9]{1,6})(?:-([0-9]{1,6}))?", term) if numbered else None
        if span and 0 < int(span[1]) <= int(span[2] or span[1]) <= len(names):
            patterns += names[int(span[1]) - 1 : int(span[2] or span[1])]
        elif ssh_config.aliases(term.removeprefix("!")):
            patterns.append(term)
        else:
            raise InvalidArgument(printable(f"No host of ssh_config matches {term}."), "Nothing was written.")
    if patterns and all(pattern.startswith("!") for pattern in patterns):
        patterns.append("*")
    return ssh_config.aliases(patterns) if patterns else []


def _ask_hosts(ssh_config: "SshConfig") -> list[str]:
    names = ssh_config.aliases()
    width = min(max(map(len, names)), 30)
    click.echo("Hosts in your ssh_config:")
    for number, name in enumerate(names, 1):
        try:
            found = ssh_config.complete(name, {})
            place = "@".join(filter(None, (found.get("username"), found.get("address", name))))
        except ConfigError as error:
            place = f"can't be used: {error.message}"
        click.echo(printable(f"{number:4}  {name:{width}}  {place}"))
    while True:
        try:
            return _pick(ssh_config, click.prompt("Which may an agent use? (1 3-5, web*, or *)"), numbered=True)
        except InvalidArgument as error:
            click.echo(error.message)


def _compose(ssh_config: "SshConfig", chosen: list[str], mode: str) -> str:
    import yaml

    from longline.config.ssh_config_match import local_user

    entries = ""
    for name in chosen:
        # An entry that has no user from anywhere logs in as root, where ssh would use the local name.
        user = {} if ssh_config.complete(name, {}).get("username") else {"username": local_user()}
        entry = yaml.safe_dump({name: {"host": name} | user}, allow_unicode=True)
        entries += "".join(f"  {line}\n" for line in entry.splitlines())
    modes = "\n".join(f"  # {name + ':':9} {meaning}" for name, meaning in MODES.items())
    return _TEMPLATE.format(modes=modes, mode=mode, hosts=entries)


def _validate(data: bytes) -> None:
    from longline.config.load import Sources, load_config

    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "servers.yaml")
        draft.write_bytes(data)
        try:
            load_config(Sources(draft))
        except ConfigError as error:
            message = re.sub(rf"{re.escape(str(draft))}(:\d+)?: ", "", error.message)
            raise ConfigError(message, f"Nothing was written. {error.suggestion}") from None


def _conclude(path: Path, has_hosts: bool, *, named: bool, log_in: bool) -> None:
    import shlex

    from longline.cli.check import check

    flag = printable(f" --config-file {shlex.quote(str(path))}") * named
    if not has_hosts:
        click.echo(f"It has no hosts yet. Add them as its example shows, and try them: longline check{flag}")
    try:
        if has_hosts and log_in:
            check.main(["--config-file", str(path)], standalone_mode=False)
    except SystemExit:
        click.echo(f"The file is kept. After a fix, try again: longline check{flag}")
        raise
    finally:
        click.echo(f"To register it with your MCP client: longline install CLIENT{flag}")
