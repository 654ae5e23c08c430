"""Longline's entry in a client's file. Whatever the user added to an earlier one stays."""

import os
import re
import sys
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path, PureWindowsPath
from typing import Any

from longline.cli.install_clients import Client

AGENT = "SSH_AUTH_SOCK"
_FOLDERS = ("LONGLINE_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME")  # or `longline approve` would use other state


class Foreign(Exception):
    """The earlier entry can't be taken for one that simply starts Longline."""


def own_arguments(client: Client, entry: Any) -> list[str]:
    """What an earlier entry passes to Longline."""
    if not entry:
        return []
    if not isinstance(entry, dict):
        raise Foreign
    command, rest = (
        ([], entry.get("command", [])) if client.one_array else ([entry.get("command")], entry.get("args", []))
    )
    shapes = {list: [rest, entry.get("env_vars", [])], dict: [entry.get(client.env_key) or {}]}
    if not all(isinstance(value, shape) for shape, found in shapes.items() for value in found):
        raise Foreign
    words: list[Any] = [*command, *rest]
    if not words or not all(isinstance(word, str) for word in words):
        raise Foreign
    program = PureWindowsPath(words[0]).stem.lower()  # it splits at both kinds of slash
    if program == "longline":
        return words[1:]
    after = words[2:] if words[1:2] == ["-P"] else words[1:]
    if program.startswith("py") and after[:2] == ["-m", "longline"]:
        return after[2:]
    raise Foreign


def names_hosts(client: Client, entry: Any) -> bool:
    """Whether an earlier entry has its own idea of the configuration, which a default must not override."""
    if own_arguments(client, entry):
        return True
    variables = (entry or {}).get(client.env_key) or {}
    return any(name == "LONGLINE_HOME" or (name.startswith("SSH_") and name != AGENT) for name in variables)


def config_of(client: Client, entry: Any) -> Path | None:
    words = [part for word in own_arguments(client, entry) for part in re.split("(?<=^--config-file)=", word)]
    return next((Path(os.path.expanduser(value)) for flag, value in pairwise(words) if flag == "--config-file"), None)


def build(
    client: Client, earlier: Any, config: Path | None, secrets: Sequence[str], tools: str | None
) -> dict[str, Any]:
    """`secrets` are the variables that the configuration reads."""
    arguments = own_arguments(client, earlier)
    for flag, value in (("--config-file", config), ("--tools", tools)):
        if value:
            arguments = _with_option(arguments, flag, str(value))
    words = [*_launcher(), *arguments]
    entry = dict(earlier or {})
    if client.kind:
        entry["type"] = client.kind
    entry |= {"command": words} if client.one_array else {"command": words[0], "args": words[1:]}

    env = dict(entry.get(client.env_key) or {})
    for name in filter(os.environ.get, () if earlier else _FOLDERS):
        env[name] = str(Path(os.environ[name]).expanduser().absolute())
    wanted = [AGENT] * (sys.platform != "win32" or AGENT in os.environ) + list(secrets)
    missing = [name for name in dict.fromkeys(wanted) if name not in env or (name == AGENT and _is_gone(env[name]))]
    if client.passing == "reference":
        env |= {name: client.reference.replace("NAME", name) for name in missing}
    elif client.passing == "listed":
        listed = entry.get("env_vars", [])
        entry["env_vars"] = listed + [name for name in missing if name not in listed]
    elif client.passing == "value" and AGENT in missing and os.environ.get(AGENT):
        env[AGENT] = os.environ[AGENT]
    return entry | {client.env_key: env} if env else entry


def _launcher() -> list[str]:
    """Links are not followed: the one on PATH outlives an upgrade, and a virtual environment's Python is one."""
    started = Path(sys.argv[0])
    for script in (started, started.with_suffix(".exe")):
        if script.stem == "longline" and script.is_file():
            return [os.path.abspath(script)]
    return [sys.executable, "-P", "-m", "longline"]  # -P: import nothing from the project that the client is in


def _with_option(arguments: list[str], flag: str, value: str) -> list[str]:
    for at, word in enumerate(arguments):
        if word.startswith(f"{flag}="):
            return [*arguments[:at], f"{flag}={value}", *arguments[at + 1 :]]
        if word == flag:
            return [*arguments[: at + 1], value, *arguments[at + 2 :]]
    return [*arguments, flag, value]


def _is_gone(socket: object) -> bool:
    return isinstance(socket, str) and socket.startswith("/") and not os.path.exists(socket)
