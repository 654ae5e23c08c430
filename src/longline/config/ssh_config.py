"""What ssh_config says about a host, as fields of Host.

Only the options named here have any effect, so the file cannot forward an agent or accept a changed host key.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from longline.config import routes, values
from longline.config.route_model import AlgorithmList
from longline.config.ssh_config_match import Lookup
from longline.config.ssh_config_syntax import Block, Line, Patterns, Reader
from longline.core.errors import ConfigError
from longline.core.text import printable

SYSTEM_FILE = Path(os.path.expandvars("%PROGRAMDATA%/ssh/ssh_config") if os.name == "nt" else "/etc/ssh/ssh_config")
_ALGORITHM_OPTIONS = {
    "kexalgorithms": "kex",
    "ciphers": "cipher",
    "hostkeyalgorithms": "serverHostKey",
    "macs": "hmac",
    "pubkeyacceptedalgorithms": "signature",
}
_UNITS_S = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


class SshConfig:
    """The user's file and then the system's; or, as with `ssh -F`, a named file alone."""

    def __init__(self, path: Path | str | None = None) -> None:
        reader = Reader()
        folder = Path(os.path.expanduser("~/.ssh"))
        self._blocks: list[Block] = []
        self._ran: dict[str, bool] = {}
        self.inputs = reader.inputs
        if path is None:
            for file in (folder / "config", SYSTEM_FILE):
                if os.path.isfile(file):
                    self._blocks += reader.read(file, file.parent)
                else:
                    self.inputs[file] = None
        elif str(path) != "none":
            named = Path(os.path.expanduser(path)).absolute()
            if not os.path.exists(named):
                raise ConfigError(printable(f"There is no ssh_config file at {named}."), "Correct the path.")
            self._blocks = reader.read(named, folder, trusted=True)
        self._final_pass = reader.final_pass

    def aliases(self, patterns: str | Iterable[str] = "*") -> list[str]:
        """The names on Host lines that hold no wildcard and match, in the file's order. `!name` leaves one out."""
        items = [patterns] if isinstance(patterns, str) else patterns
        wanted = Patterns([each.strip() for item in items for each in item.split(",")])
        return [name for name in dict.fromkeys(_names(self._blocks, [])) if wanted.match(name)]

    def complete(self, alias: str, found: Mapping[str, Any], default_user: str = "") -> dict[str, Any]:
        """`found`, with what it leaves out filled in. Its `address`, if it has one, is the name that is looked up.

        `default_user` is the user where neither names one; left empty, that is the local user, as for ssh.
        """
        given = {field: value for field, value in found.items() if value is not None}
        alias = given.get("address", alias)
        lookup = Lookup(alias, given.get("username"), given.get("port"), default_user, self._ran)
        lookup.run(self._blocks, final_pass=self._final_pass)
        filled = {"username": default_user or None} | _place(lookup) | _credentials(lookup) | _host_keys(lookup)
        if "jump" not in given and "proxy" not in given:
            filled |= _route(lookup)
        completed = dict(found) | {field: value for field, value in filled.items() if value is not None} | given
        if lookup.hostname != alias.lower():
            line = lookup.first("hostname") or lookup.all("canonicaldomains")[0]
            completed["address"] = values.address(line.setting.holding(lookup.hostname))
        if lists := {each.kind: each for each in (*_algorithms(lookup), *given.get("algorithms", ()))}:
            completed["algorithms"] = tuple(lists.values())
        return completed


def _names(items: Sequence[Line | Block], around: list[Patterns]) -> Iterator[str]:
    for block in items:
        if isinstance(block, Block):
            own = [block.condition] if isinstance(block.condition, Patterns) else []
            for patterns in own:
                yield from (name for name in patterns.names if all(each.match(name) for each in around + own))
            yield from _names(block.body, around + own)


def _place(lookup: Lookup) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if line := lookup.first("user"):
        fields["username"] = values.username(line.setting.holding(line.word()))
    if line := lookup.first("port"):
        fields["port"] = values.port(line.setting.holding(line.word()))
    if (line := lookup.first("connecttimeout")) and (text := line.word().lower()) != "none":
        if not re.fullmatch("([0-9]{1,9}[smhdw])*[0-9]{0,9}", text):
            raise line.setting.error("is not a time", "Write it like 30 or 1m30s.")
        parts = re.findall("([0-9]+)([smhdw]?)", text)
        fields["connect_timeout_s"] = sum(int(count) * _UNITS_S[unit] for count, unit in parts) or None
    return fields


def _credentials(lookup: Lookup) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for keyword, field in (("identityfile", "identity_files"), ("certificatefile", "certificate_files")):
        if lines := lookup.all(keyword):
            fields[field] = _paths(lookup, [(line, line.word()) for line in lines])
    if line := lookup.first("identitiesonly"):
        fields["identities_only"] = values.boolean(line.setting.holding(line.word()))
    if (line := lookup.first("identityagent")) and (text := line.word()) != "SSH_AUTH_SOCK":
        if re.fullmatch(r"\$\w+", text):
            fields["identity_agent"] = os.environ.get(text[1:], "")
        else:
            fields["identity_agent"] = "" if text == "none" else lookup.path(line, text)
    return fields


def _host_keys(lookup: Lookup) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if line := lookup.first("hostkeyalias"):
        if not re.fullmatch(r"[^\s,*?!#@|][^\s,*?!]*", line.word()):
            raise line.setting.error("is not a name that known_hosts can hold", "Write one name, with no wildcard.")
        fields["host_key_alias"] = line.word().lower()
    if lines := lookup.all("userknownhostsfile") + lookup.all("globalknownhostsfile"):
        fields["known_hosts_files"] = _paths(lookup, [(line, word) for line in lines for word in line.words()])
    if line := lookup.first("stricthostkeychecking"):
        choice = values.one_of("yes", "true", "ask", "accept-new", "no", "false", "off")
        fields["strict_host_key"] = choice(line.setting.holding(line.word())) in ("yes", "true")
    return fields


def _paths(lookup: Lookup, words: list[tuple[Line, str]]) -> tuple[Path, ...]:
    paths = (Path(lookup.path(line, word)).absolute() for line, word in words if word.lower() != "none")
    return tuple(dict.fromkeys(paths))


def _route(lookup: Lookup) -> dict[str, Any]:
    line = lookup.first("proxyjump")  # or ProxyCommand: whichever comes first shuts out the other
    if line is None or line.setting.text().lower() == "none":
        return {}
    if line.keyword == "proxycommand":
        return {"proxy_command": lookup.command(line, line.setting.text())}
    return {"jump": replace(routes.jump(line.setting.holding(lookup.path(line, line.word()))), from_ssh_config=True)}


def _algorithms(lookup: Lookup) -> Iterator[AlgorithmList]:
    for keyword, kind in _ALGORITHM_OPTIONS.items():
        if line := lookup.first(keyword):
            text = line.word()
            change = {"+": "append", "^": "prepend", "-": "remove"}.get(text[:1], "only")
            names: dict[str, Any] = {change: tuple(text.lstrip("+^-").split(","))}
            yield AlgorithmList(kind, **names, origin=line.setting.origin, from_ssh_config=True)
