"""ssh_config is read as `ssh -G` reads it, and each option that we take from it has its effect."""

import getpass
import os
import random
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from longline.config import ssh_config as module
from longline.config.ssh_config import SshConfig
from longline.core.errors import AuthFailed, ConfigError, ConnectionFailed, HostKeyChanged, HostKeyUnknown
from longline.service.checks import review_key
from tests.config.dialing import keygen, public, user_known_hosts
from tests.rig import alive, connect, need, until

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def no_system_file(monkeypatch, tmp_path):
    monkeypatch.setattr(module, "SYSTEM_FILE", tmp_path / "absent")


NAMES = ["oak", "elm", "Ash", "db-1.eu"]
PATTERNS = [*NAMES, "*", "?l?", "*.eu", "!oak", "!*.eu", "ash", "*.example", "oak.example"]
OPTIONS = {
    "HostName": ["%h.example", "Real.Example", "192.0.2.7", "elm"],
    "User": ["ann", '"bob b"', "'c#d'", r"dom\\eve", "ann # note"],
    "Port": ["2200", '"22"', "022"],
    "IdentityFile": ["/k/one", '"/k/two words"', r"/k/three\ words"],
    "CertificateFile": ["/k/a-cert.pub", "/k/b-cert.pub"],
    "IdentitiesOnly": ["yes", "No", "true"],
    "IdentityAgent": ["/a/%h-%p-%r", "/a/%n%%", "none", "/a/%u-%i-%l-%L-%k"],
    "ProxyJump": ["gate", "ann@gate:2222", "a,b"],  # versions of ssh differ on a ProxyCommand after `none`
    "ProxyCommand": ["nc gate 22 | cat # kept", "none"],
    "HostKeyAlias": ["one", "Two"],
    "UserKnownHostsFile": ["/h/%h /h/b", "/h/c"],
    "StrictHostKeyChecking": ["yes", "no", "accept-new", "ask"],
    "ConnectTimeout": ["7", "1m30s"],
    "Ciphers": ["aes256-ctr,aes128-ctr", "aes192-ctr"],
    "ForwardAgent": ["yes"],
}
CRITERIA = [
    "host oak,elm",
    "host *.example,!elm*",
    "!host ASH",
    "originalhost ash,db-*",
    "user ann",
    "!user ann",
    f"localuser {getpass.getuser()}",
    "final",
    "canonical",
    'exec "test %p = 22"',
    "!exec false",
]


def random_file(rng, folder, depth=0):
    lines = []
    for _ in range(rng.randint(3, 22)):
        roll = rng.random()
        if roll < 0.2:
            keyword, value = "Host", " ".join(rng.sample(PATTERNS, rng.randint(1, 3)))
        elif roll < 0.32:
            keyword, value = "Match", " ".join(rng.sample(CRITERIA, rng.randint(1, 2))) if roll < 0.3 else "all"
        elif roll < 0.39 and depth < 2:
            keyword, value = "Include", f"{random_file(rng, folder, depth + 1)}* /absent"
        else:
            keyword = rng.choice(list(OPTIONS))
            value = rng.choice(OPTIONS[keyword])
        keyword = rng.choice([str, str.lower, str.upper])(keyword)
        lines.append(rng.choice(["", "  ", "\t", "# note\n"]) + keyword + rng.choice([" ", "=", " = ", "\t"]) + value)
    path = folder / f"{rng.getrandbits(40):010x}"
    path.write_bytes(rng.choice(["\n", "\r\n"]).join(lines).encode())
    return path


