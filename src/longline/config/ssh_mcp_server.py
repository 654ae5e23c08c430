"""ssh-mcp-server's flags, `--ssh` strings and JSON files."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from longline.config import values
from longline.config.json_file import read_json
from longline.config.keys import HOST_KEYS, TOP_KEYS, Entry
from longline.config.setting import Setting, closest
from longline.config.sources import Sources
from longline.config.spellings import Spelling, listed, milliseconds, patterns, read_spelled


def _agent(setting: Setting) -> Setting:
    return replace(setting, value="true") if setting.value == "pageant" else setting


def _socks(setting: Setting) -> Setting:
    if not setting.text().strip().lower().startswith("socks"):
        raise setting.error("must be a socks5:// URL", "Use `proxy` for an HTTP or HTTPS proxy.")
    return setting


JSON_KEYS = {
    "user": Spelling("username"),
    "privateKey": Spelling("key_file"),
    "agent": Spelling("agent", _agent),
    "commandWhitelist": Spelling("allow_patterns", patterns("|")),
    "whitelist": Spelling("allow_patterns", patterns("|")),
    "commandBlacklist": Spelling("deny_patterns", patterns("|")),
    "blacklist": Spelling("deny_patterns", patterns("|")),
    "socksProxy": Spelling("proxy", _socks),
    "allowedLocalPaths": Spelling("local_paths", listed("|")),
    "allowedRemotePaths": Spelling("allowed_paths", listed("|")),
    "transportMode": Spelling("transport"),
    "shellReadyTimeoutMs": Spelling("shell_ready_timeout", milliseconds),
    "commandTemplate": Spelling("command_template"),
    "commandTimeoutMs": Spelling("default_timeout", milliseconds),
    "shellCommandTimeoutMs": Spelling("default_timeout", milliseconds),
    "connectionTimeoutMs": Spelling("connect_timeout", milliseconds),
    "sftpTimeoutMs": Spelling("transfer_timeout", milliseconds),
    "keepaliveIntervalMs": Spelling("keepalive", milliseconds),
    "keepaliveCountMax": Spelling("keepalive_count"),
    "maxOutputBytes": Spelling("max_output_bytes"),
}
_ENTRY_KEYS = {key: Spelling(key) for key in HOST_KEYS} | JSON_KEYS
_KNOWN = {key.lower(): key for key in ("name", "tryKeyboard", *_ENTRY_KEYS)}

HOST_FLAGS = {
    "--host": Spelling("host"),
    "--port": Spelling("port"),
    "--username": Spelling("username"),
    "--password": Spelling("password"),
    "--privateKey": JSON_KEYS["privateKey"],
    "--passphrase": Spelling("passphrase"),
    "--agent": JSON_KEYS["agent"],
    "--proxy": Spelling("proxy"),
    "--socksProxy": JSON_KEYS["socksProxy"],
    "--transport-mode": JSON_KEYS["transportMode"],
    "--shell-ready-timeout": JSON_KEYS["shellReadyTimeoutMs"],
    "--command-template": JSON_KEYS["commandTemplate"],
    "--pty": Spelling("pty"),
}
SHARED_FLAGS = {
    "--whitelist": Spelling("allow_patterns", patterns(",")),
    "--blacklist": Spelling("deny_patterns", patterns(",")),
    "--allowed-remote-paths": Spelling("allowed_paths", listed(",")),
    "--allowed-local-paths": Spelling("local_paths", listed(",")),
}
"""These bind every host, whatever its source."""

_WORDS = {"--host": "HOST", "--port": "PORT", "--username": "USER", "--password": "PASSWORD"}


def read_flags(sources: Sources) -> dict[str, Setting]:
    """Each option but `--ssh`, by its long name. A flag beats the positional word for the same thing."""
    if len(sources.words) > len(_WORDS):
        raise _typed("", "the command line").error(
            "has more words than HOST PORT USER PASSWORD", "Quote a value that holds a space."
        )
    flags = {
        flag: _typed(word, f"argument {label}")
        for (flag, label), word in zip(_WORDS.items(), sources.words, strict=False)
    }
    for flag, given in sources.flags.items():
        if flag in SHARED_FLAGS or flag == "--ssh-hosts":
            flags[flag] = _typed(",".join(filter(None, given)), flag)
        elif flag != "--ssh":
            if len(set(given)) > 1:
                fix = "Give it once. For several hosts, use --ssh, --ssh-hosts or --config-file."
                raise _typed("", flag).error("is given twice", fix)
            flags[flag] = _typed(given[0], flag)
    return {flag: setting for flag, setting in flags.items() if setting.value}


def flag_fields(flags: Mapping[str, Setting], code: Setting | None) -> dict[str, Any]:
    """What the flags say about the hosts of `--host` and `--ssh-hosts`."""
    return read_spelled(flags, HOST_FLAGS) | _second_factor(flags.get("--try-keyboard"), code)


def ssh_entries(sources: Sources, code: Setting | None) -> Iterator[Entry]:
    for number, text in enumerate(sources.flags.get("--ssh", ()), 1):
        place = f"--ssh number {number}"
        entry = read_json(text, place, Path.cwd()) if text.lstrip().startswith("{") else _pairs(text, place)
        yield _entry(entry, None, code)


def is_its_file(root: Setting) -> bool:
    """Whether JSON is a list or a map of hosts, and not Longline's own format. A host may be called `servers`."""
    if not isinstance(root.value, dict):
        return True
    tops = [top.value for name, top in root.value.items() if name in TOP_KEYS]
    return all(isinstance(top, dict) and "host" in top and isinstance(top["host"].value, str) for top in tops)


