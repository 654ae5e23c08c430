"""The options that say where configuration comes from, shared by every command that needs hosts."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import click

from longline.config.sources import DIALECTS, Sources

# The spellings, the name of the value (none for a switch) and the help. config/ reads and checks the values.
_OPTIONS = (
    ("--ssh", "ENTRY", "A host, as JSON or as name=web,host=...,user=... May be repeated."),
    ("--ssh-hosts", "PATTERNS", "Offer these hosts of ssh_config, as in 'web*,db1'."),
    ("-i --inventory", "PATH", "Offer the hosts of this Ansible inventory, with its groups as tags."),
    ("--ssh-config-file", "PATH", "Read this in place of ~/.ssh/config."),
    ("-h --host", "HOST", "One host, named `default`: an address or an ssh_config alias."),
    ("-p --port", "PORT", "Its port."),
    ("-u --username", "USER", "Its account."),
    ("-w --password", "TEXT", "Its password. Other users can see a command line: prefer a file."),
    ("-k --privateKey", "PATH", "Its private key."),
    ("-P --passphrase", "TEXT", "The key's passphrase. Default: SSH_MCP_PASSPHRASE."),
    ("-a --agent", "SOCKET", "Its agent's socket, or pageant."),
    ("--try-keyboard", None, "Answer its second factor with SSH_MCP_2FA_CODE."),
    ("--proxy", "URL", "Reach it through a socks5://, http:// or https:// proxy."),
    ("-s --socksProxy", "URL", "The same, for SOCKS5 only."),
    ("--transport-mode", "MODE", "exec, plain, shell or device."),
    ("--shell-ready-timeout", "MS", "How long its shell may take to start."),
    ("--command-template", "TEXT", "Wrap its commands, as in: sudo sh -c <quotedCommand>"),
    ("--pty", None, "Give its commands a terminal by default."),
    ("-W --whitelist", "REGEXES", "On every host, run only commands that match one of these."),
    ("-B --blacklist", "REGEXES", "On every host, refuse commands that match one of these."),
    ("--allowed-remote-paths", "PATHS", "On every host, keep the file tools in these folders."),
    ("--allowed-local-paths", "PATHS", "More local folders that transfers may use."),
    ("--pre-connect", None, "When serving, log in to every host at the start."),
    ("--log-level", "LEVEL", "When serving: debug, info, warning, error, critical or silent."),
)
_ABOUT_ONE_HOST = frozenset({"--port", "--username", "--password", "--privateKey", "--agent"})


def with_sources(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the configuration options to a click command, and hand them to it as `sources`."""

    @functools.wraps(command)
    def with_options(*args: Any, config_file: tuple[str, ...], tools: str | None, **kwargs: Any) -> Any:
        if len(config_file) > 1:
            raise click.UsageError("--config-file is given twice. Put the hosts in one file.")
        given = {names.split()[-1]: kwargs.pop(f"option_{index}") for index, (names, *_) in enumerate(_OPTIONS)}
        flags = {flag: ("true",) if value is True else value for flag, value in given.items() if value}
        return command(*args, sources=Sources(next(iter(config_file), None), flags, dialect=tools), **kwargs)

    for index, (names, metavar, text) in reversed(list(enumerate(_OPTIONS))):
        kind: dict[str, Any] = {"metavar": metavar, "multiple": True} if metavar else {"is_flag": True}
        click.option(*names.split(), f"option_{index}", help=text, **kind)(with_options)
    offer = "When serving, offer this product's tools in place of Longline's own."
    click.option("--tools", type=click.Choice(list(DIALECTS)), help=offer)(with_options)
    return click.option(
        "--config-file",
        metavar="PATH",
        multiple=True,
        help="A YAML or JSON file of hosts. Default: SSH_SERVERS_FILE, else servers.yaml in Longline's config folder.",
    )(with_options)


def split_words(words: tuple[str, ...], sources: Sources) -> tuple[tuple[str, ...], Sources]:
    """For a command whose words select hosts, unless they are plainly HOST PORT USER PASSWORD."""
    hostless = not {"--host", "--ssh-hosts"} & sources.flags.keys()
    if (len(words) > 1 and words[1].isdigit()) or (hostless and _ABOUT_ONE_HOST & sources.flags.keys()):
        return (), replace(sources, words=words)
    return words, sources
