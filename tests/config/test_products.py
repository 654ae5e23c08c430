"""Each setting of the three products has its effect, through a real process and a real server."""

import json
import socket
import subprocess
from pathlib import Path

import asyncssh
import pytest

from longline import __version__
from tests.config.starting import flags_for, json_for, refused, run, start, variables_for
from tests.login.test_proxies import LOGINS, make_proxy  # noqa: F401
from tests.rig import EmbeddedHost, free_port, need, until, write_config

HAS_TERMINAL = "test -t 1 && echo terminal || echo pipe"


def json_file(content):
    path = Path.home() / "hosts.json"
    path.write_text(json.dumps(content, indent="\t"))
    return path


@pytest.fixture
def locked_key(sshd, tmp_path):
    asyncssh.read_private_key(sshd.key_file).write_private_key(tmp_path / "locked", "pkcs8-pem", "open sesame")
    return tmp_path / "locked"


@pytest.fixture
def silent_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


async def test_flags_of_one_host(sshd, tmp_path):
    (sshd.home / "in").mkdir()
    (sshd.home / "in/a").write_text("inside")
    async with start(
        *flags_for(sshd),
        *("-W", "^echo,^printenv [A-Z]{1,9}$", "-W", "^test ", "-B", "secret", "--pre-connect", "--pty"),
        *("--allowed-remote-paths", f"/nowhere, {sshd.home}/in", "--allowed-local-paths", tmp_path),
        *("--command-template", "env WRAPPED=yes sh -c <quotedCommand>"),
    ) as agent:
        await until(sshd.logins)
        assert (await agent.run("printenv WRAPPED", host="default")).stdout == "yes"
        assert (await agent.run(HAS_TERMINAL)).stdout == "terminal"
        assert (await agent.run(HAS_TERMINAL, pty=False)).stdout == "pipe"
        assert [await refused(agent, command) for command in ("id", "echo a; id", "echo secret")] == [True] * 3
        await agent.call("ssh_download", remote_path=sshd.home / "in/a", local_path=tmp_path / "a")
        assert (tmp_path / "a").read_text() == "inside"
        assert (await agent.error("ssh_read_file", path=".profile"))["code"] == "REMOTE_PATH_NOT_ALLOWED"


def test_password_by_position_flag_entry_and_variable(sshd, make_account):
    account = make_account(password="Kettle,41")
    place = ("127.0.0.1", sshd.port, account.name)
    entry = json.dumps(
        {"name": "a", "host": "127.0.0.1", "port": sshd.port, "user": account.name, "password": "Kettle,41"}
    )
    variables = variables_for(sshd) | {"SSH_KEY": " ", "SSH_USER": account.name, "SSH_PASSWORD": "Kettle,41"}
    status, said = run("check", *place, "Kettle,41", "--ssh", entry, **variables)
    assert (status, said.count(" password ")) == (0, 3)
    assert run(*place, "wrong", "-w", "Kettle,41", "--check")[0] == 0


async def test_positional_words_with_no_command(sshd):
    async with start("127.0.0.1", sshd.port, sshd.username, "--privateKey", sshd.key_file) as agent:
        assert (await agent.run("echo hi")).stdout == "hi"


def test_passphrase_by_flag_entry_and_variables(sshd, locked_key):
    flags = (*flags_for(sshd)[:-1], locked_key)
    entry = json.dumps(json_for(sshd, name="a", privateKey=str(locked_key), passphrase="open sesame"))
    variables = variables_for(sshd) | {"SSH_KEY": locked_key, "SSH_PASSPHRASE": "open sesame"}
    status, said = run("check", *flags, "-P", "open sesame", "--ssh", entry, SSH_MCP_PASSPHRASE="wrong", **variables)
    assert (status, "3 of 3" in said) == (0, True)
    assert run("check", *flags, SSH_MCP_PASSPHRASE="open sesame")[0] == 0
    assert run("check", *flags)[0] == 1


