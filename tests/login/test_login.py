"""Logging in to real servers, and what is said when that fails."""

import asyncio
import socket
import subprocess
from pathlib import Path

import pytest

from longline.core.errors import AuthFailed, ConfigError, ConnectionFailed
from longline.demo.host import Connection
from longline.ssh import backoff, keyring
from tests.config.dialing import Desk, keygen, password_host, public
from tests.rig import EmbeddedHost, connect, free_port, need, until

PASSWORD = "0123 pé"


@pytest.mark.parametrize("kind", ["embedded", "sshd", "dropbear"])
async def test_key(kind, request):
    server = request.getfixturevalue(kind)
    login = await Desk(web=server.entry()).log_in()
    assert (login.method, login.fingerprint) == ("key", server.fingerprint)


async def test_one_key_takes_one_request_and_aes_gcm(make_sshd):
    sshd = make_sshd(LogLevel="DEBUG1")
    await Desk(web=sshd.entry()).log_in()
    assert sshd.log().count("userauth-request for user") == 1
    assert "cipher: aes128-gcm@openssh.com" in sshd.log()


async def test_a_host_that_asks_for_nothing_lets_an_unknown_key_in(make_sshd, make_account, tmp_path):
    account = make_account()
    subprocess.run([need("usermod"), "-p", "", account.name], check=True)
    sshd = make_sshd(PermitEmptyPasswords=True)
    assert (await Desk(web=account.entry(sshd, key_file=keygen(tmp_path / "other"))).log_in()).method == "none"


@pytest.mark.parametrize(("kind", "form"), [("ed25519", "RFC4716"), ("rsa", "PEM"), ("ecdsa", "PKCS8")])
async def test_encrypted_key(sshd, tmp_path, kind, form):
    key = keygen(tmp_path / "id", "-m", form, kind=kind, passphrase="open sesame")
    sshd.authorize(public(key))
    assert (await Desk(web=sshd.entry(key_file=key, passphrase="open sesame")).log_in()).method == "key"
    wrong = await Desk(web=sshd.entry(key_file=key, passphrase="plum-Kettle")).fails(AuthFailed)
    assert f"{key} is encrypted and the passphrase is wrong" in wrong
    assert "plum" not in wrong
    assert f"{key} is encrypted and no passphrase" in await Desk(web=sshd.entry(key_file=key)).fails(AuthFailed)


async def test_key_saved_on_windows(host):
    host.key_file.write_bytes(b"\xef\xbb\xbf" + host.key_file.read_bytes().replace(b"\n", b"\r\n"))
    assert (await Desk(web=host.entry()).log_in()).method == "key"


@pytest.mark.parametrize(
    ("content", "cause"), [("PuTTY-User-Key-File-3: ssh-ed25519\n", "puttygen"), ("", "not a private key")]
)
async def test_unusable_key_file(embedded, tmp_path, content, cause):
    (tmp_path / "key").write_text(content)
    assert cause in await Desk(web=embedded.entry(key_file=tmp_path / "key")).fails(AuthFailed)


async def test_many_hosts_on_one_port_share_one_decryption_and_stay_under_max_startups(
    make_sshd, tmp_path, monkeypatch
):
    sshd = make_sshd(MaxStartups=8)
    key = keygen(tmp_path / "id", passphrase="open sesame")
    sshd.authorize(public(key))
    decode, passphrases = keyring._decode, []
    monkeypatch.setattr(keyring, "_decode", lambda *args: passphrases.append(args[2]) or decode(*args))
    desk = Desk(**{f"web{n}": sshd.entry(key_file=key, passphrase="open sesame") for n in range(20)})
    await asyncio.gather(*map(desk.log_in, desk.config.hosts))
    assert sshd.logins() == 20
    assert passphrases.count("open sesame") == 1
    assert len(desk.known_hosts.read_text().splitlines()) == 1


async def test_many_logins_to_dropbear(dropbear):
    desk = Desk(**{f"web{n}": dropbear.entry() for n in range(15)})
    await asyncio.gather(*map(desk.log_in, desk.config.hosts))
    assert dropbear.logins() == 15


async def test_default_key(host, scratch_home):
    (scratch_home / ".ssh").mkdir()
    host.key_file.rename(scratch_home / ".ssh" / "id_ed25519")
    assert (await Desk(web=host.entry(key_file=None)).log_in()).method == "key"


