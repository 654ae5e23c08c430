"""Which sources are read, how their hosts add up, and what binds them all."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from longline.config import ssh_mcp_server, values, variables
from longline.config.folders import DEFAULT_FILE, config_folder, make_state_folder
from longline.config.http import read_http
from longline.config.http_credentials import with_credentials
from longline.config.json_file import read_json
from longline.config.jumps import link_jumps
from longline.config.keys import HOST_KEYS, POLICY_FIELDS, TOP_KEYS, Entry, build_host, read_keys
from longline.config.model import Config, Host, Policy
from longline.config.setting import Setting
from longline.config.sources import Sources
from longline.config.spellings import read_spelled
from longline.config.ssh_config import SshConfig
from longline.config.ssh_config_match import local_user
from longline.config.text_file import Inputs, read_bytes
from longline.config.variables import Variables
from longline.config.yaml_file import read_yaml
from longline.core.errors import ConfigError

__all__ = ["Sources", "load_config"]

MULTI_FILE = "ssh_servers.yaml"
# mcp-ssh-multi logs in as root where a file names no user, and its files must mean the same here.
_YAML_USER = "root"


def load_config(sources: Sources, instead: Inputs | None = None) -> Config:
    """The whole configuration, or a ConfigError that names the first wrong setting.

    `instead` stands in for what the config file or an env file holds.
    """
    inputs = dict(instead or {})
    warnings: list[str] = []
    multi = sources.dialect == "mcp-ssh-multi"
    env = variables.read_variables(inputs, multi=multi)
    flags = ssh_mcp_server.read_flags(sources)
    ssh_config = SshConfig(flags["--ssh-config-file"].text() if "--ssh-config-file" in flags else None)
    inputs |= ssh_config.inputs
    code = env.get("SSH_MCP_2FA_CODE")
    others = [
        *ssh_mcp_server.ssh_entries(sources, code),
        *_flag_entries(flags, code, ssh_config),
        *variables.host_entries(env, warnings),
    ]
    if "--inventory" in flags:
        from longline.config.inventory import read_inventory

        others += read_inventory(flags["--inventory"], inputs, warnings)
    unnamed = [Path.cwd() / MULTI_FILE] * multi + [config_folder() / DEFAULT_FILE] * (not others)
    path = _named_file(sources, env) or _first_present(unnamed, inputs)
    entries, top = _read_file(path, code, inputs) if path else ([], {})

    shared = read_spelled(flags, ssh_mcp_server.SHARED_FLAGS)
    top["local_paths"] = (*top.get("local_paths", ()), *shared.pop("local_paths", ()))
    binding = _policies(shared, read_spelled(env, variables.POLICY))
    # The limits in a file's `defaults` reach the hosts of other sources too. Its credentials do not.
    by_default = _policies(top.pop("defaults", {}))
    bound = [(entry, binding) for entry in entries] + [(entry, by_default + binding) for entry in others]
    hosts = link_jumps(_hosts(bound, env, ssh_config), ssh_config)

    top |= variables.server_fields(env, warnings, multi=multi)
    if "--log-level" in flags:
        top["log_level"] = variables.log_level(flags["--log-level"])
    if "http" in top:
        top["http"] = read_http(top["http"])
    config = Config(
        make_state_folder(),
        config_folder(),
        hosts,
        files=(path,) if path else (),
        pre_connect="--pre-connect" in flags,
        dialect=sources.dialect,
        warnings=tuple(warnings),
        sources=sources if path is None or path.is_file() else None,  # a pipe can be read only once
        inputs=inputs,
        **top,
    )
    return with_credentials(config, multi=multi) if sources.http else config


def _named_file(sources: Sources, env: Variables) -> Path | None:
    named = env.get("SSH_SERVERS_FILE")
    if sources.config_file is not None:
        named = Setting(str(sources.config_file), "--config-file", "", Path.cwd())
    if named is None:
        return None
    path = values.local_path(named)
    if not os.path.exists(path) or os.path.isdir(path):
        raise named.error(
            f"there is no file at {path}",
            "Correct the path. Make it absolute: an MCP client may start Longline in any folder.",
        )
    return path


def _first_present(paths: Iterable[Path], inputs: Inputs) -> Path | None:
    for path in paths:
        if os.path.lexists(path):
            return path
        inputs[path] = None
    return None


def _read_file(path: Path, code: Setting | None, inputs: Inputs) -> tuple[list[Entry], dict[str, Any]]:
    """Its hosts, and its top-level settings by field."""
    data = inputs[path] = inputs.get(path) or read_bytes(path)
    try:
        root = read_json(data, str(path), path.parent)
    except ConfigError:
        if path.suffix.lower() == ".json":
            raise
        root = read_yaml(data, path)
    else:
        if ssh_mcp_server.is_its_file(root):
            return ssh_mcp_server.file_entries(read_json(data, str(path), Path.cwd()), code), {}
    top = {field: value for field, value in read_keys(root.entries(), TOP_KEYS).items() if value is not None}
    defaults = top["defaults"] = read_keys(top.get("defaults", {}), HOST_KEYS)
    return [
        Entry(name, entry, defaults | read_keys(entry.entries(), HOST_KEYS), default_user=_YAML_USER)
        for name, entry in top.pop("servers", {}).items()
    ], top


def _flag_entries(flags: Mapping[str, Setting], code: Setting | None, ssh_config: SshConfig) -> list[Entry]:
    found = ssh_mcp_server.flag_fields(flags, code)
    entries = [Entry("default", flags["--host"], found)] if "--host" in flags else []
    if wanted := flags.get("--ssh-hosts"):
        for pattern in filter(None, map(str.strip, wanted.text().split(","))):
            if not pattern.startswith("!") and not ssh_config.aliases(pattern):
                raise wanted.error(
                    f"no Host line of ssh_config has a name that matches {pattern}",
                    "Correct it. Names with wildcards are not offered; reach such a host with --host.",
                )
        entries += [Entry(alias, wanted, found | {"address": alias}) for alias in ssh_config.aliases(wanted.text())]
    if not entries and (idle := [flag for flag in (*ssh_mcp_server.HOST_FLAGS, "--try-keyboard") if flag in flags]):
        raise flags[idle[0]].error(
            "applies to --host or --ssh-hosts, and neither is given",
            "Add one, or move the setting into the entry of the host that it is meant for.",
        )
    return [entry._replace(default_user=local_user()) for entry in entries]


def _policies(*sources: Mapping[str, Any]) -> tuple[Policy, ...]:
    policies = (Policy(**{field: found[field] for field in POLICY_FIELDS & found.keys()}) for found in sources)
    return tuple(policy for policy in policies if policy != Policy())


def _hosts(bound: Iterable[tuple[Entry, tuple[Policy, ...]]], env: Variables, ssh_config: SshConfig) -> dict[str, Host]:
    fallbacks, ceilings = read_spelled(env, variables.FALLBACKS), read_spelled(env, variables.CEILINGS)
    hosts: dict[str, Host] = {}
    places: dict[str, str] = {}
    for (name, setting, own, user_key, default_user), policies in bound:
        if name in hosts:
            raise setting.error(
                f"the name {name} is already taken by the host of {places[name]}", "Rename or remove one of them."
            )
        found = fallbacks | {field: value for field, value in own.items() if value is not None}
        found |= {field: min(found.get(field) or limit, limit) for field, limit in ceilings.items()}
        found = ssh_config.complete(name, found, default_user)
        if not found.get("username"):
            raise setting.error("has no user to log in as", f"Set {user_key}, or User in ssh_config.")
        host = build_host(name, setting, found)
        hosts[name], places[name] = replace(host, policies=host.policies + policies), setting.origin
    return hosts
