"""The keys of the configuration, a row each, and how a host is built from them."""

import re
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any, NamedTuple, get_args

from longline.config import routes, values
from longline.config.model import Host, Mode, Policy
from longline.config.setting import Setting, closest
from longline.core.errors import ConfigError


class Key(NamedTuple):
    field: str
    """The field of Host, Policy or Config that it sets."""
    read: Callable[[Setting], object]


class Entry(NamedTuple):
    """A host as one source gives it."""

    name: str
    setting: Setting
    """The place that errors point to."""
    found: dict[str, Any]
    user_key: str = "username"
    default_user: str = ""
    """Where neither the entry nor ssh_config names a user. Without one, that is an error."""


HOST_KEYS = {
    "host": Key("address", values.address),
    "port": Key("port", values.port),
    "username": Key("username", values.username),
    "key_file": Key("key_file", values.key_file),
    "passphrase": Key("passphrase", values.secret),
    "password": Key("password", values.secret),
    "agent": Key("agent", values.agent),
    "certificate_file": Key("certificate_files", lambda setting: (values.key_file(setting),)),
    "totp_secret": Key("totp_secret", routes.totp_secret),
    "otp": Key("otp", values.secret),
    "forward_agent": Key("forward_agent", values.boolean),
    "jump": Key("jump", routes.jump),
    "proxy": Key("proxy", routes.proxy),
    "algorithms": Key("algorithms", routes.algorithms),
    "legacy_algorithms": Key("legacy_algorithms", values.boolean),
    "host_key": Key("host_key", values.fingerprint),
    "description": Key("description", values.prose),
    "tags": Key("tags", values.list_of(values.tag)),
    "mode": Key("mode", values.one_of(*get_args(Mode))),
    "allow_sudo": Key("allow_sudo", values.boolean),
    "allow_commands": Key("allow_commands", values.list_of(values.program, frozenset)),
    "allow_patterns": Key("allow_patterns", values.list_of(values.regex)),
    "deny_patterns": Key("deny_patterns", values.list_of(values.regex)),
    "allowed_paths": Key("allowed_paths", values.list_of(values.remote_folder)),
    "transport": Key("transport", values.one_of("exec", "plain", "shell", "device")),
    "shell_ready_timeout": Key("shell_ready_timeout_s", values.seconds),
    "login_steps": Key("login_steps", values.list_of(values.login_step)),
    "prompt": Key("prompt", values.regex),
    "pager": Key("pager", values.regex),
    "enter": Key("enter", values.one_of("lf", "cr")),
    "command_template": Key("command_template", values.template),
    "sudo_password": Key("sudo_password", values.secret),
    "cwd": Key("cwd", values.line),
    "timeout": Key("timeout_s", values.seconds),
    "default_timeout": Key("default_timeout_s", values.seconds),
    "transfer_timeout": Key("transfer_timeout_s", values.seconds),
    "pty": Key("pty", values.boolean),
    "max_output_bytes": Key("max_output_bytes", values.whole_number(0, 2**53)),
    "max_stream_chars": Key("max_stream_chars", values.count),
    "max_read_bytes": Key("max_read_bytes", values.count),
    "local_paths": Key("local_paths", values.list_of(values.local_path)),
    "tunnels": Key("tunnels", values.list_of(values.port)),
    "connect_timeout": Key("connect_timeout_s", values.seconds),
    "keepalive": Key("keepalive_s", values.seconds),
    "keepalive_count": Key("keepalive_count", values.whole_number(1, 1000)),
}

TOP_KEYS = {
    "defaults": Key("defaults", Setting.entries),
    "servers": Key("servers", Setting.entries),
    "http": Key("http", lambda section: section),
    "local_paths": Key("local_paths", values.list_of(values.local_path)),
    "reply_after": Key("reply_after_s", values.seconds),
}

_OTHER_SPELLINGS = {
    "address": "host",
    "hostname": "host",
    "ip": "host",
    "user": "username",
    "identityfile": "key_file",
    "key": "key_file",
    "private_key": "key_file",
    "whitelist": "allow_patterns",
    "blacklist": "deny_patterns",
    "readonly": "mode",
    "hosts": "servers",
}
POLICY_FIELDS = frozenset(field.name for field in fields(Policy))
BINDING_FIELDS = POLICY_FIELDS | {"host_key"}
_ID = re.compile("[a-z]{3,4}-[0-9a-f]{16}")


def read_keys(entries: Mapping[str, Setting], table: Mapping[str, Key]) -> dict[str, Any]:
    """Typed values by field. A key left empty gives None, except a limit: a blank must not lift one."""
    found: dict[str, Any] = {}
    for name, setting in entries.items():
        if name not in table:
            raise _unknown_key(name, setting, table)
        field, read = table[name]
        found[field] = None if setting.value in (None, "") and field not in BINDING_FIELDS else read(setting)
    return found


def build_host(name: str, entry: Setting, found: Mapping[str, Any]) -> Host:
    """A host from what `read_keys` found; `entry` is the place that errors point to."""
    if not name or name != name.strip() or not name.isprintable() or re.search(r"[,*?\[\]]|^-|^tag:", name):
        raise entry.error(
            "this name could not be told from a selector such as `a,b`, `web*` or `tag:prod`",
            "Rename the host, with no , * ? [ or ] in it and no - or tag: at its start.",
        )
    if _ID.fullmatch(name):
        raise entry.error("this name could not be told from the id of a run or session", "Rename the host.")
    given = {field: value for field, value in found.items() if value is not None}
    policy = Policy(**{field: given.pop(field) for field in POLICY_FIELDS & given.keys()})
    if "address" not in given:
        given["address"] = values.address(entry.holding(name))
    if given.get("login_steps") and given.get("transport") not in ("shell", "device"):
        raise entry.error(
            "has login_steps, which only a terminal can take: its commands would run on the first machine instead",
            "Set `transport: shell` or `transport: device`, or `login_steps: []` to drop a default.",
        )
    if given.get("transport") == "shell":  # ssh-mcp-server's entries often have both, and there too the transport wins
        given["pty"] = False
    named = frozenset(given)
    longest = max(given.get("default_timeout_s", 0), given.get("transfer_timeout_s", 0), Host.timeout_s)
    given.setdefault("timeout_s", longest)  # a ceiling that nobody set must not cut a timeout that somebody did
    return Host(name=name, policies=(policy,), given=named, **given)


def _unknown_key(name: str, setting: Setting, table: Mapping[str, Key]) -> ConfigError:
    if setting.value is None and not (name.isidentifier() and closest(name, table)):
        # `{password:abc}` and `{password: a,bc}` both turn a secret into a key that has no value.
        parent = replace(setting, key=setting.key.removesuffix(name).rstrip("."))
        return parent.error(
            "has an unknown key with no value", "Put a space after each colon, and quote a value that holds a comma."
        )
    spellings = {key: key for key in table} | {other: key for other, key in _OTHER_SPELLINGS.items() if key in table}
    if table is TOP_KEYS and name in HOST_KEYS:
        fix = "Move it under `defaults`, or under one host in `servers`."
    elif table is HOST_KEYS and name in TOP_KEYS:
        fix = "Move it to the top level of the file."
    elif near := closest(name, spellings):
        fix = f"Did you mean `{spellings[near]}`?"
    else:
        fix = f"The keys here are: {', '.join(table)}."
    return setting.error("unknown key", fix)
