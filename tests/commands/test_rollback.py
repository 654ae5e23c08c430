"""`rollback`: locking the account out of a private sshd, and getting back in."""

import asyncio
import os
import re
import signal
from contextlib import suppress

import pytest
from mcp.types import ElicitResult

from longline.service import rollback
from tests.commands.test_detached import PASSWORD, scratch_root, waits_for  # noqa: F401
from tests.rig import connect, until

QUICK = {"connect_timeout": 3}  # the rollback then waits 6 s


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    for name, seconds in {"SETTLE_S": 0.05, "RETRY_S": 0.2, "MIN_WINDOW_S": 2}.items():
        monkeypatch.setattr(rollback, name, seconds)


def lockout(keys):
    return {"command": f"mv {keys} {keys}.off", "rollback": f"echo x >> undone; mv {keys}.off {keys}; echo restored"}


def undone(server):
    file = server.home / "undone"
    return file.read_text().count("x") if file.exists() else 0


async def test_a_slow_harmless_change_is_kept_after_a_really_new_login(make_sshd):
    gate, sshd = make_sshd(), make_sshd()
    async with connect({"gate": gate.entry(), "web": sshd.entry(jump="gate", **QUICK)}) as agent:
        reply = await agent.run("sleep 6.2; cat", host="web", stdin="changed", rollback="echo x >> undone")
    assert (reply.exit, reply.stdout, "disarmed" in reply.notes[0]) == (0, "changed", True)
    assert (gate.logins(), sshd.logins(), undone(sshd)) == (2, 2, 0)
    assert not list((sshd.home / ".longline-runs").iterdir())


@pytest.mark.parametrize("kind", ["sshd", "dropbear"])
async def test_a_lockout_is_rolled_back(request, kind):
    server = request.getfixturevalue(kind)
    async with connect({"web": server.entry()}) as agent:
        error = await agent.error("ssh_exec", **lockout(server.authorized_keys))
        assert (error["code"], error["output"], undone(server)) == ("ROLLED_BACK", "--- rollback ---\nrestored", 1)
        assert re.search("exit 0 but no new login.*rolled back.*Access is back", error["message"])
        await agent.call("ssh_close", id="web")
        assert (await agent.run("true")).exit == 0


async def test_the_host_rolls_back_alone_when_the_link_is_gone(sshd, make_relay):
    relay = make_relay(sshd)
    async with connect({"web": relay.entry(**QUICK)}) as agent:
        change = {"command": f"touch begun; {waits_for('go')}", "rollback": "echo x >> undone"}
        call = asyncio.create_task(agent.error("ssh_exec", **change))
        await until((sshd.home / "begun").exists)
        relay.refuse()
        relay.cut()
        (sshd.home / "go").touch()
        await until(lambda: undone(sshd))
        relay.accept()
        error = await call
    assert (error["code"], "Access is back" in error["message"], undone(sshd)) == ("ROLLED_BACK", True, 1)


async def test_a_restart_of_sshd_is_waited_for(sshd, make_relay):
    relay = make_relay(sshd)
    async with connect({"web": relay.entry()}) as agent:
        call = asyncio.create_task(agent.run(f"touch begun; {waits_for('go')}", rollback="echo x >> undone"))
        await until((sshd.home / "begun").exists)
        sshd.stop()
        relay.cut()
        (sshd.home / "go").touch()
        await until(lambda: relay.connections > 1)
        sshd.start()
        assert ((await call).exit, undone(sshd)) == (0, 0)


async def test_a_host_that_stays_silent_is_reported_and_asked_later(sshd, make_relay):
    relay = make_relay(sshd)
    async with connect({"web": relay.entry(**QUICK)}) as agent:
        change = {"command": f"touch begun; {waits_for('go')}", "rollback": "echo x >> undone"}
        call = asyncio.create_task(agent.error("ssh_exec", **change))
        await until((sshd.home / "begun").exists)
        relay.stall()
        (sshd.home / "go").touch()
        error = await call
        assert (error["code"], "NOT come back" in error["message"], undone(sshd)) == ("OUTCOME_UNKNOWN", True, 1)
        relay.resume()
        later = await agent.error("ssh_output", run=re.search(r"run-\w+", error["suggestion"])[0])
        assert later["code"] == "ROLLED_BACK"


async def test_the_host_rolls_back_when_longline_is_killed(sshd):
    change = lockout(sshd.authorized_keys)
    with suppress(Exception):
        async with connect({"web": sshd.entry(**QUICK)}, stdio=True) as agent:
            call = asyncio.create_task(agent.call("ssh_exec", **change))
            await until(lambda: not sshd.authorized_keys.exists())
            os.kill(agent.pid, signal.SIGKILL)
            await call
    await until(sshd.authorized_keys.exists)
    async with connect({"web": sshd.entry()}) as agent:
        run = re.search(r"run-\w+", await agent.call("ssh_hosts"))[0]
        text = await agent.call("ssh_output", run=run, wait=10)
    assert (text.startswith("failed ROLLED_BACK"), "restored" in text, undone(sshd)) == (True, True, 1)


@pytest.mark.parametrize(
    ("change", "said"),
    [({"command": "exit 4"}, "ended with exit 4"), ({"command": "sleep 300", "timeout": 3}, "at its timeout")],
)
async def test_a_change_that_fails_is_rolled_back_at_once(sshd, change, said):
    async with connect({"web": sshd.entry()}) as agent:
        error = await agent.error("ssh_exec", rollback="echo x >> undone", **change)
    assert (error["code"], said in error["message"], undone(sshd)) == ("ROLLED_BACK", True, 1)


async def test_closing_a_change_rolls_it_back(sshd):
    async with connect({"web": sshd.entry()}) as agent:
        run = await agent.leave_running("echo begun; sleep 300", rollback="echo x >> undone")
        await agent.call("ssh_output", run=run, offset=0, until="begun")
        text = await agent.call("ssh_close", id=run)
    assert ("stopped on request, so the host rolled back" in text, undone(sshd)) == (True, 1)


async def test_a_rollback_that_fails_is_reported_with_the_lost_access(sshd):
    async with connect({"web": sshd.entry(**QUICK)}) as agent:
        error = await agent.error("ssh_exec", **lockout(sshd.authorized_keys) | {"rollback": "exit 7"})
    assert re.search(r"FAILED \(exit 7\).*Access has NOT come back", error["message"])


@pytest.mark.usefixtures("scratch_root")
async def test_with_sudo_both_run_as_root(sshd, make_account):
    account = make_account(password=PASSWORD, sudo="password")
    async with connect({"web": account.entry(sshd, sudo_password=PASSWORD)}) as agent:
        error = await agent.error("ssh_exec", sudo=True, **lockout(".ssh/authorized_keys"))
    assert ("Access is back" in error["message"], (account.home / "undone").stat().st_uid) == (True, 0)


async def test_both_commands_are_judged_and_shown(recorder):
    asked = []

    async def decline(context, request):
        asked.append(request.message)
        return ElicitResult(action="decline")

    hosts = {"a": recorder.entry(deny_patterns=["forbidden"]), "b": recorder.entry(mode="ask")}
    async with connect(hosts, elicitation_callback=decline) as agent:
        error = await agent.error("ssh_exec", host="a", command="true", rollback="touch forbidden")
        assert error["code"] == "COMMAND_REFUSED"
        await agent.error("ssh_exec", host="b", command="uptime", rollback="touch undo")
    assert "uptime\n# Its rollback:\ntouch undo" in asked[0]
    assert not recorder.commands
