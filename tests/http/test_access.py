"""Who gets in over HTTP, and what is theirs."""

import json
import re
import subprocess
from pathlib import Path

import psutil
import pytest
from mcp import types

from longline.config.access import is_unguessable
from longline.config.http import read_bind
from longline.config.load import Sources, load_config
from longline.core.errors import ConfigError
from longline.store.database import Store
from tests.rig import LONGLINE, free_port, until, write_config
from tests.rig.served import TOKEN

ANN, BOB = "ann-Tok3n-7hhQp2xxLw", "bob-Tok3n-91kdPz0aQe"
TOKENS = {
    "ann": {"token": ANN, "hosts": ["*"], "mode": "full"},
    "bob": {"token": BOB, "hosts": ["tag:web"], "mode": "readonly"},
}


def test_it_is_never_open(serve, embedded):
    served = serve({"web": embedded.entry()}, env={"MCP_PORT": str(port := free_port())})
    file = Path(re.search(r"token in (\S+)", served.log())[1])
    token = file.read_text().strip()
    assert (served.port, file.stat().st_mode & 0o777) == (port, 0o600)
    assert [served.post(given).status_code for given in (None, "wrong", token[:-1], token)] == [401, 401, 401, 200]
    assert served.post(None).headers["www-authenticate"].startswith("Bearer")
    assert served.post(None, path="/health").json() == {"status": "ok"}
    assert token not in served.log()
    assert serve({}, env={}).post(token).status_code == 200, "the token is kept for the next start"


async def test_a_secret_path(serve, embedded):
    path = "/private_Xk3vQ9sLm2TzR7bWc5NdYa"
    served = serve({"web": embedded.entry()}, "--log-level", "debug", env={"MCP_SECRET_PATH": path[1:]})
    async with served.agent(None, url=served.origin + path) as agent:
        assert path not in (await agent.run(f"echo hi {path}")).text
    assert [served.post(None, path=other).status_code for other in ("/mcp", path[:-1], "/")] == [401, 404, 404]
    assert path[1:-1] not in served.log()


def test_a_guessable_path_still_needs_a_token(serve):
    served = serve({}, env={"MCP_SECRET_PATH": "/my-ssh-server-endpoint-for-claude", "LONGLINE_TOKEN": TOKEN})
    path = "/my-ssh-server-endpoint-for-claude"
    assert [served.post(token, path=path).status_code for token in (None, TOKEN)] == [401, 200]
    assert not any(map(is_unguessable, ["/mcp", "/" + "a1" * 20, "/one/two/three/four/five/Six/Seven/Eight"]))
    assert not any(
        map(is_unguessable, ["/Production-SSH-Gateway", "/my-ssh-server-20270104", "/OurTeamSshGatewayServer"])
    )
    assert all(map(is_unguessable, ["/3f2b8c1e-9a47-4d05-b6e2-71c0d9a8f354", "/private_kqzvXwmtbRjdlpQhnsyGcf"]))


def test_host_and_origin_are_checked(serve):
    served = serve({}, "--public-name", "Tunnel.example", http={"public_name": "ssh.example"})
    for headers, status in [
        ({"Host": "ssh.example"}, 200),
        ({"Host": "tunnel.example:443", "Origin": "https://tunnel.example"}, 200),
        ({"Origin": "http://localhost:6274"}, 200),
        ({"Host": "other.example"}, 421),
        ({"Host": "ssh.example.other.example"}, 421),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
    ]:
        assert served.post(headers=headers).status_code == status, headers
    assert served.post(content=b" " * 5_000_000).status_code == 413


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_token_is_held_to_its_hosts_and_mode(serve, embedded, mode):
    served = serve({"web": embedded.entry(tags=["web"]), "vault": embedded.entry()}, http={"tokens": TOKENS})
    async with served.agent(BOB, mode=mode) as bob, served.agent(ANN, mode=mode) as ann:
        await ann.run("touch by-ann", host="web")
        assert (await bob.run("ls")).stdout == "by-ann"
        assert (await bob.error("ssh_exec", command="touch by-bob"))["code"] == "COMMAND_REFUSED"
        assert (await bob.error("ssh_write_file", path="by-bob", content=""))["code"] == "COMMAND_REFUSED"
        assert (await bob.error("ssh_exec", command="ls", host="vault"))["code"] == "HOST_NOT_FOUND"
        said = [await bob.call("ssh_hosts"), str(await bob.error("ssh_close", id="vaul"))]
        said.append(str(await bob.error("ssh_undo", host="vaul")))
        said.append((await bob.client.read_resource("ssh://servers")).contents[0].text)
        assert not any("vault" in text for text in said)
        assert "mode: readonly" in said[0]
        assert ANN not in (await bob.run(f"echo {ANN[:5]}''{ANN[5:]}")).text
    audit = subprocess.check_output([LONGLINE, "audit", "--json"], text=True).splitlines()
    callers = {(row["caller"], row["decision"]) for row in map(json.loads, audit) if "touch" in row["request"]}
    assert callers == {("token:ann", "allowed"), ("token:bob", "refused")}


