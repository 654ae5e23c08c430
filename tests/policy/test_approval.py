"""A person approves one exact request, once."""

import re

import anyio
import pytest
from mcp import MCPError, types

from longline.config.load import Sources, load_config
from longline.store.database import Store
from tests.rig import connect

ERAS = pytest.mark.parametrize("mode", ["auto", "legacy"])


class Person:
    def __init__(self, *answers):
        self.answers = list(answers)
        self.seen = []

    async def __call__(self, context, params):
        self.seen.append(params.message)
        return types.ElicitResult(action=self.answers.pop(0))


def decide_in_terminal(error, approved):
    store = Store(load_config(Sources()).state_dir)
    assert store.approvals.decide(re.search(r"apr-\w+", error["message"])[0], approved)
    store.close()


@ERAS
@pytest.mark.parametrize("stdio", [False, True])
async def test_each_run_needs_its_own_yes(host, mode, stdio):
    person = Person("accept", "decline", "cancel")
    async with connect({"web": host.entry(mode="ask")}, mode=mode, stdio=stdio, elicitation_callback=person) as agent:
        assert (await agent.run("ls")).exit == 0
        assert (await agent.run("cat >> log", cwd="~", stdin="once\x1b[2J")).exit == 0
        for _ in range(2):
            error = await agent.error("ssh_exec", command="cat >> log", cwd="~", stdin="once\x1b[2J")
            assert error["code"] == "APPROVAL_REQUIRED"
    assert (host.home / "log").read_text() == "once\x1b[2J"
    assert len(person.seen) == 3
    assert all(words in person.seen[0] for words in ("web", "cat >> log", "~", "once\\x1b[2J"))


@ERAS
async def test_the_person_sees_the_diff(host, mode):
    (host.home / "app.conf").write_text("port 80\nworkers 2\n")
    person = Person("accept")
    async with connect({"web": host.entry(mode="ask")}, mode=mode, elicitation_callback=person) as agent:
        await agent.call("ssh_write_file", path="app.conf", content="port 80\nworkers 8\n")
    assert "-workers 2\n+workers 8" in person.seen[0]
    assert (host.home / "app.conf").read_text() == "port 80\nworkers 8\n"


async def test_a_client_that_cannot_ask(host):
    async with connect({"web": host.entry(mode="ask"), "db": host.entry(mode="ask")}) as agent:
        request = {"host": "web", "command": "echo x >> log"}
        error = await agent.error("ssh_exec", **request)
        assert (error["code"], error["retriable"]) == ("APPROVAL_REQUIRED", True)
        assert await agent.error("ssh_exec", **request) == error
        decide_in_terminal(error, approved=True)
        for change in ({"host": "db"}, {"command": "echo y >> log"}, {"cwd": "~"}, {"stdin": "x"}, {"pty": True}):
            assert (await agent.error("ssh_exec", **request | change))["code"] == "APPROVAL_REQUIRED"
        await agent.call("ssh_exec", **request)
        decide_in_terminal(await agent.error("ssh_exec", **request), approved=False)
        assert (await agent.error("ssh_exec", **request))["code"] == "APPROVAL_DENIED"
    assert (host.home / "log").read_text() == "x\n"


async def test_an_approval_does_not_cover_files_that_changed_since(host):
    (host.home / "f").write_text("one\n")
    async with connect({"web": host.entry(mode="ask")}) as agent:
        (agent.local / "up").write_text("reviewed")
        upload = {"local_path": agent.local / "up", "remote_path": "up"}
        decide_in_terminal(await agent.error("ssh_write_file", path="f", content="two\n"), approved=True)
        decide_in_terminal(await agent.error("ssh_upload", **upload), approved=True)
        (host.home / "f").write_text("someone else's\n")
        (agent.local / "up").write_text("swapped!")
        assert (await agent.error("ssh_write_file", path="f", content="two\n"))["code"] == "APPROVAL_REQUIRED"
        assert (await agent.error("ssh_upload", **upload))["code"] == "APPROVAL_REQUIRED"


async def test_reads_under_sudo_are_asked_about(recorder):
    async with connect({"web": recorder.entry(mode="ask")}) as agent:
        assert (await agent.error("ssh_inspect", command="sudo cat /etc/shadow"))["code"] == "APPROVAL_REQUIRED"


async def test_silence_is_not_a_yes(recorder):
    async def away(context, params):
        await anyio.sleep_forever()

    entry, settings = recorder.entry(mode="ask"), {"reply_after": 0.3}
    async with connect({"web": entry}, settings=settings, mode="legacy", elicitation_callback=away) as agent:
        assert (await agent.error("ssh_exec", command="touch f"))["code"] == "APPROVAL_REQUIRED"
    assert recorder.logins() == 0


async def test_an_answer_without_the_sealed_question_approves_nothing(recorder):
    async with connect({"web": recorder.entry(mode="ask")}) as agent:
        approval = re.search(r"apr-\w+", (await agent.error("ssh_exec", command="touch f"))["message"])[0]
        yes = {"approval": types.ElicitResult(action="accept")}
        assert (await agent.client.call_tool("ssh_exec", {"command": "touch f"}, input_responses=yes)).is_error
        with pytest.raises(MCPError):
            await agent.client.call_tool(
                "ssh_exec", {"command": "touch f"}, input_responses=yes, request_state=approval
            )
    assert recorder.logins() == 0


@ERAS
async def test_identical_calls_at_once_share_no_approval(embedded, mode):
    request, failed = {"command": "echo x >> log"}, []

    async def call():
        failed.append((await agent.client.call_tool("ssh_exec", request)).is_error)

    async with connect({"web": embedded.entry(mode="ask")}, mode=mode) as agent:
        decide_in_terminal(await agent.error("ssh_exec", **request), approved=True)
        async with anyio.create_task_group() as calls:
            for _ in range(5):
                calls.start_soon(call)
    assert failed.count(False) == 1
    assert (embedded.home / "log").read_text() == "x\n"
