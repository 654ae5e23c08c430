"""The programs under test, and how each is installed."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench import own, programs, servers
from bench.driver import Driver, Server
from bench.driver import environment as environment
from tests.rig import LONGLINE

CHECKOUT = Path(__file__).parent.parent
INSTALLS = CHECKOUT / ".venv-bench"


class Unavailable(Exception):
    """A peer can't be installed here. The others are still measured."""


@dataclass(frozen=True)
class Peer:
    name: str
    install: Callable[[], list[str]]
    """Installs the program if need be, and gives its command line."""
    driver: type[Driver]


def from_pypi(name, version, program, python="3.13"):
    venv = INSTALLS / f"{name}-{version}"
    if not (venv / "bin" / program).exists():
        _install(_find_python(python), "-m", "venv", venv)
        _install(venv / "bin" / "python", "-m", "pip", "install", "--quiet", f"{name}=={version}")
    return [str(venv / "bin" / program)]


def from_npm(name, version):
    folder = INSTALLS / f"{name}-{version}"
    program = folder / "node_modules" / ".bin" / name
    _find("node", "npm")
    if not program.exists():
        quietly = ("--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund", "--silent")
        _install("npm", "install", "--prefix", folder, *quietly, f"{name}@{version}")
    return [str(program)]


def install_multi():
    return from_pypi("mcp-ssh-multi", "0.4.0", "ssh-mcp")


def _install(*argv):
    print(*argv, file=sys.stderr)
    if subprocess.run(argv, stdout=sys.__stderr__).returncode:
        raise Unavailable("its installation failed")


def _find_python(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for python in (*pyenv.glob(f"versions/{version}.*/bin/python"), shutil.which(f"python{version}")):
        if python and subprocess.run([python, "--version"], capture_output=True).returncode == 0:
            return python
    raise Unavailable(f"it needs Python {version}")


def _find(*names):
    for name in names:
        if not shutil.which(name):
            raise Unavailable(f"it needs {name}")
    return list(names[:1])


OURS, MULTI, MASTER, RSYNC, EMPTY = "Longline", "mcp-ssh-multi", "ControlMaster", "rsync", "empty SDK server"

PEERS = [
    Peer(OURS, lambda: [LONGLINE], own.Longline),
    Peer(MULTI, install_multi, servers.Multi),
    Peer("portal-mcp-server", partial(from_pypi, "portal-mcp-server", "4.0.3", "portal-mcp-server"), servers.Portal),
    Peer("ssh-mcp", partial(from_npm, "ssh-mcp", "2.11.0"), servers.SshMcp),
    Peer("mcp-ssh-manager", partial(from_npm, "mcp-ssh-manager", "3.8.5"), servers.Manager),
    Peer(MASTER, partial(_find, "ssh", "scp", "rsync"), programs.ControlMaster),
    Peer(RSYNC, partial(_find, "rsync", "ssh"), programs.Rsync),
    Peer(EMPTY, lambda: [sys.executable, str(CHECKOUT / "bench" / "empty_server.py")], Server),
]

WAYS_IN = [
    Peer("stdio", lambda: [LONGLINE], own.Longline),
    Peer("HTTP", lambda: [LONGLINE], own.OverHttp),
    Peer("`ssh-mcp-server`", lambda: [LONGLINE, "--tools", "ssh-mcp-server"], servers.SshMcpServer),
    Peer("`mcp-ssh-multi`", lambda: [LONGLINE, "--tools", "mcp-ssh-multi"], servers.MultiTools),
    Peer("`akms`", lambda: [LONGLINE, "--tools", "akms"], servers.Akms),
    Peer("Command line", lambda: [LONGLINE], own.CommandLine),
]
