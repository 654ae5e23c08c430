"""Hosts behind jump hosts."""

import asyncio
import re

import pytest

from longline.core.errors import AuthFailed, ConfigError, ConnectionFailed, HostKeyChanged
from longline.demo.host import Connection
from longline.service.checks import review_key
from longline.ssh import bastions
from tests.config.dialing import keygen, password_host
from tests.rig import EmbeddedHost, connect, free_port, until

pytestmark = pytest.mark.anyio


async def test_chain_through_openssh_and_dropbear(make_sshd, dropbear, embedded):
    gate = make_sshd(PermitOpen=f"127.0.0.1:{dropbear.port}")
    servers = {"gate": gate.entry(), "mid": dropbear.entry(), "web": embedded.entry(jump="gate,mid")}
    async with connect(servers) as agent:
        assert (await agent.run("echo hi", host="web")).stdout == "hi"
    assert (gate.logins(), dropbear.logins()) == (1, 1)


@pytest.mark.parametrize("form", ["alias", "address", "ProxyJump"])
async def test_changed_key_of_an_unregistered_hop_is_refused_until_trusted(sshd, embedded, ssh_config, desk, form):
    name = f"{sshd.username}@127.0.0.1:{sshd.port}" if form == "address" else "gate"
    ssh_config(
        f"IdentityFile {sshd.key_file}\nHost gate\nHostName 127.0.0.1\nPort {sshd.port}\n"
        + ("Host 127.0.0.1\nProxyJump gate\n" if form == "ProxyJump" else "")
    )
    entry = embedded.entry(jump=None if form == "ProxyJump" else name)
    await desk(web=entry).log_in()
    sshd.rekey()
    later = desk(web=entry)
    said = await later.fails(HostKeyChanged)
    assert f"The host key of {name} " in said
    assert f"longline trust {name}" in said
    assert (sshd.logins(), embedded.logins()) == (1, 1)
    assert sshd.key_file in later.config.key_files()
    (await review_key(later.config, name)).accept()
    await later.log_in()


async def test_changed_key_behind_a_jump_host(sshd, embedded, desk):
    office = desk(gate=sshd.entry(), web=embedded.entry(jump="gate"))
    await office.log_in()
    embedded.rekey()
    assert "The host key of web " in await office.fails(HostKeyChanged)
    review = await review_key(office.config, "web")
    assert (review.shown.fingerprint, sshd.logins()) == (embedded.fingerprint, 2)


async def test_one_connection_serves_all_and_returns_when_lost(sshd, embedded, make_relay):
    relay = make_relay(sshd)
    servers = {"gate": relay.entry()} | {f"web{n}": embedded.entry(jump="gate") for n in range(6)}
    async with connect(servers) as agent:
        await agent.call("ssh_exec", host="web*", command="true")
        assert (sshd.logins(), embedded.logins()) == (1, 6)
        assert "connected" in await agent.call("ssh_hosts")
        relay.cut()

        async def loss_is_seen():
            return not re.search(r"(?<!not )\bconnected", await agent.call("ssh_hosts"))

        await until(loss_is_seen)
        await agent.call("ssh_exec", host="web*", command="true")
        assert (sshd.logins(), embedded.logins()) == (2, 12)


async def test_loss_that_shows_only_on_use(sshd, embedded, make_relay, desk):
    relay = make_relay(sshd)
    office = desk(gate=relay.entry(), web=embedded.entry(jump="gate"))
    await office.log_in()
    relay.cut_after(60)
    await office.log_in()
    assert sshd.logins() == 2


async def test_closed_only_when_unused(make_embedded, desk, monkeypatch):
    monkeypatch.setattr(bastions, "IDLE_S", 0.01)
    gate, web = make_embedded(), make_embedded()
    office = desk(gate=gate.entry(), web=web.entry(jump="gate"), other=web.entry(jump="gate"))
    kept = await office.dialer.dial(office.config.hosts["web"])
    await office.log_in("other")
    assert (await kept.conn.run("sleep 0.1; echo hi")).stdout == "hi\n"
    kept.conn.close()
    await until(lambda: not gate.connections)
    await office.log_in()
    assert gate.logins() == 2


