"""A changed host key is refused before any credential is sent, across restarts."""

import asyncio
import subprocess
import sys

import asyncssh
import pytest

from longline.core.errors import ConfigError, HostKeyChanged, HostKeyUnknown
from longline.ssh.known_hosts import KnownHostsFile
from tests.config.dialing import Desk, keygen, password_host, public, user_known_hosts
from tests.rig import connect, need, until


def name_of(server):
    return f"[127.0.0.1]:{server.port}"


def fingerprint_of(key_file):
    return asyncssh.read_public_key(f"{key_file}.pub").get_fingerprint()


async def test_changed_key_is_refused_after_a_restart(host):
    async with connect({"web": host.entry()}) as agent:
        await agent.run("true")
    old = host.fingerprint
    host.rekey()
    logins = host.logins()
    async with connect({"web": host.entry()}) as agent:
        error = await agent.error("ssh_exec", command="true")
        assert f"longline trust web --config-file {agent.config_file}" in error["suggestion"]
    assert (error["code"], error["retriable"]) == ("HOST_KEY_CHANGED", False)
    assert old in error["message"]
    assert host.fingerprint in error["message"]
    assert host.logins() == logins


async def test_no_password_reaches_an_impostor(make_embedded):
    host = password_host(make_embedded)
    desk = Desk(web=host.entry(key_file=None, password="0123 pé"))
    await desk.log_in()
    host.rekey()
    await desk.fails(HostKeyChanged)
    assert len(host.heard) == 1


async def test_a_change_of_type_is_a_change_and_an_added_type_is_not(sshd, make_sshd, tmp_path):
    ecdsa = keygen(tmp_path / "ecdsa", kind="ecdsa")
    server = make_sshd(HostKey=ecdsa)
    desk = Desk(web=server.entry())
    await desk.log_in()
    server.options["HostKey"] = [sshd.host_key_file, ecdsa]
    server.restart()
    assert (await desk.log_in()).fingerprint == fingerprint_of(ecdsa)
    server.options["HostKey"] = sshd.host_key_file
    server.restart()
    said = await desk.fails(HostKeyChanged)
    assert fingerprint_of(ecdsa) in said
    assert sshd.fingerprint in said


async def test_pin_overrules_files_and_records_nothing(host, tmp_path):
    other = keygen(tmp_path / "other")
    user_known_hosts(f"{name_of(host)} {public(other)}")
    desk = Desk(web=host.entry(host_key=host.fingerprint))
    await desk.log_in()
    assert not desk.known_hosts.exists()
    said = await Desk(web=host.entry(host_key=fingerprint_of(other))).fails(HostKeyChanged)
    assert host.fingerprint in said
    assert "set `host_key`" in said


async def test_pin_may_be_any_of_the_hosts_keys(make_sshd, make_relay, tmp_path):
    keys = [keygen(tmp_path / kind, kind=kind) for kind in ("ed25519", "ecdsa", "rsa")]
    relay = make_relay(make_sshd(HostKey=keys))
    for key in keys:
        desk = Desk(web=relay.entry(host_key=fingerprint_of(key)))
        assert (await desk.log_in()).fingerprint == fingerprint_of(key)
    before = relay.connections
    await desk.log_in()
    assert relay.connections == before + 1


@pytest.mark.parametrize("hashed", [False, True])
async def test_users_file_is_obeyed_and_never_written(sshd, hashed):
    file = user_known_hosts(f"other,{name_of(sshd)} {public(sshd.host_key_file)} a comment")
    if hashed:
        subprocess.run([need("ssh-keygen"), "-qHf", file], check=True, capture_output=True)
    junk = b"\xef\xbb\xbf# note\r\nlonely\n@what a b c\n|1|x ssh-ed25519 AAAA\n\xff\xfe\n* ssh-rsa !!\n"
    file.write_bytes(content := junk + file.read_bytes().replace(b"\n", b"\r\n"))
    desk = Desk(web=sshd.entry())
    await desk.log_in()
    sshd.rekey()
    assert f"{file}:{8 if hashed else 7}" in await desk.fails(HostKeyChanged)
    assert file.read_bytes() == content
    assert not desk.known_hosts.exists()


@pytest.mark.parametrize(
    ("names", "name", "found"),
    [
        ("*.example.com", "web.example.com", True),
        ("*.example.com", "web.exampleXcom", False),
        ("*.example.com,!web.*", "web.example.com", False),
        ("[web?]:2222", "[web1]:2222", True),
        ("WEB1", "web1", True),
        ("#web1,*", "web1", False),
        ("!db", "web1", False),
    ],
)
def test_patterns(tmp_path, names, name, found):
    file = user_known_hosts(f"{names} {public(keygen(tmp_path / 'key'))}")
    assert bool(KnownHostsFile(file).find(name)) == found