async def test_agent(host, ssh_agent):
    desk = Desk(web=host.entry(key_file=None))
    assert "the agent holds no keys" in await desk.fails(AuthFailed)
    await ssh_agent(host.key_file)
    assert (await desk.log_in()).method == "agent"
    assert "no credential" in await Desk(web=host.entry(key_file=None, agent=False)).fails(AuthFailed)


async def test_agent_is_not_forwarded(sshd, ssh_agent):
    await ssh_agent(sshd.key_file)
    async with connect({"web": sshd.entry(key_file=None)}) as agent:
        assert (await agent.run('echo "[$SSH_AUTH_SOCK]"')).stdout == "[]"


async def test_withheld_or_dead_agent_is_named(embedded, tmp_path):
    assert "SSH_AUTH_SOCK is not set" in await Desk(web=embedded.entry(key_file=None)).fails(AuthFailed)
    dead = Desk(web=embedded.entry(key_file=None, agent=tmp_path / "gone"))
    assert f"no agent answers at {tmp_path}/gone" in await dead.fails(AuthFailed)


async def test_key_file_picks_its_key_from_a_crowded_agent(sshd, ssh_agent, tmp_path):
    for n in range(7):
        await ssh_agent(keygen(tmp_path / f"other{n}"))
    key = keygen(tmp_path / "id", passphrase="open sesame")
    sshd.authorize(public(key))
    await ssh_agent(key, "open sesame")
    crowded = await Desk(web=sshd.entry(key_file=None)).fails(AuthFailed)
    assert "Too many authentication failures" in crowded
    assert "Set `key_file`" in crowded
    lone = Path(f"{key}.pub").rename(tmp_path / "lone.pub")
    for file in (key, lone):
        assert (await Desk(web=sshd.entry(key_file=file)).log_in()).method == "agent"


@pytest.mark.parametrize(
    ("options", "method"),
    [
        ({}, "password"),
        ({"plain": False, "prompt": "Password for ops@code-server:"}, "keyboard-interactive"),
        ({"plain": False, "prompt": "密码："}, "keyboard-interactive"),  # noqa: RUF001
    ],
)
async def test_password(make_embedded, options, method):
    host = password_host(make_embedded, **options)
    assert (await Desk(web=host.entry(key_file=None, password=PASSWORD)).log_in()).method == method


@pytest.mark.parametrize("options", [{}, {"PasswordAuthentication": False, "KbdInteractiveAuthentication": True}])
async def test_password_on_openssh(make_sshd, make_account, options):
    account = make_account(password=PASSWORD)
    entry = account.entry(make_sshd(UsePAM=True, **options), key_file=None, password=PASSWORD)
    assert (await Desk(web=entry).log_in()).method == ("keyboard-interactive" if options else "password")


async def test_password_is_not_given_as_a_one_time_code(make_embedded):
    host = password_host(make_embedded, plain=False, prompt="Verification code:\x1b[2J")
    said = await Desk(web=host.entry(key_file=None, password=PASSWORD)).fails(AuthFailed)
    assert r'it asked "Verification code:\x1b[2J"' in said
    assert host.heard == []


async def test_password_is_fetched_only_when_the_key_fails(make_embedded, tmp_path, monkeypatch):
    host = password_host(make_embedded)
    assert (await Desk(web=host.entry(password={"env": "WEB_PW"})).log_in()).method == "key"
    desk = Desk(web=host.entry(key_file=keygen(tmp_path / "other"), password={"env": "WEB_PW"}))
    assert "WEB_PW is not set" in await desk.fails(ConfigError)
    monkeypatch.setenv("WEB_PW", PASSWORD)
    assert (await desk.log_in()).method == "password"


async def test_host_that_takes_no_password(embedded, scratch_home):
    entry = embedded.entry(key_file=None, password=PASSWORD)
    assert "does not take passwords" in await Desk(web=entry).fails(AuthFailed)
    (scratch_home / ".ssh").mkdir()
    embedded.key_file.rename(scratch_home / ".ssh" / "id_ed25519")
    assert (await Desk(web=entry).log_in()).method == "key"


async def test_wrong_password_is_sent_once_until_it_changes(make_embedded, tmp_path):
    host = password_host(make_embedded, prompt="Password:")
    (tmp_path / "pw").write_text("plum-Kettle\n")
    desk = Desk(web=host.entry(key_file=None, password={"file": tmp_path / "pw"}))
    said = await asyncio.gather(*(desk.fails(AuthFailed) for _ in range(10)))
    assert host.heard == ["plum-Kettle"]
    assert "Not tried again for" in said[-1]
    assert "plum" not in "".join(said)
    (tmp_path / "pw").write_text(PASSWORD, encoding="utf-8")
    assert (await desk.log_in()).method == "password"


