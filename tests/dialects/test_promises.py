"""What holds whichever tools are offered."""

import asyncio
import json
import re
import subprocess
import sys

import pytest

from longline.config.sources import DIALECTS
from longline.tools.catalog import toolset
from longline.tools.dialects.advice import Advice
from tests.http.test_access import ANN, BOB, TOKENS
from tests.policy.test_approval import Person
from tests.policy.test_read_only import WRITE, snapshot
from tests.rig import LONGLINE, alive, connect, until

EACH = pytest.mark.parametrize("tools", DIALECTS)


def command(tools, text, host="web"):
    return {
        "ssh-mcp-server": ("execute-command", {"cmdString": text, "connectionName": host}),
        "mcp-ssh-multi": ("ssh_execute", {"command": text, "server_name": host}),
        "akms": ("ssh_exec", {"command": text}),
    }[tools]


async def said(agent, tool, arguments):
    result = await agent.client.call_tool(tool, arguments)
    return result.is_error, result.content[0].text


def attempts(tools, local):
    """Calls that between them use every argument, each trying to change the host. Numbers are sent as strings."""
    odd, new, copy = f"$({WRITE})", str(local / "file"), str(local / "copy")
    web, one = {"server_name": "web"}, {"session": "web#1"}
    return {
        "ssh-mcp-server": [
            ("execute-command", {"cmdString": WRITE, "connectionName": "web", "timeout": "5000"}),
            ("execute-command", {"cmdString": "ls", "directory": odd}),
            ("upload", {"localPath": new, "remotePath": "{home}/old", "connectionName": "web"}),
            ("download", {"remotePath": "{home}/old", "localPath": copy, "connectionName": "web"}),
            ("list-servers", {}),
        ],
        "mcp-ssh-multi": [
            ("ssh_list_servers", {"_placeholder": "true"}),
            ("ssh_execute", web | {"command": WRITE, "timeout": "5"}),
            ("ssh_upload", web | {"local_path": new, "remote_path": "old"}),
            ("ssh_download", web | {"remote_path": "old", "local_path": copy}),
            ("ssh_file_exists", web | {"remote_path": odd}),
            ("ssh_list_dir", web | {"remote_path": odd, "limit": "1", "offset": "0"}),
            ("ssh_read_file", web | {"remote_path": odd, "max_size": "9"}),
            ("ssh_write_file", web | {"remote_path": "old", "content": "x"}),
            ("ssh_tail_log", web | {"log_path": f"/{odd}", "lines": "1"}),
            ("ssh_process_list", web | {"filter_name": odd}),
            ("ssh_disconnect", web),
        ],
        "akms": [
            ("ssh_list_hosts", {}),
            ("ssh_connect", {"cwd": odd}),
            ("ssh_connect", {}),
            ("ssh_list_sessions", {}),
            ("ssh_exec", {"command": WRITE, "timeoutMs": "5000"}),
            ("ssh_exec", one | {"command": WRITE}),
            ("ssh_exec", one | {"command": "ls", "cwd": odd}),
            ("ssh_list_dir", one | {"path": odd}),
            ("ssh_read_file", one | {"path": odd, "maxBytes": "9"}),
            ("ssh_write_file", one | {"path": "old", "content": "x", "append": "true"}),
            ("ssh_upload", one | {"localPath": new, "remotePath": "old"}),
            ("ssh_download", one | {"remotePath": "old", "localPath": copy}),
            ("ssh_disconnect", one),
        ],
    }[tools]


@pytest.mark.parametrize("tools", [None, *DIALECTS])
async def test_the_tool_list_is_small_and_portable(embedded, tools):
    async with connect({"web": embedded.entry(tunnels=[1])}, tools=tools) as agent:
        listed = (await agent.client.list_tools()).tools
        instructions = agent.client.instructions
    wire = [tool.model_dump(by_alias=True, exclude_none=True) for tool in listed]
    text = json.dumps(wire, separators=(",", ":"))
    assert len(instructions.encode()) < 2000
    assert len(text) < 11_000
    assert len(wire) == {None: 17, "ssh-mcp-server": 4, "mcp-ssh-multi": 11, "akms": 10}[tools]
    assert set(re.findall(r"\bssh_[a-z_]+", text + instructions)) <= {tool.name for tool in listed}
    for tool in wire:
        assert tool["description"]
        assert "outputSchema" not in tool
        assert {"readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"} <= tool["annotations"].keys()
        assert tool["inputSchema"].keys() <= {"type", "properties", "required"}
        for schema in tool["inputSchema"]["properties"].values():
            assert schema["type"] in ("string", "integer", "number", "boolean")
            assert schema.keys() <= {"type", "description", "enum"}


@pytest.mark.parametrize("tools", [None, *DIALECTS])
def test_every_argument_may_come_as_a_string(tools):
    samples = {"string": "text", "integer": 7, "number": 7.5, "boolean": True}
    for tool in toolset(tools).tools:
        schemas = tool.definition().input_schema["properties"]
        typed = {name: schema.get("enum", [samples[schema["type"]]])[0] for name, schema in schemas.items()}
        assert tool.parse({name: str(value).lower() for name, value in typed.items()}) == typed


