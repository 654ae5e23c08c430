import subprocess
import tempfile
from pathlib import Path

import asyncssh
import pytest

from tests.config.dialing import Desk
from tests.rig import need, until


@pytest.fixture
async def ssh_agent(monkeypatch):
    """Starts an agent of the test's own, and gives a function that adds a key to it."""
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        path = Path(folder, "agent")
        with subprocess.Popen([need("ssh-agent"), "-D", "-a", path], stdout=subprocess.DEVNULL) as process:
            await until(path.exists)
            monkeypatch.setenv("SSH_AUTH_SOCK", str(path))

            async def add(key_file, passphrase=None):
                async with asyncssh.connect_agent(str(path)) as agent:
                    await agent.add_keys([asyncssh.read_private_key(key_file, passphrase)])

            yield add
            process.terminate()


@pytest.fixture
async def desk():
    """Makes a Desk, and leaves its jump hosts after the test."""
    made = []

    def make(**servers):
        made.append(Desk(**servers))
        return made[-1]

    yield make
    for each in made:
        await each.dialer.close()


@pytest.fixture
def ssh_config(scratch_home):
    """Writes the scratch home's ~/.ssh/config, or a file beside it."""

    def write(text, name="config"):
        path = scratch_home / ".ssh" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path

    return write