async def test_what_one_caller_opens_another_cannot_see_or_use(serve, sshd):
    tokens = TOKENS | {"bob": TOKENS["ann"] | {"token": BOB}}
    served = serve({"web": sshd.entry(tunnels=[sshd.port])}, http={"tokens": tokens})
    async with served.agent(ANN) as ann, served.agent(BOB) as bob:
        replies = [
            await ann.call("ssh_session"),
            await ann.call("ssh_exec", command="seq 20000"),
            await ann.call("ssh_exec", command="sleep 60", background=True),
            await ann.call("ssh_terminal", command="cat"),
            await ann.call("ssh_tunnel", port=sshd.port),
            await ann.call("ssh_write_file", path="f", content="ann's"),
        ]
        ids = [re.search(r"\b[a-z]{3,4}-[0-9a-f]{16}", reply)[0] for reply in replies]
        session, run, detached, terminal, _, change = ids
        seen = await bob.call("ssh_hosts") + await bob.call("ssh_undo")
        assert not any(id_ in seen for id_ in ids)
        for tool, arguments in [
            ("ssh_exec", {"command": "true", "session": session}),
            ("ssh_output", {"run": run}),
            ("ssh_output", {"run": detached}),
            ("ssh_terminal", {"terminal": terminal}),
            ("ssh_undo", {"change": change}),
            *(("ssh_close", {"id": id_}) for id_ in (*ids[:5], "web")),
        ]:
            await bob.error(tool, **arguments)
        assert (await ann.run("cat f", session=session)).stdout == "ann's"
        await ann.call("ssh_close", id=detached)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_approvals_over_http_belong_to_their_caller(serve, embedded, mode):
    async def yes(context, params):
        return types.ElicitResult(action="accept")

    served = serve({"web": embedded.entry(mode="ask")}, http={"tokens": {"ann": TOKENS["ann"]}})
    async with served.agent(ANN, mode=mode) as ann, served.agent(mode=mode) as other:
        approval = re.search(r"apr-\w+", (await ann.error("ssh_exec", command="echo x >> f"))["message"])[0]
        store = Store(load_config(Sources()).state_dir)
        assert store.approvals.decide(approval, True)
        store.close()
        assert (await other.error("ssh_exec", command="echo x >> f"))["code"] == "APPROVAL_REQUIRED"
        await ann.run("echo x >> f")
    async with served.agent(mode=mode, elicitation_callback=yes) as asked:
        await asked.run("echo y >> f")
    assert (embedded.home / "f").read_text() == "x\ny\n"


def test_a_protocol_session_is_its_callers_too(serve):
    served = serve({}, http={"tokens": TOKENS})
    session = {"Mcp-Session-Id": served.post(ANN).headers["mcp-session-id"]}
    ping = b'{"jsonrpc": "2.0", "id": 2, "method": "ping"}'
    assert [served.post(token, headers=session, content=ping).status_code for token in (BOB, ANN)] == [404, 200]


async def test_a_removed_token_stops_working(serve):
    served = serve({}, http={"tokens": TOKENS})
    assert served.post(ANN).status_code == 200
    write_config(served.config_file, {}, http={"tokens": {"bob": TOKENS["bob"]}})
    await until(lambda: served.post(ANN).status_code == 401)
    assert served.post(BOB).status_code == 200


async def test_removing_the_last_token_does_not_revive_the_generated_one(serve):
    served = serve({}, env={})
    generated = Path(re.search(r"token in (\S+)", served.log())[1]).read_text().strip()
    write_config(served.config_file, {}, http={"tokens": TOKENS})
    await until(lambda: served.post(ANN).status_code == 200)
    write_config(served.config_file, {})
    await until(lambda: served.post(ANN).status_code == 401)
    assert served.post(generated).status_code == 401


