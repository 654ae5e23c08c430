"""Tunnels to a service that each test starts on loopback."""

import asyncio
import random
import re
from contextlib import asynccontextmanager, suppress

import psutil
import pytest

from longline.service.tunnels import TunnelHandle
from tests.rig import connect, free_port, hold_expiry, until, write_config


@pytest.fixture
async def service():
    """Echoes, and says goodbye after the end of its input."""

    async def serve(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
                await writer.drain()
            writer.write(b"bye")
        writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    yield server.sockets[0].getsockname()[1]
    server.close()


async def forward(agent, port):
    found = re.match(r"(tun-\w+) forwards 127\.0\.0\.1:(\d+)", await agent.call("ssh_tunnel", port=port))
    return found[1], int(found[2])


@asynccontextmanager
async def client(port):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    try:
        writer.write(b"ping")
        assert await reader.readexactly(4) == b"ping"
        yield reader, writer
    finally:
        writer.close()


def listeners(port):
    own = psutil.Process().net_connections()
    return [each.laddr.ip for each in own if each.status == "LISTEN" and each.laddr.port == port]


@pytest.mark.parametrize("kind", ["sshd", "dropbear"])
async def test_bytes_pass_both_ways_until_it_is_closed(request, kind, service):
    async with connect({"db": request.getfixturevalue(kind).entry(tunnels=[service])}) as agent:
        first, second = await asyncio.gather(forward(agent, service), forward(agent, service))
        assert first == second
        id_, port = first
        assert listeners(port) == ["127.0.0.1"]
        async with client(port) as (reader, writer):
            writer.write(data := random.Random(1).randbytes(5 << 20))
            writer.write_eof()
            assert await reader.read() == data + b"bye"
        async with client(port) as (reader, _):
            assert re.search(f"{id_} on db, busy: 127.0.0.1:{port}", await agent.call("ssh_hosts"))
            await agent.call("ssh_close", id=id_)
            assert await reader.read() == b""
        assert not listeners(port)


async def test_it_survives_a_reconnect(sshd, make_relay, service):
    relay = make_relay(sshd)
    async with connect({"db": relay.entry(tunnels=[service])}) as agent:
        _, port = await forward(agent, service)
        async with client(port) as (reader, _):
            relay.cut()
            assert await reader.read() == b""
        async with client(port):
            assert sshd.logins() == 2


async def test_each_failure_names_its_cause(sshd, make_sshd, service):
    silent = free_port()
    hosts = {
        "db": sshd.entry(tunnels=[silent]),
        "shut": make_sshd(AllowTcpForwarding=False).entry(tunnels=[service]),
        "named": make_sshd(PermitOpen=f"localhost:{service}").entry(tunnels=[service]),
        "strict": sshd.entry(tunnels=[service], mode="strict"),
        "ask": sshd.entry(tunnels=[service], mode="ask"),
    }
    async with connect(hosts) as agent:
        for host, port, words in [
            ("db", silent, "Nothing listens"),
            ("db", service, "not among its tunnels"),
            ("shut", service, "refuses to forward"),
            ("strict", service, "strict mode"),
            ("ask", service, "must approve"),
        ]:
            assert words in (await agent.error("ssh_tunnel", host=host, port=port))["message"]
        assert "tun-" not in await agent.call("ssh_hosts")
        assert "forwards" in await agent.call("ssh_tunnel", host="named", port=service)


@pytest.mark.parametrize("change", [{"tunnels": None}, {"mode": "strict"}, {"mode": "ask"}, {"keepalive": 7}])
async def test_a_reload_that_takes_the_permission_closes_it(sshd, service, change):
    async with connect({"db": sshd.entry(tunnels=[service])}) as agent:
        id_, port = await forward(agent, service)
        async with client(port) as (reader, _):
            write_config(agent.config_file, {"db": sshd.entry(tunnels=[service], description="Orders")})
            assert id_ in await agent.call("ssh_hosts")
            write_config(agent.config_file, {"db": sshd.entry(**{"tunnels": [service]} | change)})
            assert id_ not in await agent.call("ssh_hosts")
            assert await reader.read() == b""
        assert not listeners(port)


async def test_it_expires_only_without_a_connection(sshd, service, monkeypatch):
    allow_expiry = hold_expiry(monkeypatch, TunnelHandle, 0.3)
    async with connect({"db": sshd.entry(tunnels=[service])}) as agent:
        _, port = await forward(agent, service)
        async with client(port):
            allow_expiry()
            await agent.run("sleep 0.8")
            assert listeners(port)
        await until(lambda: not listeners(port))


@pytest.mark.parametrize("tunnels", [None, [5432]])
async def test_it_is_listed_only_where_it_is_permitted(embedded, tunnels):
    async with connect({"db": embedded.entry(tunnels=tunnels)}) as agent:
        assert ("ssh_tunnel" in [tool.name for tool in (await agent.client.list_tools()).tools]) == bool(tunnels)