def by_openssh(path, alias, flags):
    done = subprocess.run([need("ssh"), "-G", "-F", path, *flags, alias], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    said = defaultdict(list)
    for line in done.stdout.splitlines():
        keyword, _, value = line.partition(" ")
        said[keyword].append(value)
    one = defaultdict(str, {keyword: values[0] for keyword, values in said.items()})
    return {
        "address": one["hostname"].lower(),
        "username": one["user"],
        "port": int(one["port"]),
        "identity_files": [each for each in said["identityfile"] if each.startswith("/k/")],
        "certificate_files": said["certificatefile"],
        "identities_only": one["identitiesonly"] == "yes",
        "identity_agent": one["identityagent"].removeprefix("none"),
        "jump": one["proxyjump"],
        "proxy_command": one["proxycommand"],
        "host_key_alias": one["hostkeyalias"],
        "known_hosts_files": [each for each in one["userknownhostsfile"].split() if each.startswith("/h/")],
        "strict_host_key": one["stricthostkeychecking"] == "true",
        "connect_timeout_s": one["connecttimeout"],
        "algorithms": one["ciphers"] if "@" not in one["ciphers"] else "",
    }


def by_longline(path, alias, given):
    found = SshConfig(path).complete(alias, given)
    plain = {"username": getpass.getuser(), "port": 22, "identities_only": False, "strict_host_key": False}
    plain |= dict.fromkeys(["identity_agent", "proxy_command", "host_key_alias"], "")
    lists = ["identity_files", "certificate_files", "known_hosts_files"]
    return (
        plain
        | found
        | {field: [str(each) for each in found.get(field, ())] for field in lists}
        | {
            "address": found.get("address", alias).lower(),
            "jump": ",".join(found["jump"].hops) if "jump" in found else "",
            "connect_timeout_s": str(found.get("connect_timeout_s", "none")),
            "algorithms": ",".join(name for each in found.get("algorithms", ()) for name in each.only),
        }
    )


@pytest.mark.parametrize("seed", range(6))
def test_random_files_mean_what_they_mean_to_openssh(tmp_path, seed):
    rng = random.Random(seed)
    for _ in range(15):
        path = random_file(rng, tmp_path)
        for alias in NAMES:
            flags, given = rng.choice([([], {}), ([], {}), (["-l", "ann", "-p", "9"], {"username": "ann", "port": 9})])
            assert by_longline(path, alias, given) == by_openssh(path, alias, flags), f"{alias} in {path}"


def test_none_shuts_out_a_later_jump(ssh_config):
    ssh_config("Host gate\nProxyJump none\nHost *\nProxyJump gate\n")
    assert "jump" not in SshConfig(None).complete("gate", {})
    assert SshConfig(None).complete("oak", {})["jump"].hops == ("gate",)


def test_criteria_of_newer_versions(ssh_config):
    ssh_config("Host oak\nTag eu\nMatch tagged e*\nPort 7\nMatch localnetwork 127.0.0.0/8\nUser ann\n")
    assert SshConfig(None).complete("oak", {}) == {"port": 7, "username": "ann"}
    assert SshConfig(None).complete("elm", {}) == {"username": "ann"}


def test_aliases(ssh_config):
    ssh_config("Host oak elm web? !web9\nHost web1 web2\n", "conf.d/a")
    ssh_config("Host hidden\n", "other")
    ssh_config("\ufeffInclude conf.d/*\r\nHost db1 oak\r\n  Include other\r\nHost *\r\n")
    assert SshConfig(None).aliases(["*"]) == ["oak", "elm", "web1", "web2", "db1"]
    assert SshConfig(None).aliases(["web*,db1", "!web2"]) == ["web1", "db1"]


def test_system_file_comes_last_and_not_with_a_named_one(ssh_config, monkeypatch):
    monkeypatch.setattr(module, "SYSTEM_FILE", ssh_config("User sys\nPort 7\n", "system"))
    assert SshConfig(None).complete("oak", {}) == {"username": "sys", "port": 7}
    path = ssh_config("User ann\n")
    assert SshConfig(None).complete("oak", {}) == {"username": "ann", "port": 7}
    assert SshConfig(path).complete("oak", {}) == {"username": "ann"}


def test_tokens_in_paths_and_commands(ssh_config, scratch_home, monkeypatch):
    monkeypatch.setenv("KEYS", "/keys")
    ssh_config("HostName h\nIdentityFile ~/%r@%h\nIdentityFile ${KEYS}/%n\nProxyCommand nc %h %p ${KEYS} 1%%\n")
    found = SshConfig(None).complete("oak", {"port": 9}, "root")
    assert found["identity_files"] == (scratch_home / "root@h", Path("/keys/oak"))
    assert found["proxy_command"] == "nc h 9 ${KEYS} 1%"


def test_a_name_never_becomes_shell_syntax(ssh_config):
    ssh_config('Match exec "echo %r"\n  Port 7\n')
    with pytest.raises(ConfigError, match="shell syntax"):
        SshConfig(None).complete("oak", {"username": "a$(touch ran)"})
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("Port http", "whole number"),
        ('User "ann', "not closed"),
        ("User", "no value"),
        ("Match colour red", "not a criterion"),
        ("Include config", "nests too deeply"),
        ("IdentityFile %z", "token"),
        ("StrictHostKeyChecking yse", "choices"),
    ],
)
def test_wrong_line_is_named(ssh_config, line, cause):
    ssh_config(f"SomeFutureOption 'x\n{line}\n")
    with pytest.raises(ConfigError, match=f"config:2: .*{cause}"):
        SshConfig(None).complete("oak", {})


def test_file_that_is_missing_or_open_to_others(ssh_config, tmp_path):
    assert SshConfig(None).aliases("oak") == []
    with pytest.raises(ConfigError, match="no ssh_config file"):
        SshConfig(tmp_path / "absent")
    ssh_config("").chmod(0o666)
    with pytest.raises(ConfigError, match="another user"):
        SshConfig(None)


def block(server, *lines, names="web"):
    return "\n".join(
        [f"Host {names}", "HostName 127.0.0.1", f"Port {server.port}", f"User {server.username}", *lines, ""]
    )


