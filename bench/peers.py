"""The servers under test: how each is installed, started and asked to run a command."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.client import StdioClient
from tests.rig import LONGLINE, Reply, write_config

HOST = "bench"
CHECKOUT = Path(__file__).parent.parent


class Unavailable(Exception):
    """A peer can't be installed here. The others are still measured."""


@dataclass(frozen=True)
class Peer:
    name: str
    install: Callable[[], list[str]]
    """Installs the server if need be, and gives its command line."""
    run: Callable[[StdioClient, str], tuple[int, str]] | None = None
    """Runs a command, and gives its exit code and stdout."""


def environment(folder, entries):
    """A scratch home with a servers file, which Longline and mcp-ssh-multi both read."""
    servers = write_config(folder / "servers.yaml", entries)
    return {"PATH": os.environ["PATH"], "HOME": str(folder), "SSH_SERVERS_FILE": str(servers)}


def from_pypi(requirement, program, python):
    venv = CHECKOUT / ".venv-bench" / requirement.replace("==", "-")
    if not (venv / "bin" / program).exists():
        print(f"Installing {requirement}", file=sys.stderr)
        subprocess.run([_find_python(python), "-m", "venv", venv], check=True)
        subprocess.run([venv / "bin" / "python", "-m", "pip", "install", "--quiet", requirement], check=True)
    return [str(venv / "bin" / program)]


def install_multi():
    return from_pypi("mcp-ssh-multi==0.4.0", "ssh-mcp", python="3.13")


def _find_python(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for python in (*pyenv.glob(f"versions/{version}.*/bin/python"), shutil.which(f"python{version}")):
        if python and subprocess.run([python, "--version"], capture_output=True).returncode == 0:
            return python
    raise Unavailable(f"it needs Python {version}")


def _find(name):
    if program := shutil.which(name):
        return [program]
    raise Unavailable("it is not installed")


def _run_on_longline(client, command, **arguments):
    reply = Reply.parse(client.call("ssh_exec", host=HOST, command=command, **arguments))
    return reply.exit, reply.stdout


def _run_on_multi(client, command):
    reply = json.loads(client.call("ssh_execute", server_name=HOST, command=command))
    return reply["exit_code"], reply["stdout"].removesuffix("\n")


PEERS = [
    Peer("Longline", lambda: [LONGLINE], _run_on_longline),
    Peer("mcp-ssh-multi", install_multi, _run_on_multi),
    Peer("empty SDK server", lambda: [sys.executable, str(CHECKOUT / "bench" / "empty_server.py")]),
    Peer("parallel ssh", lambda: _find("ssh")),
    Peer("rsync", lambda: _find("rsync")),
]