async def test_agent_by_flag_and_by_default(sshd, cleanup, tmp_path):
    path = tmp_path / "s"
    agent = cleanup.enter_context(subprocess.Popen([need("ssh-agent"), "-D", "-a", path], stdout=subprocess.DEVNULL))
    cleanup.callback(agent.terminate)
    await until(path.exists)
    subprocess.run([need("ssh-add"), "-q", sshd.key_file], env={"SSH_AUTH_SOCK": str(path)}, check=True)
    assert " agent " in run("check", *flags_for(sshd)[:-2], "-a", path)[1]
    variables = variables_for(sshd) | {"SSH_KEY": "", "SSH_AUTH_SOCK": path}
    assert run("--check", *flags_for(sshd)[:-2], **variables)[1].count(" agent ") == 2


class AsksForCode(EmbeddedHost):
    def listen_options(self):
        class Server(asyncssh.SSHServer):
            def kbdint_auth_supported(self):
                return True

            def get_kbdint_challenge(self, *_):
                return "", "", "en", [("Password: ", False), ("Verification code: ", False)]

            def validate_kbdint_response(self, _, responses):
                return list(responses) == ["Kettle41", "024680"]

        return super().listen_options() | {"server_factory": Server}


def test_second_factor(make_embedded):
    server = make_embedded(AsksForCode)
    words = ("check", "127.0.0.1", server.port, "ops", "Kettle41")
    entry = f"name=a,host=127.0.0.1,port={server.port},user=ops,password=Kettle41,tryKeyboard=true"
    assert run(*words, "--try-keyboard", "--ssh", entry, SSH_MCP_2FA_CODE="024680")[0] == 0
    assert run(*words, SSH_MCP_2FA_CODE="024680")[0] == 1


async def test_proxies(sshd, make_proxy):  # noqa: F811
    socks, http = [f"{kind}://{LOGINS[kind]}@127.0.0.1:{await make_proxy(kind)}" for kind in ("socks5", "http")]
    for stranger, reached in (("ann", "3 of 3"), ("bob", "0 of 3")):
        by_socks, by_http = socks.replace("ann", stranger), http.replace("ann", stranger)
        file = json_file({"a": json_for(sshd, socksProxy=by_socks), "b": json_for(sshd, proxy=by_http)})
        for flag in (("-s", by_socks), ("--proxy", by_http)):
            said = run("check", "--config-file", file, *flags_for(sshd), *flag)[1]
            assert (reached in said, "w0rd" in said) == (True, False)


async def test_json_entries(sshd, make_relay, silent_port, tmp_path):
    slow, dying = make_relay(sshd), make_relay(sshd)
    (sshd.home / "f").write_text("text")
    hosts = {
        "lists": json_for(sshd, commandWhitelist=["^(echo|id)"], commandBlacklist="^id", allowedRemotePaths="/a|/b"),
        "strings": json_for(sshd, whitelist="^(echo|true)|^id", blacklist=["x"], allowedLocalPaths=[str(tmp_path)]),
        "brief": json_for(sshd, commandTimeoutMs=300, shellCommandTimeoutMs=60000, maxOutputBytes=100, pty=True),
        "wrapped": json_for(sshd, commandTemplate="env A=b sh -c '<command>'", maxOutputBytes=0, pty=False),
        "silent": json_for(sshd, port=str(silent_port), connectionTimeoutMs=200),
        "slow": json_for(sshd, port=slow.port, sftpTimeoutMs=200),
        "dying": json_for(sshd, port=dying.port, keepaliveIntervalMs=100, keepaliveCountMax=2),
        "odd": json_for(sshd, algorithms={"cipher": ["3des-cbc"]}),
    }
    async with start("--config-file", json_file(hosts), "--pre-connect") as agent:
        await until(lambda: "Could not connect to silent ahead" in agent.log() and sshd.logins() >= 6)
        assert [await refused(agent, command, host="lists") for command in ("true", "id")] == [True, True]
        assert (await agent.error("ssh_read_file", host="lists", path="f"))["code"] == "REMOTE_PATH_NOT_ALLOWED"
        assert (await agent.run("true; id", host="strings")).exit == 0
        assert await refused(agent, "echo x", host="strings")
        await agent.call("ssh_download", host="strings", remote_path="f", local_path=tmp_path / "f")
        error = await agent.error("ssh_download", host="wrapped", remote_path="f", local_path=tmp_path / "f")
        assert error["code"] == "LOCAL_PATH_NOT_ALLOWED"

        assert (await agent.run(f"sleep 0.4; {HAS_TERMINAL}", host="brief", timeout=30)).stdout == "terminal"
        assert "0.3 s" in (await agent.error("ssh_exec", host="brief", command="sleep 20"))["message"]
        capped = await agent.run("seq 1000", host="brief", timeout=30)
        assert (capped.exit, len(capped.stdout) <= 100, capped.stdout[-4:]) == (0, True, "1000")
        assert "not kept" in await agent.call("ssh_output", run=capped.id, offset=200)
        assert len((await agent.run("printenv A && seq 1000", host="wrapped")).stdout.split()) == 1001

        assert "sent 3des-cbc" in (await agent.error("ssh_exec", host="odd", command="true"))["message"]
        slow.stall()
        assert "0.2 s" in (await agent.error("ssh_download", host="slow", remote_path="f", local_path="f"))["message"]
        dying.stall()

        async def dropped():
            return "connected" not in await agent.call("ssh_hosts", host="dying")

        await until(dropped)


