"""What each mode and list lets through. Every command goes to a server that records it and runs nothing."""

import json

import pytest

from tests.rig import connect

READ, UNKNOWN, WRITE, CATASTROPHE = "grep -c shutdown app.log", "./report.sh", "touch marker", "cd / && rm -rf *"


async def outcome(agent, recorder, tool, command, **arguments):
    before = len(recorder.commands)
    result = await agent.client.call_tool(tool, {"command": command, **arguments})
    assert (command in recorder.commands[before:]) is not result.is_error, "what is refused must not be sent"
    return json.loads(result.content[0].text)["code"] if result.is_error else "ran"


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("full", ["ran", "ran", "ran", "COMMAND_REFUSED"]),
        ("ask", ["ran", "APPROVAL_REQUIRED", "APPROVAL_REQUIRED", "COMMAND_REFUSED"]),
        ("readonly", ["ran", "ran", "COMMAND_REFUSED", "COMMAND_REFUSED"]),
        ("strict", ["ran", "COMMAND_REFUSED", "COMMAND_REFUSED", "COMMAND_REFUSED"]),
    ],
)
async def test_modes(recorder, mode, expected):
    async with connect({"web": recorder.entry(mode=mode, transport="plain")}) as agent:
        commands = (READ, UNKNOWN, WRITE, CATASTROPHE)
        assert [await outcome(agent, recorder, "ssh_exec", command) for command in commands] == expected
        inspected = [await outcome(agent, recorder, "ssh_inspect", command) for command in commands]
        assert inspected == ["ran"] + ["COMMAND_REFUSED"] * 3


LISTS = [
    ({"allow_sudo": False}, ["id", "grep sudo log"], ["sudo id", "ls | su -c id", "echo $(doas id)"]),
    (
        {"allow_commands": ["ls", "grep"]},
        ["ls -l | grep x", "timeout 5 ls 2>/dev/null", "LC_ALL=C /bin/ls"],
        ["ls; id", "ls $(id)", "ls `id`", "ls > f", "sudo ls", "$X", "ls | xargs id", "LD_PRELOAD=x ls", "PATH=.; ls"],
    ),
    ({"allow_commands": ["ls", "sudo"]}, ["sudo ls"], ["sudo id"]),
    ({"allow_patterns": ["^ls( .*)?", "^cat "]}, ["ls", "ls a | cat -n"], ["ls; id", "ls\nid", "cat $(id)", "ls >f"]),
    ({"deny_patterns": ["^rm ", "secret"]}, ["echo rm x"], ["rm x", "sudo rm x", "ls; 'rm' x", "cat sec''ret"]),
    ({"mode": "readonly"}, ["sudo cat f"], ["sort -o f f", "uniq in f"]),
]


@pytest.mark.parametrize(("policy", "allowed", "refused"), LISTS)
async def test_lists_bind_every_command_in_the_line(recorder, policy, allowed, refused):
    async with connect({"web": recorder.entry(transport="plain", **policy)}) as agent:
        found = {command: await outcome(agent, recorder, "ssh_exec", command) for command in allowed + refused}
    assert found == dict.fromkeys(allowed, "ran") | dict.fromkeys(refused, "COMMAND_REFUSED")


async def test_the_directory_and_stdin_are_judged_too(recorder):
    async with connect({"web": recorder.entry(transport="plain"), "root": recorder.entry(cwd="/")}) as agent:
        for arguments in (
            {"host": "web", "command": "rm -rf *", "cwd": "/etc"},
            {"host": "root", "command": "rm -rf *"},
            {"host": "root", "command": "rm -rf .", "cwd": "usr"},
            {"host": "web", "command": "rm -rf *", "cwd": "~"},
            {"host": "web", "command": "rm -rf *"},
            {"host": "web", "command": "bash", "stdin": "echo hi\nreboot\n"},
        ):
            assert (await agent.error("ssh_exec", **arguments))["code"] == "COMMAND_REFUSED", arguments
        assert recorder.logins() == 0
        assert await outcome(agent, recorder, "ssh_exec", "cat", host="web", stdin="reboot") == "ran"


async def test_a_refusal_explains_itself_and_is_logged(recorder):
    async with connect({"web": recorder.entry()}) as agent:
        error = await agent.error("ssh_exec", command="echo start; rm -rf $BUILD/")
        assert all(words in error["message"] for words in ("by rule", "rm -rf $BUILD/", "Nothing was sent"))
        assert ":?}" in error["suggestion"]
        assert "rm -rf $BUILD/" in agent.log()
        assert "limit" in (await agent.error("ssh_exec", command="echo " + "x" * 300_000))["message"]


async def test_one_refusing_host_stops_all(recorder):
    async with connect({"a": recorder.entry(), "b": recorder.entry(mode="readonly")}) as agent:
        assert "Refused on b " in (await agent.error("ssh_exec", host="a,b", command=WRITE))["message"]
    assert recorder.logins() == 0


async def test_tools_that_no_host_permits_are_not_listed(recorder):
    async def listed(*modes):
        async with connect({mode: recorder.entry(mode=mode) for mode in modes}) as agent:
            return {tool.name for tool in (await agent.client.list_tools()).tools}

    everything = await listed("strict", "ask")
    assert {"ssh_write_file", "ssh_upload"} <= everything - await listed("readonly")
    assert {"ssh_exec", "ssh_inspect"} <= await listed("readonly")
    assert {"ssh_exec", "ssh_inspect"} & await listed("strict") == {"ssh_inspect"}


async def test_ssh_hosts_shows_the_limits(recorder):
    entry = recorder.entry(mode="ask", allow_sudo=False, allow_commands=["ls"], allowed_paths=["/var/log"])
    async with connect({"web": entry}) as agent:
        listing = await agent.call("ssh_hosts")
    assert all(words in listing for words in ("mode: ask", "no sudo", "programs: ls", "(not commands)", "/var/log"))


async def test_reads_reach_a_host_that_takes_any_line_in_silence(recorder):
    async with connect({"web": recorder.entry(mode="strict")}) as agent:
        assert await outcome(agent, recorder, "ssh_inspect", READ) == "ran"
