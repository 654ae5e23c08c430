"""The hosts of an Ansible inventory. One whose address, account or route is in doubt is left out, and named."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from getopt import GetoptError, getopt
from typing import Any

from longline.config import routes, values
from longline.config.ansible import ask_ansible, inputs_of
from longline.config.keys import HOST_KEYS, Entry, read_keys
from longline.config.setting import Setting
from longline.config.ssh_config_match import local_user
from longline.config.text_file import Inputs

# Our key: the option's name in ansible.cfg, then its variables without `ansible_`. The last one that is set wins.
_NAMES = {
    "host": ("host", "host", "ssh_host"),
    "port": ("port", "port", "ssh_port"),
    "username": ("remote_user", "user", "ssh_user"),
    "key_file": ("private_key_file", "private_key_file", "ssh_private_key_file"),
    "passphrase": ("private_key_passphrase", "private_key_passphrase", "ssh_private_key_passphrase"),
    "password": ("password", "password", "ssh_pass", "ssh_password"),
    "sudo_password": ("", "become_password", "become_pass", "sudo_pass"),
}
_SECRETS = ("passphrase", "password", "sudo_password")
_SSH_ARGS = ("ssh_args", "ssh_common_args", "ssh_extra_args")
_OVER_SSH = re.compile(r"(ansible\.(builtin|legacy)\.)?(ssh|smart|paramiko(_ssh)?)")
_TEMPLATE = re.compile(r"\{[{%#]")
_JUMP_BY_COMMAND = re.compile(r"ssh(?: -q)?(?: -W %h:%p(?: -q)? (\w[\w.@-]*)| (\w[\w.@-]*) -W %h:%p)(?: -q)?")
# Options of ssh that change neither where a login goes nor as whom.
_HARMLESS = re.compile(
    "control.*|serveralive.*|compression|loglevel|connecttimeout|connectionattempts|tcpkeepalive|batchmode|forward.*"
    "|.*authentications?|gssapi.*|identitiesonly|checkhostip|updatehostkeys|requesttty|stricthostkeychecking"
)


class _InDoubt(Exception):
    """Says why, naming the variable and never its value."""


def read_inventory(flag: Setting, inputs: Inputs, warnings: list[str]) -> list[Entry]:
    path = values.local_path(flag)
    if not os.path.exists(path):
        raise flag.error(f"there is nothing at {path}", "Correct the path, and make it absolute.")
    place = Setting(None, str(path), "", flag.folder)
    groups, configured = ask_ansible(path, place)
    own = inputs_of(path)
    inputs |= own
    written = b"\n".join(filter(None, own.values()))
    numbers = {found.decode() for found in re.findall(rb"pass\w*[\"']?\s*[:=]\s*(\d+)(?![\w.:])", written)}
    variables = groups.pop("_meta", {}).get("hostvars", {})
    entries, doubts = [], defaultdict(list)
    for name, tags in _tags(groups).items():
        host = _Host(replace(place, key=name), variables.get(name, {}), configured, numbers)
        try:
            found = host.fields() | {"tags": tuple(values.tag(place.holding(tag)) for tag in tags)}
        except _InDoubt as doubt:
            doubts[f"left out, since {doubt}"].append(name)
            continue
        entries.append(Entry(name, host.place, found, "ansible_user", local_user()))
        for doubt_ in host.dropped:
            doubts[doubt_].append(name)
    said = [f"{_some(names)}: {doubt}" for doubt, names in doubts.items()]
    if not entries:
        raise place.error("; ".join(["has no host that Longline can use", *said]), "Check the inventory.")
    warnings += [place.error(text, "").message for text in said]
    return entries


def _some(names: list[str]) -> str:
    return ", ".join(names[:20]) + f" and {len(names) - 20} more" * (len(names) > 20)


def _tags(groups: Mapping[str, Any]) -> dict[str, list[str]]:
    """Each host's groups, and the groups that those are in."""
    tags: dict[str, dict[str, None]] = defaultdict(dict)

    def visit(name: str, around: tuple[str, ...]) -> None:
        group, around = groups.get(name, {}), around if name in ("all", "ungrouped") else (*around, name)
        for host in group.get("hosts", ()):
            tags[_unwrapped(host)] |= dict.fromkeys(around)
        for child in group.get("children", ()):
            visit(_unwrapped(child), around)

    visit("all", ())
    return {host: list(names) for host, names in tags.items()}


