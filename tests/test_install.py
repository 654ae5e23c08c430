"""Longline works as users install it: outside the checkout, with only the dependencies that it declares."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client
from mcp.client.stdio import StdioServerParameters

from tests.rig import Reply, need, write_config

CHECKOUT = Path(__file__).parent.parent
USERS_ENV = dict(os.environ)  # from before the scratch home: pip needs its owner's settings and cache

pytestmark = pytest.mark.timeout(600)


def run(*argv):
    done = subprocess.run(argv, env=USERS_ENV, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def wheel(folder):
    run(sys.executable, "-m", "build", "--outdir", folder, CHECKOUT)  # by way of the sdist, which proves that too
    return next(folder.glob("longline-*.whl"))


def git_url(folder):
    need("git")
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this copy is not a git checkout")
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
async def test_an_installed_copy_runs_a_command(source, embedded, tmp_path):
    venv = tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin" / "python"]
    run(*pip, "install", "--no-compile", "--constraint", CHECKOUT / "constraints.txt", source(tmp_path))
    assert list(venv.glob("lib/*/site-packages/longline/py.typed"))

    config = write_config(tmp_path / "servers.yaml", {"web": embedded.entry()})
    server = StdioServerParameters(command=str(venv / "bin" / "longline"), args=["--config-file", str(config)])
    async with Client(server) as client:
        result = await client.call_tool("ssh_exec", {"command": "echo $((6 * 7)); pwd"})
    reply = Reply.parse(result.content[0].text)
    assert (reply.exit, reply.stdout) == (0, f"42\n{embedded.home}")
