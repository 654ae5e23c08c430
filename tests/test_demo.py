import os
import signal
import subprocess
from pathlib import Path

import pytest
from mcp import Client
from mcp.client.stdio import StdioServerParameters, stdio_client

from tests.rig import LONGLINE, Reply, alive, until


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """The folder in which the demo makes its own."""
    folder = tmp_path / "tmp"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def test_the_tour_shows_real_replies_and_leaves_nothing(temporary, scratch_home):
    tour = subprocess.run([LONGLINE, "demo"], capture_output=True, text=True)
    assert (tour.returncode, tour.stderr) == (0, ""), tour.stdout
    for shown in ("--- stderr ---", "12345 500 POST", "running (", "COMMAND_TIMEOUT", "HOST_KEY_CHANGED"):
        assert shown in tour.stdout
    for shown in ("2 hosts (web1,web2)", "ssh_session", "COMMAND_REFUSED"):
        assert shown in tour.stdout
    assert len(tour.stdout.splitlines()) < 120
    assert [*temporary.iterdir(), *scratch_home.iterdir(), *Path.cwd().iterdir()] == []
    assert not Path(os.environ["LONGLINE_HOME"]).exists()


async def test_serve_gives_a_client_the_host_and_says_where_commands_run(temporary, tmp_path):
    server = StdioServerParameters(command=LONGLINE, args=["demo", "--serve"], env=dict(os.environ))
    with (tmp_path / "log").open("w") as log:
        async with Client(stdio_client(server, log)) as client:
            hosts = await client.call_tool("ssh_hosts", {})
            result = await client.call_tool("ssh_exec", {"command": "test -f shop/shop.conf && echo $$"})
    assert "run on this machine" in hosts.content[0].text
    assert "run on this machine" in (tmp_path / "log").read_text()
    reply = Reply.parse(result.content[0].text)
    assert reply.exit == 0
    assert not alive(reply.stdout)
    assert list(temporary.iterdir()) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_serve_removes_its_folder_when_signalled(temporary, number):
    with subprocess.Popen([LONGLINE, "demo", "--serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        server.stdin.flush()
        assert server.stdout.readline()
        assert list(temporary.iterdir())
        server.send_signal(number)
        await until(lambda: server.poll() is not None)
    assert list(temporary.iterdir()) == []