async def test_refused_key_is_tried_again_after_the_pause(sshd, tmp_path, monkeypatch):
    monkeypatch.setattr(backoff, "FIRST_PAUSE_S", 0)
    key = keygen(tmp_path / "id")
    desk = Desk(web=sshd.entry(key_file=key))
    assert f"refused the login as {sshd.username}: tried key {key}" in await desk.fails(AuthFailed)
    sshd.authorize(public(key))
    assert (await desk.log_in()).method == "key"


async def test_giving_up_before_the_verdict_does_not_escape_the_pause(make_embedded):
    host = password_host(make_embedded, hang=True)
    desk = Desk(web=host.entry(key_file=None, password="wrong"))
    for count in (1, 2):
        dialing = asyncio.create_task(desk.log_in())
        await until(lambda count=count: len(host.heard) == count)
        dialing.cancel()
        await asyncio.wait([dialing])
    assert "Not tried again" in await desk.fails(AuthFailed)
    await until(lambda: not host.connections)


@pytest.mark.filterwarnings("ignore:coroutine 'Auth._start_deferred' was never awaited")  # asyncssh's own
async def test_cancelling_at_any_moment_leaves_no_connection(embedded):
    desk = Desk(web=embedded.entry())
    for step in range(40):
        dialing = asyncio.create_task(desk.log_in())
        await asyncio.wait([dialing], timeout=step / 3000)
        dialing.cancel()
        await asyncio.wait([dialing])
    await until(lambda: not embedded.connections)
    assert (await desk.log_in()).method == "key"


async def test_a_banner_explains_a_refusal(make_embedded, tmp_path):
    class Closed(Connection):
        def begin_auth(self, username):
            self.connection.send_auth_banner("Closed for\nmaintenance")
            return True

    class Host(EmbeddedHost):
        def listen_options(self):
            return super().listen_options() | {"server_factory": lambda: Closed(self)}

    desk = Desk(web=make_embedded(Host).entry(key_file=keygen(tmp_path / "other")))
    assert '"Closed for maintenance"' in await desk.fails(AuthFailed)


async def test_closed_port(embedded):
    assert "connection was refused" in await Desk(web=embedded.entry(port=free_port())).fails(ConnectionFailed)


async def test_silent_port(embedded):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        desk = Desk(web=embedded.entry(port=silent.getsockname()[1], connect_timeout=0.3))
        assert "no SSH handshake finished in 0.3 s" in await desk.fails(ConnectionFailed)


async def test_name_that_does_not_resolve(embedded, monkeypatch):
    def no_such_name(*args, **kwargs):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", no_such_name)
    assert "does not resolve" in await Desk(web=embedded.entry(host="web.invalid")).fails(ConnectionFailed)


async def test_link_cut_anywhere_is_no_refusal(embedded, make_relay):
    relay = make_relay(embedded)
    desk = Desk(web=relay.entry())
    for size in range(1, 100_000, 211):
        relay.cut_after(size, direction="down")
        try:
            await desk.log_in()
        except ConnectionFailed:
            continue
        break
    assert 1000 < size < 99_000


async def test_obsolete_algorithms_are_named(make_sshd):
    said = await Desk(web=make_sshd(Ciphers="3des-cbc").entry()).fails(ConnectionFailed)
    assert "3des-cbc" in said


async def test_keepalives_end_a_stalled_connection(embedded, make_relay):
    relay = make_relay(embedded)
    desk = Desk(web=relay.entry(keepalive=0.05, keepalive_count=2))
    login = await desk.dialer.dial(desk.config.hosts["web"])
    relay.stall()
    await until(login.conn.is_closed)


async def test_the_model_sees_the_cause_and_never_the_password(make_embedded):
    host = password_host(make_embedded)
    servers = {"cache-eu.2": host.entry(key_file=None, password=PASSWORD)}
    servers["bad"] = host.entry(key_file=None, password="plum-Kettle")
    async with connect(servers) as agent:
        assert (await agent.run("echo in", host="cache-eu.2")).stdout == "in"
        errors = [await agent.error("ssh_exec", host="bad", command="true") for _ in range(3)]
        listing = await agent.call("ssh_hosts")
        assert {(error["code"], error["retriable"]) for error in errors} == {("AUTH_FAILED", False)}
        assert host.heard.count("plum-Kettle") == 1
        assert "cache-eu.2" in listing
        assert "plum" not in f"{errors}{listing}{agent.log()}"
