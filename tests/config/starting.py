"""A real `longline` process with exactly the arguments and variables that a test gives it."""

import os
import subprocess
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

from mcp import Client
from mcp.client.stdio import StdioServerParameters, stdio_client

from tests.rig import LONGLINE, Agent


def _environment(env):
    return os.environ | {name: str(value) for name, value in env.items()}


@asynccontextmanager
async def start(*args, **env):
    folder = Path(tempfile.mkdtemp(dir=Path.home().parent))
    server = StdioServerParameters(command=LONGLINE, args=[*map(str, args)], env=_environment(env))
    with (folder / "log").open("w") as log:
        async with Client(stdio_client(server, log)) as client:
            yield Agent(client, folder / "none", Path.cwd(), 0)


def run(*args, **env):
    """The exit status and all that was printed."""
    done = subprocess.run(
        [LONGLINE, *map(str, args)], env=_environment(env), input="", capture_output=True, text=True, timeout=60
    )
    assert "Traceback" not in done.stderr
    return done.returncode, done.stdout + done.stderr


def flags_for(server):
    return "-h", "127.0.0.1", "-p", server.port, "-u", server.username, "-k", server.key_file


def variables_for(server):
    return {"SSH_HOST": "127.0.0.1", "SSH_PORT": server.port, "SSH_USER": server.username, "SSH_KEY": server.key_file}


def json_for(server, **extra):
    login = {"username": server.username, "privateKey": str(server.key_file)}
    return {"host": "127.0.0.1", "port": server.port} | login | extra


async def refused(agent, command, **arguments):
    error = await agent.error("ssh_exec", command=command, **arguments)
    return error["code"] == "COMMAND_REFUSED"