def _unwrapped(value: Any) -> Any:
    """Ansible wraps text that it will never render, such as what a cloud's plugin found."""
    return value.get("__ansible_unsafe", value) if isinstance(value, dict) else value


class _Host:
    def __init__(
        self, place: Setting, variables: Mapping[str, Any], configured: Mapping[str, Any], numbers: set[str]
    ) -> None:
        """`numbers` are the passwords that stand in the files as plain digits."""
        self.place = place
        self.dropped: list[str] = []
        self._variables, self._configured, self._numbers = variables, configured, numbers

    def fields(self) -> dict[str, Any]:
        if (connection := self._value("", "connection")) and not _OVER_SSH.fullmatch(connection.text()):
            raise _InDoubt(f"ansible_connection is {connection.text()}, not ssh")
        settings: dict[str, Setting] = {}
        for key, names in _NAMES.items():
            try:
                if setting := self._value(*names, secret=key in _SECRETS):
                    settings[key] = setting
            except _InDoubt as doubt:
                if key not in _SECRETS:
                    raise
                self.dropped.append(f"has no {key}, since {doubt}")
        method = self._variables.get("ansible_become_method", "sudo")
        if method not in ("sudo", "ansible.builtin.sudo") and "sudo_password" in settings:
            del settings["sudo_password"]
            self.dropped.append("has no sudo_password, since ansible_become_method is not sudo")
        return read_keys(settings, HOST_KEYS) | self._from_ssh_args()

    def _value(self, option: str, *names: str, secret: bool = False) -> Setting | None:
        given = {f"{option} in ansible.cfg": self._configured.get(option)}
        given |= {f"ansible_{name}": self._variables.get(f"ansible_{name}") for name in names}
        name, value = next((item for item in reversed(given.items()) if item[1] is not None), ("", ""))
        if isinstance(value, dict) and "__ansible_vault" in value:
            raise _InDoubt(f"{name} is encrypted with Ansible Vault")
        if isinstance(value, str) and _TEMPLATE.search(value):
            raise _InDoubt(f"{name} is a template, which only a play renders")
        value = _unwrapped(value)
        # YAML reads the password 0123 as 83, and only the file can tell that from a true 83.
        if not isinstance(value, str) and (type(value) is not int or (secret and str(value) not in self._numbers)):
            raise _InDoubt(f"{name} is not text; put it in quotes")
        return replace(self.place, value=str(value), key=f"{self.place.key}.{name}") if value != "" else None

    def _from_ssh_args(self) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for setting in filter(None, (self._value(name, name) for name in _SSH_ARGS)):
            name = setting.key.removeprefix(f"{self.place.key}.")
            for option, value in _ssh_options(name, setting.text()):
                if option == "proxycommand" and (jump := _JUMP_BY_COMMAND.fullmatch(" ".join(value.split()))):
                    option, value = "proxyjump", jump[1] or jump[2]
                if option == "proxyjump" or (option, value) == ("proxycommand", "none"):
                    fields.setdefault("jump", replace(routes.jump(setting.holding(value)), from_ssh_config=True))
                elif option == "stricthostkeychecking":
                    fields.setdefault("strict_host_key", value.lower() in ("yes", "true"))
                elif option == "userknownhostsfile":
                    files = (values.local_path(setting.holding(file)) for file in value.split() if file != os.devnull)
                    fields.setdefault("known_hosts_files", tuple(files) or None)
                elif not _HARMLESS.fullmatch(option):
                    raise _InDoubt(f"{name} sets {option}, which Longline reads only from ssh_config")
        return fields


def _ssh_options(name: str, text: str) -> Iterator[tuple[str, str]]:
    """Each as its keyword in lower case, and its value."""
    try:
        options, rest = getopt(shlex.split(text), "AaCqtTvxXYJ:o:")
    except (GetoptError, ValueError) as error:
        flag = f"-{error.opt[:1]}" if isinstance(error, GetoptError) else "an unclosed quote"
        raise _InDoubt(f"{name} has {flag}, which Longline does not read") from None
    if rest:
        raise _InDoubt(f"{name} has a word that is no option")
    for flag, value in options:
        if flag == "-J":
            yield "proxyjump", value
        elif flag == "-o":
            keyword, value, *_ = *re.split(r"\s*[=\s]\s*", value.strip(), maxsplit=1), ""
            yield keyword.lower(), value.strip('"')
