"""Which sources are read, and which wins."""

import os
from pathlib import Path

from longline.config.folders import DEFAULT_FILE, config_folder, make_state_folder
from longline.config.jumps import link_jumps
from longline.config.keys import HOST_KEYS, TOP_KEYS, build_host, read_keys
from longline.config.model import Config
from longline.config.sources import Sources
from longline.config.ssh_config import SshConfig
from longline.config.yaml_file import read_yaml
from longline.core.errors import ConfigError
from longline.core.text import printable

__all__ = ["Sources", "load_config"]

# mcp-ssh-multi logs in as root where a file names no user, and its files must mean the same here.
_FILE_DEFAULTS = {"username": "root"}


def load_config(sources: Sources) -> Config:
    """The whole configuration, or a ConfigError that names the first wrong setting."""
    config_dir = config_folder()
    path = _config_file(sources, config_dir)
    if path is None:
        return Config(make_state_folder(), config_dir)
    top = {key: value for key, value in read_keys(read_yaml(path).entries(), TOP_KEYS).items() if value is not None}
    defaults = read_keys(top.pop("defaults", {}), HOST_KEYS)
    ssh_config = SshConfig(None)
    hosts = {}
    for name, entry in top.pop("servers", {}).items():
        found = defaults | read_keys(entry.entries(), HOST_KEYS)
        hosts[name] = build_host(name, entry, ssh_config.complete(name, found, _FILE_DEFAULTS["username"]))
    hosts = link_jumps(hosts, ssh_config)
    return Config(make_state_folder(), config_dir, hosts, files=(path,), **top)


def _config_file(sources: Sources, config_dir: Path) -> Path | None:
    named = {"--config-file": sources.config_file, "SSH_SERVERS_FILE": os.environ.get("SSH_SERVERS_FILE") or None}
    for source, name in named.items():
        if name is not None:
            path = Path(os.path.expanduser(name)).absolute()
            if not os.path.exists(path) or os.path.isdir(path):
                raise ConfigError(
                    printable(f"{source}: there is no file at {path}."),
                    "Correct the path. Make it absolute: an MCP client may start Longline in any folder.",
                )
            return path
    default = config_dir / DEFAULT_FILE
    return default if os.path.lexists(default) else None
