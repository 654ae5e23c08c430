"""`longline install`: register the server with an MCP client."""

import re
from pathlib import Path
from typing import Any

import click

from longline.cli import install_entry
from longline.cli.init_outline import config_path, secret_variables
from longline.cli.install_clients import CLIENTS, Client
from longline.cli.install_document import Document
from longline.cli.install_file import current, save
from longline.config.sources import DIALECTS
from longline.config.text_file import file_error
from longline.core.text import printable


@click.command()
@click.argument("key", metavar="CLIENT", type=click.Choice(list(CLIENTS), case_sensitive=False))
@click.option("--config-file", metavar="PATH", help="The file of hosts. Default: the one that `longline init` writes.")
@click.option("--name", default="longline", help="The entry's name, for a second one with other hosts.")
@click.option("--file", metavar="PATH", help="Edit this file of the client's, such as a project's, not the user's.")
@click.option(
    "--tools", type=click.Choice(list(DIALECTS)), help="Offer this product's tools in place of Longline's own."
)
@click.option("--print", "only_print", is_flag=True, help="Show a new entry, and change nothing.")
def install(
    key: str, config_file: str | None, name: str, file: str | None, tools: str | None, only_print: bool
) -> None:
    """Register Longline with an MCP client. All else in its file stays, and a backup is kept.

    CLIENT is claude-code, claude-desktop, cursor, vscode, codex, gemini or opencode.
    """
    if not re.fullmatch("[A-Za-z0-9_-]{1,40}", name):
        raise click.BadParameter("Clients take up to 40 letters, digits, - and _.", param_hint="--name")
    client, config = CLIENTS[key], config_path(config_file)
    path = Path(file).expanduser().absolute() if file else client.file()
    if only_print:
        entry = install_entry.build(client, None, config, secret_variables(config), tools)
        click.echo(printable(f"For {path}:"), err=True)
        click.echo(Document(path, b"", client.syntax).with_entry(client.section, name, entry), nl=False)
        return

    old = current(path)
    document = Document(path, old or b"", client.syntax)
    earlier = document.section(client.section).get(name)
    try:
        keeps_hosts = install_entry.names_hosts(client, earlier) and not config_file
    except install_entry.Foreign:
        raise file_error(
            path,
            f"has an entry named {name} that does not simply start Longline",
            "Nothing was changed. Remove that entry, or choose another name with --name.",
        ) from None
    if not keeps_hosts:
        _check(config)
    used = install_entry.config_of(client, earlier) if keeps_hosts else config
    secrets = secret_variables(used) if used else []
    entry = install_entry.build(client, earlier, None if keeps_hosts else config, secrets, tools)

    new = document.with_entry(client.section, name, entry)
    if new == old:
        lines = [f"{name} is already up to date in {path}."]
    else:
        backup = save(path, old, new)
        lines = [f"{'Updated' if earlier else 'Added'} {name} in {path}. Restart {client.title} to use it."]
        lines += [f"The file as it was: {backup}"] * bool(backup)
    lines.append(f"Hosts come from {used}." if used else "Its own arguments and variables name the hosts.")
    for line in lines + _cautions(client, entry, secrets):
        click.echo(printable(line))


def _check(config: Path) -> None:
    """A client would only say that the server failed to start."""
    from longline.config.load import Sources, load_config

    if not config.is_file():
        raise file_error(config, "there is no such file", "Run `longline init`, or name yours with --config-file.")
    load_config(Sources(config))


def _cautions(client: Client, entry: dict[str, Any], secrets: list[str]) -> list[str]:
    env = entry.get(client.env_key) or {}
    said = []
    if entry.get("enabled") is False or entry.get("disabled") is True:
        said.append("The entry is switched off in that file, and stays so.")
    if client.passing == "value" and install_entry.AGENT in env:
        said.append(
            f"{client.title} takes only a fixed path for the SSH agent. If yours changes at login, run this again "
            "then, or give the agent a fixed socket."
        )
    if client.passing == "value" and (withheld := [name for name in secrets if name not in env]):
        said.append(
            f"{client.title} will not pass on {', '.join(withheld)}. Give those secrets as "
            "{file: PATH} or {command: ...}."
        )
    return said