async def test_shell_transport(sshd, make_sshd):
    mute = make_sshd(ForceCommand="sleep 60")
    entry = json_for(sshd, name="a", transportMode="shell", shellCommandTimeoutMs=300, commandTimeoutMs=60000)
    flags = ("--transport-mode", "shell", "--shell-ready-timeout", 300)
    async with start(*flags_for(mute), *flags, "--ssh", json.dumps(entry)) as agent:
        assert (await agent.run("echo hi", host="a", timeout=30)).stdout == "hi"
        assert (await agent.error("ssh_read_file", host="a", path="f"))["code"] == "UNSUPPORTED_IN_SHELL_MODE"
        assert "0.3 s" in (await agent.error("ssh_exec", host="a", command="sleep 20"))["message"]
        error = await agent.error("ssh_exec", host="default", command="true", timeout=8)  # under the default of 10 s
        assert "did not come to a shell" in error["message"]


async def test_hosts_add_up_and_limits_bind_them_all(sshd):
    config = Path.home() / "ssh_config"
    config.write_text(
        f"Host oak elm fir\n HostName 127.0.0.1\n Port {sshd.port}\n"
        f" User {sshd.username}\n IdentityFile {sshd.key_file}"
    )
    pairs = f"name=pairs,host=127.0.0.1,port={sshd.port},user={sshd.username},privateKey={sshd.key_file}"
    async with start(
        *("--config-file", json_file([json_for(sshd, name="listed", whitelist=".")])),
        *("--ssh", pairs, "--ssh", '{"name": "object", "host": "fir"}'),
        *("--ssh-config-file", config, "--host", "fir", "--ssh-hosts", "o*,elm", "--blacklist", "^id"),
        **variables_for(sshd),
        SSH_READONLY="Yes",
    ) as agent:
        names = [row.partition(":")[0] for row in (await agent.call("ssh_hosts")).splitlines()]
        assert names == ["listed", "pairs", "object", "default", "oak", "elm", "127.0.0.1"]
        for name in names:
            assert (await agent.run("echo hi", host=name)).stdout == "hi"
            assert [await refused(agent, command, host=name) for command in ("id", "touch new")] == [True, True]


async def test_variables_of_akms(sshd):
    (sshd.home / "app").mkdir()
    (sshd.home / "app/log").write_text("".join(f"line {number}\n" for number in range(10, 100)))
    async with start(
        **variables_for(sshd),
        SSH_NAME=" shop ",
        SSH_DESCRIPTION="Storefront",
        SSH_HOST_KEY=sshd.fingerprint,
        SSH_CWD=sshd.home / "app",
        SSH_ALLOW_SUDO=0,
        SSH_ALLOW_COMMANDS="cat, sleep,echo,sudo",
        SSH_DENY_PATTERNS="nope,(?<word>ab)\\k<word>",
        SSH_ALLOWED_PATHS=sshd.home / "app",
        SSH_EXEC_TIMEOUT_MS=4500,
        SSH_MAX_OUTPUT=50,
        SSH_MAX_READ_BYTES=20,
        SSH_MCP_LOG_LEVEL="warn",
    ) as agent:
        assert "Storefront" in await agent.call("ssh_hosts", host="shop")
        assert (await agent.run("pwd")).stdout.endswith("/home/app")  # SSH_MAX_OUTPUT may cut its middle
        for command in ("id", "echo NOPE", "echo abab", "sudo echo"):
            assert await refused(agent, command)
        assert "echo NOPE" in agent.log()
        assert (await agent.error("ssh_read_file", path="/etc/hosts"))["code"] == "REMOTE_PATH_NOT_ALLOWED"
        both = await agent.run("cat log; cat log >&2")
        assert 30 < len(both.stdout) <= 50
        assert 30 < len(both.stderr) <= 50
        head, tail = (
            await agent.call("ssh_read_file", path="log"),
            await agent.call("ssh_read_file", path="log", tail=9),
        )
        assert ("line 11" in head, "line 12" in head, "line 98" in tail, "line 97" in tail) == (True, False) * 2
        assert "4.5 s" in (await agent.error("ssh_exec", command="sleep 20", timeout=60))["message"]