def test_a_dialect_is_imported_only_when_chosen():
    code = "import sys, longline.server.app as a; a.catalog.toolset(None); sys.exit('dialects' in str([*sys.modules]))"
    subprocess.run([sys.executable, "-c", code], check=True)


@EACH
@pytest.mark.parametrize("mode", ["readonly", "strict", "ask"])
async def test_no_tool_changes_a_read_only_host(sshd, tools, mode):
    (sshd.home / "old").write_text("old")
    before = snapshot(sshd.home)
    async with connect({"web": sshd.entry(mode=mode)}, tools=tools) as agent:
        (agent.local / "file").write_text("new")
        calls = attempts(tools, agent.local)
        offered = {tool.name: tool.input_schema["properties"] for tool in (await agent.client.list_tools()).tools}
        for tool, arguments in offered.items():
            assert set().union(*(used for name, used in calls if name == tool)) == arguments.keys(), tool
        for tool, arguments in calls:
            _, text = await said(agent, tool, {name: value.format(home=sshd.home) for name, value in arguments.items()})
            assert not re.search("must be of type|unexpectedly|There is no session", text)
            assert set(re.findall(r"\bssh_[a-z_]+", text)) <= offered.keys()
            assert snapshot(sshd.home) == before, (tool, arguments)
        assert (agent.local / "copy").read_text() == "old"


@EACH
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_approval_redaction_and_audit(embedded, tools, mode):
    person, entry = Person("accept", "decline"), embedded.entry(mode="ask", sudo_password="s3cret-words")
    (embedded.home / "key").write_text("s3cret-words")
    async with connect({"web": entry}, tools=tools, mode=mode, elicitation_callback=person) as agent:
        tool, arguments = command(tools, "cat key; echo once >> log")
        failed, text = await said(agent, tool, arguments)
        assert not failed
        assert "s3cret" not in text
        assert "longline approve apr-" in (await said(agent, tool, arguments))[1]
    assert (embedded.home / "log").read_text() == "once\n"
    audit = map(json.loads, subprocess.check_output([LONGLINE, "audit", "--json"], text=True).splitlines())
    assert (tool, "approved") in {(row["tool"], row["decision"]) for row in audit}


@EACH
async def test_a_call_outwaits_the_usual_patience_and_a_cancellation_stops_it(sshd, tools):
    async with connect({"web": sshd.entry()}, tools=tools, settings={"reply_after": 0.1}) as agent:
        assert "42" in (await said(agent, *command(tools, "sleep 0.4; echo $((6 * 7))")))[1]
        call = asyncio.create_task(said(agent, *command(tools, "echo $$ > p; mv p pid; sleep 60")))
        await until((sshd.home / "pid").exists)
        call.cancel()
        await until(lambda: not alive((sshd.home / "pid").read_text()))


@EACH
async def test_a_lost_link_repeats_nothing(sshd, make_relay, tools):
    relay = make_relay(sshd)
    async with connect({"web": relay.entry()}, tools=tools) as agent:
        call = asyncio.create_task(said(agent, *command(tools, "echo once >> log; sleep 60")))
        await until((sshd.home / "log").exists)
        relay.cut()
        failed, text = await call
        assert failed
        assert '"retriable": true' not in text
        assert not (await said(agent, *command(tools, "true")))[0]
    assert (sshd.home / "log").read_text() == "once\n"


@EACH
async def test_a_token_sees_only_what_it_was_granted(serve, embedded, tools):
    hosts = {"vault": embedded.entry(), "web": embedded.entry(tags=["web"])}
    tokens = TOKENS | {"ann": TOKENS["ann"] | {"hosts": ["web"]}}
    served = serve(hosts, "--tools", tools, http={"tokens": tokens})
    async with served.agent(ANN) as ann, served.agent(BOB) as bob:
        listing = await bob.call(
            {"ssh-mcp-server": "list-servers", "akms": "ssh_list_hosts"}.get(tools, "ssh_list_servers")
        )
        assert "web" in listing
        assert "vault" not in listing
        assert not (await said(bob, *command(tools, "ls")))[0]
        assert (await said(bob, *command(tools, "touch made")))[0]
        if tools == "akms":
            assert "web#1" in await ann.call("ssh_connect")
            assert "web#1" not in await bob.call("ssh_list_sessions")
            assert (await said(bob, "ssh_exec", {"command": "ls", "session": "web#1"}))[0]
        else:
            assert (await said(ann, *command(tools, "ls", "vault")))[0]
    assert not (embedded.home / "made").exists()


def test_advice_names_only_what_the_reader_has():
    advise = Advice(ssh_exec="run")
    assert advise("Use ssh_exec or ssh_inspect.") == "Use run."
    assert advise("It would be lost. Use ssh_edit_file. Ask the user.") == "It would be lost. Ask the user."
    assert advise("If this is work for root, repeat the call with sudo: true.") == ""
    assert advise("See ssh_config.") == "See ssh_config."