def file_entries(root: Setting, code: Setting | None) -> list[Entry]:
    if isinstance(root.value, list):
        return [_entry(entry, None, code) for entry in root.value]
    return [_entry(entry, name, code) for name, entry in _fields(root).items()]


def _typed(text: str, place: str, key: str = "") -> Setting:
    return Setting(text, place, key, Path.cwd())


def _pairs(text: str, place: str) -> Setting:
    fields: dict[str, Setting] = {}
    entry = replace(_typed("", place), value=fields)
    for number, part in enumerate(text.split(","), 1):
        key, equals, value = (piece.strip() for piece in part.partition("="))
        if key or equals:
            if not equals or key not in _KNOWN.values():  # it may be the rest of a password, so it is not quoted
                near = closest(key, _KNOWN) if equals else None
                fix = f"Did you mean `{_KNOWN[near]}`?" if near else "Write JSON where a value holds a comma."
                raise entry.error(f"part {number} is not a known key=value", fix)
            if key in fields:
                raise fields[key].error("is set twice", "Remove one of them.")
            fields[key] = _typed(value, place, key)
    return entry


def _fields(entry: Setting) -> dict[str, Setting]:
    if not isinstance(entry.value, dict):
        raise entry.error("must be a JSON object", 'Write a host as {"name": "web", "host": "...", "username": "..."}.')
    # JSON has no comments, so people write them as keys.
    return {
        key: setting
        for key, setting in entry.value.items()
        if isinstance(setting.value, dict) or not (key.startswith(("_", "$", "//", "#")) or key == "comment")
    }


def _entry(entry: Setting, name: str | None, code: Setting | None) -> Entry:
    fields = _fields(entry)
    for key, setting in fields.items():
        if key not in _KNOWN.values():
            near = closest(key, _KNOWN)
            raise setting.error("unknown key", f"Did you mean `{_KNOWN[near]}`?" if near else "Remove it.")
    if name is None and "name" not in fields:
        raise entry.error("has no name", "Add `name`: it is what the model calls the host.")
    # Each transport has its own key for the timeout. Both must be right, and one applies.
    timeouts = {key: fields.pop(key) for key in ("commandTimeoutMs", "shellCommandTimeoutMs") if key in fields}
    by_key = {key: read_spelled({key: setting}, JSON_KEYS) for key, setting in timeouts.items()}
    found = read_spelled(fields, _ENTRY_KEYS) | _second_factor(fields.get("tryKeyboard"), code)
    found |= by_key.get("shellCommandTimeoutMs" if found.get("transport") == "shell" else "commandTimeoutMs", {})
    if "address" not in found:
        raise entry.error("has no host", "Add `host`, with a DNS name, an IP address or an ssh_config alias.")
    return Entry(values.line(fields["name"]) if name is None else name, entry, found)


def _second_factor(try_keyboard: Setting | None, code: Setting | None) -> dict[str, Any]:
    wanted = try_keyboard and try_keyboard.value and values.boolean(try_keyboard)
    return read_spelled({"otp": code}, _ENTRY_KEYS) if wanted and code else {}