def test_check_as_akms_spells_it(sshd, silent_port):
    variables = variables_for(sshd)
    status, said = run("--check", **variables)
    assert (status, sshd.fingerprint in said) == (0, True)
    assert "HOST_KEY_CHANGED" in run("--check", **variables, SSH_HOST_KEY="SHA256:" + "A" * 43)[1]
    assert "0.2 s" in run("--check", **variables | {"SSH_PORT": silent_port}, SSH_CONNECT_TIMEOUT_MS=200)[1]


async def test_variables_of_mcp_ssh_multi(sshd, tmp_path):
    write_config(tmp_path / "ssh_servers.yaml", {"web": sshd.entry()})
    (tmp_path / ".env").write_text(
        "SSH_SERVERS_FILE=ssh_servers.yaml\nSSH_TIMEOUT=0.3\nSSH_MAX_OUTPUT_BYTES=100\nSSH_MAX_RETRIES=3\nDEBUG=true\n"
        "LOG_LEVEL=Error\nMCP_SERVER_NAME=overruled\nexport MCP_SERVER_VERSION='7.1'\n"
    )
    async with start(SSH_MCP_ENV_FILE=tmp_path / ".env", MCP_SERVER_NAME="fleet", SSH_DENY_PATTERNS="^id") as agent:
        assert (agent.client.server_info.name, agent.client.server_info.version) == ("fleet", "7.1")
        assert len((await agent.run("sleep 0.4; seq 1000", timeout=30)).stdout) <= 100
        assert "0.3 s" in (await agent.error("ssh_exec", command="sleep 20"))["message"]
        assert await refused(agent, "id")
        assert agent.log() == ""


@pytest.mark.parametrize(
    ("args", "variables", "logged"),
    [
        ((), {"LOG_LEVEL": "trace"}, True),
        ((), {"LOG_LEVEL": "debug", "SSH_MCP_LOG_LEVEL": "silent"}, False),
        (("--log-level", "error"), {"SSH_MCP_LOG_LEVEL": "debug"}, False),
    ],
)
def test_log_levels(args, variables, logged):
    status, said = run(*args, **variables, SSH_HOST_KEY="stray")
    assert (status, "pins nothing" in said) == (0, logged)


@pytest.mark.parametrize("args", [["-v"], ["-V"], ["--version"], ["-h", "web", "-v"]])
def test_version(args):
    assert run(*args) == (0, f"longline, version {__version__}\n")


def test_help_and_a_mistyped_command():
    assert "Commands:" in run("-h")[1]
    assert "--privateKey" in run("-h", "web", "--help")[1]
    assert "No such command 'chekc'" in run("chekc")[1]


@pytest.mark.parametrize(
    "args",
    [
        "127.0.0.1 Kettle41 ops",
        "127.0.0.1 PORT ops plum Kettle41",
        "127.0.0.1 PORT ops --Kettle41",
        "check 127.0.0.1 PORT ops Kettle41",
        "-h 127.0.0.1 --pasword=Kettle41",
        "-w Kettle41",
        "-h 127.0.0.1 -w plum -w Kettle41",
        "-h 127.0.0.1 --proxy http://ops:Kettle41@",
        "--ssh name=a,host=127.0.0.1,password=plum,Kettle41",
        "--ssh name=a,host=127.0.0.1,password=plum,Kettle41=x",
        '--ssh {"password":"Kettle41"',
    ],
)
def test_errors_never_quote_a_password(args):
    status, said = run(*args.replace("PORT", str(free_port())).split())
    assert status
    assert "ettle" not in said
