"""The MCP surface and the life of the process."""

import asyncio
import json
import signal

import pytest

from tests.rig import LONGLINE, alive, connect, until, write_config


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_both_eras_over_stdio(host, mode):
    async with connect({"cache-eu.2": host.entry(description="Cache", tags=["eu"])}, stdio=True, mode=mode) as agent:
        assert (await agent.run("echo hi")).stdout == "hi"
        listing = await agent.call("ssh_hosts")
        resource = await agent.client.read_resource("ssh://servers")
    assert all(word in listing for word in ("cache-eu.2", "Cache", "eu", "connected"))
    assert resource.contents[0].text == listing
    assert str(host.key_file) not in listing


async def test_arguments_as_clients_send_them(embedded):
    async with connect({"web": embedded.entry()}) as agent:
        assert (await agent.run("test -t 0", timeout="5", pty="false", cwd="", host=None)).exit == 1
        for arguments, words in [
            ({"command": "true", "timout": 1}, "Did you mean timeout?"),
            ({}, "needs command"),
            ({"command": "true", "timeout": "soon"}, "timeout must be of type number"),
            ({"command": "true", "timeout": -1}, "at least"),
            ({"command": "a\0b"}, "NUL"),
        ]:
            error = await agent.error("ssh_exec", **arguments)
            assert error["code"] == "INVALID_ARGUMENT"
            assert words in error["message"] + error["suggestion"]


async def test_hosts_are_named_never_guessed_or_addressed(embedded):
    async with connect({"web1": embedded.entry(), "db": embedded.entry()}) as agent:
        assert "web1, db" in (await agent.error("ssh_exec", command="true"))["suggestion"]
        assert "web1?" in (await agent.error("ssh_exec", command="true", host="wbe1"))["suggestion"]
        address = f"127.0.0.1:{embedded.port}"
        assert (await agent.error("ssh_exec", command="true", host=address))["code"] == "HOST_NOT_FOUND"
    assert embedded.logins() == 0


async def test_without_hosts_the_tools_say_how_to_add_one():
    async with connect({}) as agent:
        assert str(agent.config_file) in await agent.call("ssh_hosts")
        assert str(agent.config_file) in (await agent.error("ssh_exec", command="true"))["suggestion"]


@pytest.mark.parametrize("ending", ["eof", signal.SIGINT, signal.SIGTERM])
async def test_the_process_ends_promptly_and_tidily(sshd, tmp_path, ending):
    config = write_config(tmp_path / "servers.yaml", {"web": sshd.entry()})
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        LONGLINE, "serve", "--config-file", config, "--log-level", "debug", stdin=pipe, stdout=pipe
    )
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    command = {"name": "ssh_exec", "arguments": {"command": "echo $$ $PPID > p; mv p pids; sleep 60"}}
    for message in (
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": command},
    ):
        process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
    await until((sshd.home / "pids").exists)
    if ending == "eof":
        process.stdin.close()
    else:
        process.send_signal(ending)
    stdout = await asyncio.wait_for(process.stdout.read(), 10)
    assert await asyncio.wait_for(process.wait(), 10) == 0
    assert {json.loads(line)["jsonrpc"] for line in stdout.splitlines()} == {"2.0"}
    await until(lambda: not any(alive(int(pid)) for pid in (sshd.home / "pids").read_text().split()))