async def test_key_of_port_22_does_not_bind_another_port(embedded, tmp_path):
    user_known_hosts(f"127.0.0.1 {public(keygen(tmp_path / 'other'))}")
    assert (await Desk(web=embedded.entry()).log_in()).fingerprint == embedded.fingerprint


@pytest.mark.parametrize("pinned", [False, True])
async def test_revoked_key(sshd, pinned):
    user_known_hosts(f"@revoked 127.0.0.1 {public(sshd.host_key_file)}")
    desk = Desk(web=sshd.entry(host_key=sshd.fingerprint if pinned else None))
    assert "revoked" in await desk.fails(HostKeyChanged)


def certify(sshd, authority, *options, principal="127.0.0.1"):
    sign = [need("ssh-keygen"), "-q", "-s", authority, "-h", "-I", "web", "-n", principal, *options]
    subprocess.run([*sign, f"{sshd.host_key_file}.pub"], check=True)
    sshd.options["HostCertificate"] = f"{sshd.host_key_file}-cert.pub"
    sshd.restart()


@pytest.fixture
def authority(tmp_path):
    key = keygen(tmp_path / "authority")
    user_known_hosts(f"@cert-authority 127.0.0.* {public(key)}")
    return key


async def test_certified_host_may_change_its_key_but_not_drop_its_certificate(sshd, authority):
    desk = Desk(web=sshd.entry())
    for _ in range(2):
        certify(sshd, authority)
        assert (await desk.log_in()).fingerprint == sshd.fingerprint
        del sshd.options["HostCertificate"]
        sshd.rekey()
    await desk.fails(HostKeyChanged)


async def test_bad_certificate_is_not_a_first_use(sshd, authority, tmp_path):
    desk = Desk(web=sshd.entry())
    certify(sshd, authority, "-V", "20200101:20200102")
    assert "expired" in await desk.fails(HostKeyUnknown)
    certify(sshd, authority, principal="another")
    assert "principal" in await desk.fails(HostKeyUnknown)
    certify(sshd, keygen(tmp_path / "stranger"))
    assert "not trusted" in await desk.fails(HostKeyUnknown)
    assert sshd.logins() == 0
    desk.known_hosts.write_text(f"{name_of(sshd)} {public(sshd.host_key_file)}\n")
    assert (await desk.log_in()).fingerprint == sshd.fingerprint


async def test_revocation_beats_a_certificate(sshd, authority):
    certify(sshd, authority)
    for revoked in (authority, sshd.host_key_file):
        user_known_hosts(f"@cert-authority * {public(authority)}", f"@revoked * {public(revoked)}")
        assert "revoked" in await Desk(web=sshd.entry()).fails(HostKeyChanged)
    assert sshd.logins() == 0


async def test_connection_survives_a_second_key_exchange(make_sshd):
    desk = Desk(web=make_sshd(RekeyLimit="16K").entry())
    login = await desk.dialer.dial(desk.config.hosts["web"])
    async with login.conn:
        for _ in range(2):
            assert len((await login.conn.run("head -c 100000 /dev/zero")).stdout) == 100000


async def test_key_that_cannot_be_recorded_gets_no_password(make_embedded):
    host = password_host(make_embedded)
    desk = Desk(web=host.entry(key_file=None, password="0123 pé"))
    desk.known_hosts.with_suffix(".lock").mkdir()
    assert f"Cannot write {desk.known_hosts}" in await desk.fails(ConfigError)
    assert host.heard == []


async def test_key_recorded_by_another_process_meanwhile_wins(embedded, make_relay, tmp_path):
    relay = make_relay(embedded)
    desk = Desk(web=relay.entry())
    relay.stall()
    refusal = asyncio.create_task(desk.fails(HostKeyChanged))
    await until(lambda: relay.connections)
    desk.known_hosts.write_text(f"{name_of(relay)} {public(keygen(tmp_path / 'other'))}")
    relay.resume()
    assert embedded.fingerprint in await refusal
    assert embedded.logins() == 0


def test_processes_share_the_file(tmp_path):
    script = """
import sys, pathlib
from longline.ssh.known_hosts import KnownHostsFile, PublicKey
file, who = KnownHostsFile(pathlib.Path(sys.argv[1])), sys.argv[2]
key = PublicKey(b"\\0\\0\\0\\x0bssh-ed25519" + who.encode())
for n in range(30):
    file.record(f"both{n}", key)
    file.record(f"{who}{n}", key)
    file.record(who, key, replace=True)
"""
    file = tmp_path / "known_hosts"
    file.write_text("a line with no end")
    writers = [subprocess.Popen([sys.executable, "-c", script, file, who]) for who in "abc"]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    names = [f"{prefix}{n}" for prefix in ("both", *"abc") for n in range(30)] + list("abc")
    assert {len(KnownHostsFile(file).find(name)) for name in names} == {1}
