"""Certificates, several factors in a row, one-time codes, agent forwarding and algorithms."""

import asyncio
import subprocess
import time
from pathlib import Path

import pyotp
import pytest

from longline.core.errors import AuthFailed, ConfigError, ConnectionFailed
from longline.demo.host import Connection
from longline.ssh import codes
from tests.config.dialing import keygen, public
from tests.rig import EmbeddedHost, connect, limit_held_until, need

pytestmark = pytest.mark.anyio

SEED = "JBSWY3DPEHPK3PXP" * 2


@pytest.fixture
def make_2fa(make_embedded):
    """A host that asks `rounds` of prompts, and lets in whoever `accepts(answers)`. `.heard` holds each login's."""

    def make(rounds, accepts, *, echo=False):
        class Door(Connection):
            def kbdint_auth_supported(self):
                return True

            def get_kbdint_challenge(self, username, lang, submethods):
                self.left = list(rounds)
                self.host.heard.append([])
                return self.validate_kbdint_response(username, [])

            def validate_kbdint_response(self, username, responses):
                self.host.heard[-1] += responses
                if self.left:
                    return "", "", "", [(prompt, echo) for prompt in self.left.pop(0)]
                return accepts(self.host.heard[-1])

        class Host(EmbeddedHost):
            def listen_options(self):
                return super().listen_options() | {"server_factory": lambda: Door(self), "authorized_client_keys": None}

        host = make_embedded(Host)
        host.heard = []
        return host

    return make


@pytest.mark.parametrize(
    ("rounds", "answers"),
    [
        ([["Password: "], ["Verification code: "]], ["pw", "012345"]),
        ([["One-time password (OATH) for `ann': "], [], ["ann@code.example's password: "]], ["012345", "pw"]),
        ([["First Factor: ", "Second Factor: "]], ["pw", "012345"]),
        ([["Mot de passe : "], ["Jeton : "]], ["pw", "012345"]),
        ([["密码:"], ["动态密码:"]], ["pw", "012345"]),
        ([["Passcode or option (1-2): "]], ["012345"]),
    ],
)
async def test_each_prompt_gets_its_own_answer(make_2fa, desk, rounds, answers):
    host = make_2fa(rounds, lambda heard: heard == answers)
    await desk(web=host.entry(password="pw", otp="012345")).log_in()
    assert host.heard == [answers]


async def test_totp_through_an_mcp_client(make_2fa):
    host = make_2fa([["Code: "]], lambda heard: pyotp.TOTP(SEED).verify(heard[0], valid_window=1), echo=True)
    (host.home / "leak").write_text(spaced := " ".join(["jbsw y3dp ehpk 3pxp"] * 2))
    async with connect({"web": host.entry(totp_secret=spaced)}) as agent:
        reply = await agent.run("cat leak")
    assert reply.exit == 0
    assert "y3dp" not in reply.text


async def test_no_totp_code_is_sent_twice_even_after_a_restart(make_2fa, desk):
    totp = pyotp.TOTP(SEED, digits=8, interval=1)
    host = make_2fa([["Code: "]], lambda heard: totp.verify(heard[0], valid_window=30))
    entry = host.entry(totp_secret=totp.provisioning_uri("ann"))
    first = desk(web=entry)
    for office in (first, first, desk(web=entry)):
        await office.log_in()
    assert len({code for (code,) in host.heard}) == 3


async def test_stops_do_not_wait_for_the_next_code(make_2fa):
    host = make_2fa([["Code: "]], lambda heard: True)
    seed = pyotp.TOTP(SEED, interval=120).provisioning_uri("ann")
    async with connect({"web": host.entry(totp_secret=seed)}) as agent:
        await agent.run("true")
        begun = host.home / "begun"
        with limit_held_until(lambda: begun.exists() and len(begun.read_text()) == 7):
            calls = (agent.error("ssh_exec", command="echo >> begun; sleep 60", timeout=1) for _ in range(7))
            errors = await asyncio.gather(*calls)
    assert all("It was stopped" in error["message"] for error in errors)


