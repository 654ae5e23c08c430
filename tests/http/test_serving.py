"""HTTP as it is deployed: with TLS, behind a proxy, under load, and shutting down."""

import asyncio
import re
import socket
import ssl
import subprocess
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from longline.server.front import MAX_REQUESTS_A_CALLER
from tests.rig import alive, free_port, need, until
from tests.rig.served import TOKEN

ERAS = pytest.mark.parametrize("mode", ["auto", "legacy"])
DEPLOYMENT = Path(__file__).parents[2] / "docs" / "deployment.md"


@pytest.fixture
def certificate(tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    command = [
        need("openssl"),
        *options.split(),
        "-addext",
        "subjectAltName=IP:127.0.0.1",
        "-out",
        cert,
        "-keyout",
        key,
    ]
    subprocess.run(command, check=True, capture_output=True)
    return cert, key


async def test_tls(serve, embedded, certificate):
    cert, key = certificate
    served = serve({"web": embedded.entry()}, http={"tls_cert": cert, "tls_key": key})
    assert served.url.startswith("https://")
    async with served.agent(verify=ssl.create_default_context(cafile=cert)) as agent:
        assert (await agent.run("echo private")).stdout == "private"


@ERAS
async def test_behind_nginx_as_the_manual_sets_it_up(serve, embedded, tmp_path, cleanup, mode):
    served, port = serve({"web": embedded.entry()}, http={"public_name": "ssh.example.com"}), free_port()
    location = re.search(r"```nginx\n(.*?)```", DEPLOYMENT.read_text(), re.DOTALL)[1].replace("8086", str(served.port))
    folders = " ".join(
        f"{kind}_temp_path {tmp_path}/{kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {tmp_path}/pid; events {{}}\n"
        f"http {{ {folders} server {{ listen 127.0.0.1:{port}; {location} }} }}"
    )
    nginx = cleanup.enter_context(subprocess.Popen([need("nginx"), "-e", "stderr", "-c", tmp_path / "nginx.conf"]))
    cleanup.callback(nginx.kill)
    await until((tmp_path / "pid").exists)

    async def heard(progress, total, message):
        (embedded.home / "heard").touch()

    async with served.agent(
        url=f"http://127.0.0.1:{port}/mcp", headers={"Host": "ssh.example.com"}, mode=mode
    ) as agent:
        waiting = {"command": "until [ -e heard ]; do sleep .05; done; echo streamed"}
        result = await agent.client.call_tool("ssh_exec", waiting, progress_callback=heard)
    assert result.content[0].text.endswith("streamed")


@ERAS
async def test_giving_up_on_a_call_stops_its_command(serve, sshd, mode):
    async with serve({"web": sshd.entry()}).agent(mode=mode) as agent:
        call = asyncio.create_task(agent.run("echo $$ > p; mv p pid; sleep 60"))
        await until((sshd.home / "pid").exists)
        call.cancel()
        await until(lambda: not alive(int((sshd.home / "pid").read_text())))


async def test_fifty_clients(serve, sshd):
    served = serve({"web": sshd.entry()})

    async def client(number):
        async with served.agent(mode="auto" if number % 2 else "legacy") as agent:
            for call in range(6):
                reply = await agent.run(f"echo {number}.{call}; echo {call}.{number} >&2")
                assert (reply.exit, reply.stdout, reply.stderr) == (0, f"{number}.{call}", f"{call}.{number}")

    sizes = []
    for _ in range(3):
        await asyncio.gather(*map(client, range(50)))
        sizes.append(psutil.Process(served.process.pid).memory_info().rss)
    assert sizes[2] - sizes[0] < 15e6
    assert not re.search("ERROR|Traceback", served.log())


async def test_a_callers_open_requests_are_capped(serve):
    other = {"token": "other-Tok3n-91kdPz0aQe", "hosts": ["*"], "mode": "full"}
    served = serve({}, http={"tokens": {"other": other}})
    unfinished = f"POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: 9\r\n\r\n"
    with ExitStack() as stack:
        for _ in range(MAX_REQUESTS_A_CALLER):
            stack.enter_context(socket.create_connection(("127.0.0.1", served.port))).sendall(unfinished.encode())
        await until(lambda: served.post().status_code == 429)
        assert served.post(other["token"]).status_code == 200
    await until(lambda: served.post().status_code == 200)


async def test_shutdown_lets_a_call_finish(serve, sshd):
    served = serve({"web": sshd.entry()})
    async with served.agent() as agent:
        await agent.client.list_tools()
        call = asyncio.create_task(agent.run("touch begun; until [ -e end ]; do sleep .05; done; echo finished"))
        await until((sshd.home / "begun").exists)
        served.process.terminate()
        await until(lambda: served.post().status_code == 503)
        (sshd.home / "end").touch()
        assert (await call).stdout == "finished"
    await until(lambda: served.process.poll() is not None)
    assert served.process.returncode == 0