async def test_logins_through_one_jump_host_are_limited(make_embedded, desk, monkeypatch):
    monkeypatch.setattr(bastions, "LOGINS_PER_BASTION", 2)
    web = make_embedded()
    asked, waiting = [], []

    class Door(Connection):
        def connection_requested(self, *_):
            asked.append(True)
            waiting.append(len(asked) - web.logins())
            return True

    class Gate(EmbeddedHost):
        def listen_options(self):
            return super().listen_options() | {"server_factory": lambda: Door(self)}

    servers = {f"web{n}": web.entry(jump="gate") for n in range(8)}
    office = desk(gate=make_embedded(Gate).entry(), **servers)
    await asyncio.gather(*map(office.log_in, servers))
    assert len(waiting) == 8
    assert max(waiting) <= 3  # a host counts a login just after it has told us


async def test_wrong_password_of_a_jump_host_goes_out_once(make_embedded, embedded, desk, tmp_path):
    gate = password_host(make_embedded)
    (tmp_path / "pw").write_text("wrong")
    servers = {f"web{n}": embedded.entry(jump="gate") for n in range(4)}
    office = desk(gate=gate.entry(key_file=None, password={"file": str(tmp_path / "pw")}), **servers)
    for _ in range(2):
        for said in await asyncio.gather(*(office.fails(AuthFailed, name) for name in servers)):
            assert "is behind the jump host gate. gate (" in said
    assert gate.heard == ["wrong"]
    (tmp_path / "pw").write_text("0123 pé", encoding="utf-8")
    await office.log_in("web0")


async def test_errors_say_which_hop_failed(make_sshd, sshd, embedded, desk, tmp_path):
    office = desk(
        gate=sshd.entry(),
        closed=make_sshd(AllowTcpForwarding=False).entry(),
        dead=sshd.entry(port=free_port()),
        a=embedded.entry(jump="closed"),
        b=embedded.entry(jump="gate", port=free_port()),
        c=embedded.entry(jump="dead"),
        d=embedded.entry(jump="gate", key_file=str(keygen(tmp_path / "stranger"))),
    )
    assert "through closed: the jump host does not allow forwarding" in await office.fails(ConnectionFailed, "a")
    assert "through gate: the jump host could not connect to it" in await office.fails(ConnectionFailed, "b")
    assert "Cannot connect to dead " in await office.fails(ConnectionFailed, "c")
    assert (await office.fails(AuthFailed, "d")).startswith("d (")


@pytest.mark.parametrize(
    ("jumps", "cause"),
    [
        ({"a": "a"}, "loop: a -> a"),
        ({"a": "b", "b": "c", "c": "a"}, "loop: a -> b -> c -> a"),
        ({"a": "b,c,b"}, "loop: b -> c -> b"),
        ({"a": "ring"}, "loop: a -> ring -> ring"),
        ({"a": "ann:pw@gate"}, "not a jump host"),
        ({"a": "gate:99999"}, "whole number"),
        ({"a": "-oProxyCommand=x"}, "not a DNS name"),
    ],
)
async def test_wrong_jump_stops_the_start(desk, ssh_config, jumps, cause):
    ssh_config("Host ring\nProxyJump ring\n")
    with pytest.raises(ConfigError, match=cause):
        desk(**{name: {"jump": jump} for name, jump in jumps.items()})


async def test_proxy_jump_borrows_a_registered_host_only_if_it_is_the_same(desk, ssh_config):
    ssh_config("Host web\nProxyJump gate\nHost gate\nHostName gate.example\n")
    assert desk(web={}, gate={"password": "pw"}).config.hosts["web"].via.password
    via = desk(web={}, gate={"host": "other.example", "password": "pw"}).config.hosts["web"].via
    assert (via.address, via.password) == ("gate.example", None)
    assert desk(web={"jump": "none"}).config.hosts["web"].via is None