async def test_command_is_run_again_for_a_new_code_and_not_on_the_hosts_clock(make_2fa, desk, monkeypatch):
    monkeypatch.setattr(codes, "USUAL_PERIOD_S", 0.1)
    host = make_2fa([["OTP: "]], lambda heard: True)
    command = "echo >>runs; if [ $(wc -l <runs) -le 2 ]; then echo 111111; else sleep 3.1; echo 222222; fi"
    office = desk(web=host.entry(otp={"command": command}, connect_timeout=3))
    await office.log_in()
    await office.log_in()
    assert host.heard == [["111111"], ["222222"]]


async def test_wrong_code_is_sent_once(make_2fa, desk):
    host = make_2fa([["Code: "]], lambda heard: False)
    office = desk(web=host.entry(otp="000000"))
    assert "a one-time code" in await office.fails(AuthFailed)
    assert "Not tried again" in await office.fails(AuthFailed)
    assert host.heard == [["000000"]]


async def test_wrong_seed(embedded, desk, monkeypatch):
    with pytest.raises(ConfigError, match="totp_secret: is not a TOTP seed"):
        desk(web=embedded.entry(totp_secret="123456"))
    monkeypatch.setenv("SEED", "hunter-1890")
    said = await desk(web=embedded.entry(totp_secret={"env": "SEED"})).fails(ConfigError)
    assert "is not a TOTP seed" in said
    assert "hunter" not in said


@pytest.mark.parametrize("order", ["publickey,password", "password,publickey"])
async def test_key_and_password_in_a_row(make_sshd, make_account, desk, order):
    sshd, account = make_sshd(AuthenticationMethods=order), make_account(password="pw-1234")
    login = await desk(web=account.entry(sshd, password="pw-1234")).log_in()
    assert login.method == order.replace("publickey", "key").replace(",", "+")


async def test_key_then_keyboard_interactive(make_sshd, make_account, desk):
    sshd = make_sshd(
        AuthenticationMethods="publickey,keyboard-interactive", UsePAM=True, KbdInteractiveAuthentication=True
    )
    account = make_account(password="pw-1234")
    said = await desk(web=account.entry(sshd)).fails(AuthFailed)
    assert 'and wanted more; it asked "Password:"' in said
    assert (await desk(web=account.entry(sshd, password="pw-1234")).log_in()).method == "key+keyboard-interactive"


async def test_two_keys_in_a_row(make_sshd, ssh_config, desk, tmp_path):
    sshd = make_sshd(AuthenticationMethods="publickey,publickey")
    assert "Set the next factor" in await desk(web=sshd.entry()).fails(AuthFailed)
    sshd.authorize(public(keygen(tmp_path / "second")))
    ssh_config(f"IdentityFile {sshd.key_file}\nIdentityFile {tmp_path / 'second'}\n")
    assert (await desk(web=sshd.entry(key_file=None)).log_in()).method == "key+key"


@pytest.fixture
def certifying(make_sshd, tmp_path):
    """A host that trusts an authority, and `.sign(key)`, which returns the certificate's path."""
    authority = keygen(tmp_path / "authority")
    sshd = make_sshd(TrustedUserCAKeys=f"{authority}.pub")

    def sign(key, validity="-1m:+5m"):
        flags = ["-q", "-s", authority, "-I", "test", "-n", sshd.username, "-V", validity]
        subprocess.run([need("ssh-keygen"), *flags, f"{key}.pub"], check=True)
        return Path(f"{key}-cert.pub")

    sshd.sign = sign
    return sshd


@pytest.mark.parametrize("kind", ["ed25519", "rsa"])
async def test_certificate_beside_the_key_is_read_again_when_renewed(certifying, desk, tmp_path, kind):
    key = keygen(tmp_path / "key", kind=kind)
    certifying.sign(key, "-3d:-2d")
    office = desk(web=certifying.entry(key_file=str(key)))
    expiry = time.strftime("%Y-%m-", time.gmtime(time.time() - 2 * 86400))
    assert f"key-cert.pub expired at {expiry}" in await office.fails(AuthFailed)
    certifying.sign(key)
    assert (await office.log_in()).method == "certificate"