async def test_a_narrowed_grant_binds_what_is_open(serve, sshd):
    servers = {"web": sshd.entry(tags=["web"]), "vault": sshd.entry(tunnels=[sshd.port])}
    served = serve(servers, http={"tokens": {"ann": TOKENS["ann"]}})
    async with served.agent(ANN) as ann:
        run = (await ann.run("echo begun; sleep 60", host="vault", background=True)).id
        await ann.call("ssh_write_file", host="vault", path="f", content="x")
        port = int(re.search(r"127.0.0.1:(\d+)", await ann.call("ssh_tunnel", host="vault", port=sshd.port))[1])
        write_config(served.config_file, servers, http={"tokens": {"ann": TOKENS["bob"] | {"token": ANN}}})
        served.post(None, path="/health")
        assert port not in {each.laddr.port for each in psutil.Process(ann.pid).net_connections()}
        assert (await ann.error("ssh_output", run=run))["code"] == "HOST_NOT_FOUND"
        assert (await ann.error("ssh_close", id=run))["code"] == "HOST_NOT_FOUND"
        assert "vault" not in await ann.call("ssh_undo") + await ann.call("ssh_hosts")


async def test_only_a_caller_without_limits_hears_what_is_wrong_with_the_file(serve, embedded):
    servers = {"web": embedded.entry(tags=["web"])}
    served = serve(servers, http={"tokens": TOKENS})
    write_config(served.config_file, servers | {"vault": {"port": "x"}}, http={"tokens": TOKENS})
    async with served.agent(BOB) as bob, served.agent(ANN) as ann:
        assert ["vault" in await agent.call("ssh_hosts") for agent in (ann, bob)] == [True, False]


def test_a_script_written_for_mcp_ssh_multi_needs_no_handshake(serve, embedded):
    served = serve({"web": embedded.entry()}, "--tools", "mcp-ssh-multi")

    def post(token, name, **arguments):
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
        return served.post(token, content=json.dumps(call))

    assert "42" in post(TOKEN, "ssh_execute", server_name="web", command="echo $((6 * 7))").text
    assert post(None, "ssh_list_servers").status_code == 401
    assert "-32602" in post(TOKEN, "ssh_exec").text
    assert "mcp-session-id" in served.post().headers, "a client that shakes hands can still be asked, and cancel"
    assert [served.post(content=body).status_code for body in (b"[", b" " * 5_000_000)] == [400, 413]
    post(TOKEN, "ssh_tail_log", server_name="web", log_path="relative")
    audit = subprocess.check_output([LONGLINE, "audit", "--json"], text=True).splitlines()
    assert [row["host"] for row in map(json.loads, audit)] == ["web", "web"]


async def test_transfers_use_local_paths_alone(serve, embedded):
    served = serve({"web": embedded.entry()})
    for folder in (Path.cwd(), served.local):
        (folder / "f").write_text("x")
    async with served.agent() as agent:
        await agent.call("ssh_upload", local_path=served.local / "f", remote_path="f")
        error = await agent.error("ssh_upload", local_path=Path.cwd() / "f", remote_path="g")
    assert error["code"] == "LOCAL_PATH_NOT_ALLOWED"


@pytest.mark.parametrize(
    ("http", "words"),
    [
        ({"tokens": {"ci": {"token": "short", "hosts": ["*"], "mode": "full"}}}, "at least 16"),
        ({"tokens": {"ci": {"token": ANN, "hosts": ["*"]}}}, "needs `mode`"),
        ({"tokens": {"ci": {"token": ANN, "hosts": ["*"], "mdoe": "full"}}}, "Did you mean `mode`"),
        ({"tokens": {"a": TOKENS["ann"], "b": TOKENS["ann"]}}, "are the same"),
        ({"tokens": {"ci": TOKENS["ann"] | {"token": {"env": "UNSET_TOKEN"}}}}, "UNSET_TOKEN"),
        ({"oauth": {"issuer": "http://id.example", "audience": "x", "hosts": ["*"], "mode": "full"}}, "https://"),
        ({"tls_cert": "servers.yaml"}, "tls_cert"),
    ],
)
def test_a_wrong_setting_stops_the_start(tmp_path, http, words):
    config = write_config(tmp_path / "servers.yaml", {}, http=http)
    command = [LONGLINE, "serve", "--http", "--bind", "0", "--config-file", config]
    done = subprocess.run(command, capture_output=True, text=True, timeout=30)
    assert (done.returncode, words in done.stderr, ANN in done.stderr) == (1, True, False), done.stderr


def test_bind():
    spellings = {None: "127.0.0.1:8086", "9000": "127.0.0.1:9000", "0.0.0.0": "0.0.0.0:8086", "[::1]:1": "[::1]:1"}
    assert {text: str(read_bind(text, None)) for text in spellings} == spellings
    for text in ("::1", "host:99999", "host:port"):
        with pytest.raises(ConfigError):
            read_bind(text, None)
