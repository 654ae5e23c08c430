"""Where the config file is, and a glance at it that runs nothing: no `Match exec`, inventory or secret's command."""

import os
from collections.abc import Iterator
from pathlib import Path

from longline.config.folders import DEFAULT_FILE, config_folder
from longline.config.setting import Setting
from longline.config.text_file import read_bytes
from longline.core.errors import ConfigError


def config_path(named: str | None) -> Path:
    path = named or os.environ.get("SSH_SERVERS_FILE") or config_folder() / DEFAULT_FILE
    return Path(os.path.abspath(os.path.expanduser(path)))


def host_names(path: Path) -> list[str]:
    return list(_members(_members(_glance(path)).get("servers")))


def secret_variables(path: Path) -> list[str]:
    """Those that the hosts' `{env: NAME}` secrets name."""

    def within(setting: Setting | None) -> Iterator[str]:
        members = _members(setting)
        if members.keys() == {"env"} and isinstance(name := members["env"].value, str):
            yield name
        for inner in setting.value if setting and isinstance(setting.value, list) else members.values():
            yield from within(inner)

    top = _members(_glance(path))
    return list(dict.fromkeys([*within(top.get("defaults")), *within(top.get("servers"))]))


def _glance(path: Path) -> Setting | None:
    from longline.config.yaml_file import read_yaml

    try:
        return read_yaml(read_bytes(path), path) if os.path.isfile(path) else None
    except ConfigError:
        return None


def _members(setting: Setting | None) -> dict[str, Setting]:
    return setting.value if setting and isinstance(setting.value, dict) else {}