async def test_named_certificate_with_its_key_in_the_agent(certifying, ssh_agent, ssh_config, desk, tmp_path):
    key = keygen(tmp_path / "key")
    certificate = certifying.sign(key).rename(Path("signed").absolute())
    entry = certifying.entry(key_file=None, certificate_file=str(certificate))
    assert "is for a key that is not at hand" in await desk(web=entry).fails(AuthFailed)
    await ssh_agent(key)
    async with connect({"web": entry}) as agent:
        assert (await agent.run("true")).exit == 0
        error = await agent.error("ssh_upload", local_path=str(certificate), remote_path="copy")
        assert error["code"] == "LOCAL_PATH_NOT_ALLOWED"
    ssh_config(f"CertificateFile {certificate}\n")
    assert (await desk(web=certifying.entry(key_file=None)).log_in()).method == "certificate"


async def test_agent_is_forwarded_only_where_the_entry_says_so(sshd, ssh_agent, ssh_config):
    await ssh_agent(sshd.key_file)
    ssh_config("ForwardAgent yes\n")
    async with connect({"on": sshd.entry(forward_agent=True), "off": sshd.entry()}) as agent:
        for _ in range(2):  # the second runs in a shell that was opened ahead
            assert "ED25519" in (await agent.run("ssh-add -l", host="on")).stdout
        assert (await agent.run("ssh-add -l", host="off")).exit == 2


async def test_forwarding_without_an_agent_is_named(embedded, desk):
    assert "SSH_AUTH_SOCK" in await desk(web=embedded.entry(forward_agent=True)).fails(ConfigError)


async def test_legacy_algorithms_are_opt_in(make_sshd, desk, ssh_config, tmp_path):
    ssh_config("KexAlgorithms -diffie-hellman-*\n")  # the entry wins over this
    key = keygen(tmp_path / "key", "-b2048", kind="rsa")
    sshd = make_sshd(
        HostKey=keygen(tmp_path / "host", "-b2048", kind="rsa"),
        HostKeyAlgorithms="ssh-rsa",
        PubkeyAcceptedAlgorithms="ssh-rsa",
        KexAlgorithms="diffie-hellman-group1-sha1",
        Ciphers="aes128-cbc",
        MACs="hmac-md5",
    )
    sshd.authorize(public(key))
    assert "legacy_algorithms" in await desk(web=sshd.entry(key_file=str(key))).fails(ConnectionFailed)
    assert (await desk(web=sshd.entry(key_file=str(key), legacy_algorithms=True)).log_in()).method == "key"


async def test_algorithm_lists(make_sshd, desk):
    sshd = make_sshd(KexAlgorithms="diffie-hellman-group1-sha1")
    algorithms = {
        "kex": {"append": ["diffie-hellman-group1-sha1"]},
        "cipher": {"remove": ["*gcm*", "chacha*", "aes256-ctr"]},
        "hmac": {"prepend": "hmac-sha2-512"},
        "compress": ["zlib@openssh.com"],
    }
    conn = (await desk(web=sshd.entry(algorithms=algorithms)).log_in()).conn
    used = [conn.get_extra_info(f"send_{kind}") for kind in ("cipher", "mac", "compression")]
    assert used == ["aes192-ctr", "hmac-sha2-512", "zlib@openssh.com"]
    without_its_key = algorithms | {"serverHostKey": ["rsa-sha2-512"]}
    assert "key exchange failed" in await desk(web=sshd.entry(algorithms=without_its_key)).fails(ConnectionFailed)
    said = await desk(web=sshd.entry(algorithms={"cipher": ["aes129-ctr"]})).fails(ConfigError)
    assert "algorithms.cipher: names an algorithm that is not supported" in said
    with pytest.raises(ConfigError, match="ciphers: unknown key"):
        desk(web={"algorithms": {"ciphers": ["aes128-ctr"]}})