async def test_both_names_of_an_included_line_work_and_the_key_is_not_for_transfers(sshd, ssh_config):
    key = Path("deploy_identity").absolute()  # in the working directory, which transfers may use
    key.write_bytes(sshd.key_file.read_bytes())
    ssh_config(block(sshd, "IdentityFile ~/absent", f"IdentityFile {key}", names="oak elm"), "more")
    ssh_config("Include more\n")
    async with connect({"oak": {}, "other": {"host": "elm"}}) as agent:
        for name in ("oak", "other"):
            assert (await agent.run("echo hi", host=name)).stdout == "hi"
        error = await agent.error("ssh_upload", host="oak", local_path=str(key), remote_path="copy")
        assert error["code"] == "LOCAL_PATH_NOT_ALLOWED"


async def test_identity_agent_and_identities_only(sshd, ssh_agent, ssh_config, desk, tmp_path, monkeypatch):
    await ssh_agent(sshd.key_file)
    monkeypatch.setenv("OTHER", os.environ["SSH_AUTH_SOCK"])
    monkeypatch.delenv("SSH_AUTH_SOCK")
    stranger = f"IdentityFile {keygen(tmp_path / 'stranger')}"
    ssh_config(block(sshd, "IdentityAgent $OTHER", stranger))
    assert (await desk(web={}).log_in()).method == "agent"
    ssh_config(block(sshd, "IdentityAgent ${OTHER}", stranger, "IdentitiesOnly yes"))
    assert "agent key" not in await desk(web={}).fails(AuthFailed)
    ssh_config(block(sshd, "IdentityAgent ${OTHER}", f"IdentityFile {sshd.key_file}.pub", "IdentitiesOnly yes"))
    assert (await desk(web={}).log_in()).method == "agent"
    monkeypatch.setenv("SSH_AUTH_SOCK", os.environ["OTHER"])
    ssh_config(block(sshd, "IdentityAgent none"))
    assert "IdentityAgent" in await desk(web={}).fails(AuthFailed)


@pytest.mark.parametrize("file", ["/dev/null", "none"])
@pytest.mark.parametrize("known_to", ["ssh", "longline"])
async def test_nothing_switches_off_the_refusal_of_a_changed_key(embedded, ssh_config, desk, tmp_path, file, known_to):
    ssh_config(f"StrictHostKeyChecking no\nUserKnownHostsFile {file}\nNoHostAuthenticationForLocalhost yes\n")
    if known_to == "ssh":
        user_known_hosts(f"[127.0.0.1]:{embedded.port} {public(keygen(tmp_path / 'old'))}")
    else:
        await desk(web=embedded.entry()).log_in()
        embedded.rekey()
    await desk(web=embedded.entry()).fails(HostKeyChanged)


async def test_strict_checking_with_an_alias_in_a_named_file(sshd, ssh_config, desk):
    ssh_config("StrictHostKeyChecking yes\nHostKeyAlias pool\nUserKnownHostsFile ~/.ssh/%k.keys\n")
    web = desk(web=sshd.entry())
    assert "longline trust web" in await web.fails(HostKeyUnknown)
    keys = ssh_config(f"pool {public(sshd.host_key_file)}\n", "pool.keys")
    await web.log_in()
    keys.unlink()
    (await review_key(web.config, "web")).accept()
    await web.log_in()
    assert web.known_hosts.read_text().startswith("pool ")


async def test_algorithms_and_timeout(sshd, ssh_config, desk, make_relay):
    ssh_config("Ciphers future-cipher,aes192-ctr\nMACs ^hmac-sha2-512\nConnectTimeout 1\n")
    conn = (await desk(web=sshd.entry()).log_in()).conn
    assert (conn.get_extra_info("send_cipher"), conn.get_extra_info("send_mac")) == ("aes192-ctr", "hmac-sha2-512")
    relay = make_relay(sshd)
    relay.stall()
    assert " in 1 s" in await desk(web=relay.entry()).fails(ConnectionFailed)


async def test_proxy_command_runs_in_a_shell(sshd, ssh_config):
    ssh_config(f"ProxyCommand echo noise >&2; touch ran; cat | {need('busybox')} nc %h %p\n")
    async with connect({"web": sshd.entry()}, stdio=True) as agent:
        assert (await agent.run("wc -c", stdin="x" * 3_000_000)).stdout == "3000000"
    assert Path("ran").exists()


async def test_proxy_command_that_fails_or_hangs(embedded, ssh_config, desk):
    ssh_config("ProxyCommand echo token expired >&2; exit 3\n")
    said = await desk(web=embedded.entry()).fails(ConnectionFailed)
    assert 'ProxyCommand: the command exited with status 3, saying "token expired"' in said
    ssh_config("ProxyCommand sleep 60 & echo $! >pid; wait\n")
    assert "cannot ask" in await desk(web=embedded.entry(connect_timeout=3)).fails(ConnectionFailed)
    await until(lambda: not alive(int(Path("pid").read_text())))


def test_reading_it_does_not_load_the_ssh_library():
    code = "import sys, longline.config.load; sys.exit('asyncssh' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
