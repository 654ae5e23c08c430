"""The variables of @akms/mcp-ssh and mcp-ssh-multi, from the environment and from `.env` files."""

import io
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from longline.config import values
from longline.config.keys import Entry, Key
from longline.config.setting import Setting
from longline.config.spellings import Spelling, listed, milliseconds, patterns, read_spelled
from longline.config.text_file import Inputs, decoded, file_error, read_bytes
from longline.core.errors import ConfigError

Variables = Mapping[str, Setting]

_ONE_HOST = {
    "SSH_HOST": Spelling("host"),
    "SSH_USER": Spelling("username"),
    "SSH_PORT": Spelling("port"),
    "SSH_KEY": Spelling("key_file"),
    "SSH_PASSPHRASE": Spelling("passphrase"),
    "SSH_PASSWORD": Spelling("password"),
    "SSH_HOST_KEY": Spelling("host_key"),
    "SSH_DESCRIPTION": Spelling("description"),
    "SSH_CWD": Spelling("cwd"),
}
"""Read only beside SSH_HOST: alone, they are some other program's."""

POLICY = {
    "SSH_READONLY": Spelling("mode", lambda on: replace(on, value="readonly" if values.boolean(on) else "full")),
    "SSH_ALLOW_SUDO": Spelling("allow_sudo"),
    "SSH_ALLOW_COMMANDS": Spelling("allow_commands", listed(",", "pwd")),
    "SSH_DENY_PATTERNS": Spelling("deny_patterns", patterns(",", ignore_case=True)),
    "SSH_ALLOWED_PATHS": Spelling("allowed_paths", listed(",")),
}
CEILINGS = {
    "SSH_EXEC_TIMEOUT_MS": Spelling("timeout", milliseconds),
    "SSH_MAX_OUTPUT": Spelling("max_stream_chars"),
    "SSH_MAX_READ_BYTES": Spelling("max_read_bytes"),
    "SSH_MAX_OUTPUT_BYTES": Spelling("max_output_bytes", lambda cap: replace(cap, value=str(values.count(cap)))),
}
"""They bind every host; one with a lower limit of its own keeps that."""

FALLBACKS = {
    "SSH_TIMEOUT": Spelling("default_timeout"),
    "SSH_CONNECT_TIMEOUT_MS": Spelling("connect_timeout", milliseconds),
    "SSH_MCP_PASSPHRASE": Spelling("passphrase"),
}
"""For every host that does not say otherwise."""

_LEVELS = ("debug", "info", "warning", "error", "critical", "silent")


def log_level(setting: Setting) -> str:
    return "warning" if setting.text().lower() == "warn" else values.one_of(*_LEVELS)(setting)


_SERVER = {
    "MCP_SERVER_NAME": Key("server_name", values.line),
    "MCP_SERVER_VERSION": Key("server_version", values.line),
    "MCP_PORT": Key("http_port", values.port),
    "MCP_SECRET_PATH": Key("http_path", lambda path: values.secret(replace(path, value=_url_path(path)))),
    "LOG_LEVEL": Key("log_level", log_level),
    "SSH_MCP_LOG_LEVEL": Key("log_level", log_level),
}
_VERBATIM = ("SSH_MCP_PASSPHRASE", "SSH_MCP_2FA_CODE")
_ALL = {*_ONE_HOST, *POLICY, *CEILINGS, *FALLBACKS, *_SERVER, *_VERBATIM}
_ALL |= {"SSH_NAME", "SSH_SERVERS_FILE", "SSH_MCP_ENV_FILE"}
# A project's .env often names its own deployment host and port, which nobody meant to hand to the model.
_FROM_WORKING_DIRECTORY = _ALL - {*_ONE_HOST, "MCP_PORT", "MCP_SECRET_PATH"}


def read_variables(inputs: Inputs, *, multi: bool) -> Variables:
    """The environment wins, then the file that SSH_MCP_ENV_FILE names, then, for mcp-ssh-multi, `./.env`."""
    found = _set({name: Setting(os.environ[name], name, "", Path.cwd()) for name in _ALL if name in os.environ})
    if named := found.get("SSH_MCP_ENV_FILE"):
        found = _env_file(values.existing_file(named), _ALL, inputs) | found
    if multi:
        if (local := Path.cwd() / ".env").is_file():
            found = _env_file(local, _FROM_WORKING_DIRECTORY, inputs) | found
        else:
            inputs[local] = None
    return found


def host_entries(variables: Variables, warnings: list[str]) -> list[Entry]:
    if "SSH_HOST" not in variables:
        if "SSH_HOST_KEY" in variables:
            warnings.append("SSH_HOST_KEY pins nothing without SSH_HOST. Other hosts take the key `host_key`.")
        return []
    found = read_spelled(variables, _ONE_HOST)
    name = variables.get("SSH_NAME")
    return [Entry(name.text() if name else found["address"], name or variables["SSH_HOST"], found, "SSH_USER")]


def server_fields(variables: Variables, warnings: list[str], *, multi: bool) -> dict[str, Any]:
    """Fields of Config. Any program may own LOG_LEVEL or MCP_PORT, so those are fatal only in mcp-ssh-multi's setup."""
    multi = multi or "SSH_SERVERS_FILE" in variables or "SSH_MCP_ENV_FILE" in variables
    found = {}
    for name, (field, read) in _SERVER.items():
        try:
            if name in variables:
                found[field] = read(variables[name])
        except ConfigError as error:
            if name != "SSH_MCP_LOG_LEVEL" and (multi or name not in ("LOG_LEVEL", "MCP_PORT")):
                raise
            warnings.append(f"{error.message} It is passed over. {error.suggestion}")
    return found


def _url_path(setting: Setting) -> str:
    return "/" + values.line(setting).removeprefix("/")


def _set(variables: Variables) -> dict[str, Setting]:
    return {
        name: setting if name in _VERBATIM else replace(setting, value=setting.text().strip())
        for name, setting in variables.items()
        if setting.text().strip()
    }


def _env_file(path: Path, wanted: set[str], inputs: Inputs) -> dict[str, Setting]:
    from dotenv import dotenv_values
    from dotenv.parser import parse_stream

    data = inputs[path] = inputs.get(path) or read_bytes(path)
    text = decoded(data, path)
    places = {}
    for binding in parse_stream(io.StringIO(text)):
        blank = binding.original.string.removesuffix(binding.original.string.lstrip())
        line = binding.original.line + blank.count("\n")
        place = f"{path}:{line}"
        if binding.error or (binding.key and binding.value is None):  # dotenv would skip it, and it may be a limit
            raise file_error(place, "is not a NAME=value line", "Correct it, and close any quote.")
        places[binding.key] = place
    return _set(
        {
            name.upper(): Setting(value or "", places[name], name, path.parent)
            for name, value in dotenv_values(stream=io.StringIO(text)).items()
            if name.upper() in wanted
        }
    )
