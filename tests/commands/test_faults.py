"""At most once, a true reply, and stopping that stops."""

import asyncio
import os
import re
from contextlib import suppress

import pytest

from tests.commands.test_exec import warm
from tests.rig import EmbeddedHost, alive, connect, limit_held_until, until

# Each kind of child that a signal to the shell alone, or to its group alone, would miss.
FAMILY = """
sleep 60 & echo $! >> pids
(trap '' TERM; exec sleep 60) & echo $! >> pids
setsid sleep 60 & echo $! >> pids
(sleep 60 & echo $! >> pids)
echo $$ >> pids; echo begun; sleep 60; touch late
"""


@pytest.fixture
def patient_stop(monkeypatch):
    """The wait between TERM and KILL is counted in looks at the process table, so a busy machine stretches it."""
    monkeypatch.setattr("longline.commands.stopping.STOP_WITHIN_S", 30)


def pids(home):
    return [int(pid) for pid in (home / "pids").read_text().split()] if (home / "pids").exists() else []


@pytest.mark.usefixtures("patient_stop")
@pytest.mark.parametrize("server", ["embedded", "sshd", "dropbear"])
async def test_a_timeout_ends_the_whole_family_and_nothing_else(request, server):
    host = request.getfixturevalue(server)
    async with connect({"web": host.entry()}) as agent:
        earlier = int((await agent.run("sleep 60 >/dev/null 2>&1 & echo $!")).stdout)
        with limit_held_until("begun"):
            error = await agent.error("ssh_exec", command=FAMILY, timeout=0.1)
        assert (error["code"], error["retriable"], error["output"]) == ("COMMAND_TIMEOUT", False, "begun")
        assert "It was stopped" in error["message"]
        assert [alive(pid) for pid in pids(host.home)] == [False] * 5
        assert alive(earlier)
    assert not (host.home / "late").exists()


async def test_term_comes_before_kill(host):
    async with connect({"web": host.entry()}) as agent:
        command = "trap 'echo tidied; exit' TERM; sh -c 'echo begun; exec sleep 60' & wait"
        with limit_held_until("begun"):
            error = await agent.error("ssh_exec", command=command, timeout=0.1)
    assert error["output"] == "begun\ntidied"


async def test_a_call_can_only_lower_the_hosts_limit(host):
    async with connect({"web": host.entry(timeout=1)}) as agent:
        assert "1 s" in (await agent.error("ssh_exec", command="sleep 60", timeout=100))["message"]


@pytest.mark.parametrize("stdio", [False, True])
async def test_cancelling_the_call_stops_the_command(sshd, stdio):
    async with connect({"web": sshd.entry()}, stdio=stdio) as agent:
        call = asyncio.create_task(agent.run(FAMILY))
        await until(lambda: len(pids(sshd.home)) == 5)
        call.cancel()
        await until(lambda: not any(map(alive, pids(sshd.home))))
        assert (await agent.run("echo next")).stdout == "next"


@pytest.mark.usefixtures("patient_stop")
async def test_a_full_budget_still_leaves_a_way_to_kill(make_sshd):
    sshd = make_sshd(MaxSessions=2)
    async with connect({"web": sshd.entry()}) as agent:
        command = "echo $$ >> pids; sleep 60"
        with limit_held_until(lambda: pids(sshd.home)):
            errors = await asyncio.gather(*(agent.error("ssh_exec", command=command, timeout=2) for _ in range(12)))
        assert pids(sshd.home)
        assert not any(map(alive, pids(sshd.home)))
    assert all("It was stopped" in error["message"] or "not started" in error["message"] for error in errors)


async def test_a_cut_link_gives_outcome_unknown_and_no_repeat(sshd, make_relay):
    relay = make_relay(sshd)
    async with connect({"web": relay.entry()}) as agent:
        run = await agent.leave_running("echo x >> f; echo so far; sleep 60")
        await agent.call("ssh_output", run=run, until="so far", offset=0)
        relay.cut()
        assert (await agent.call("ssh_output", run=run, wait=30)).startswith("failed OUTCOME_UNKNOWN")
        assert "running" not in (await agent.call("ssh_hosts")).split("Runs:")[1]
    async with connect({"web": relay.entry()}) as agent:
        call = asyncio.create_task(agent.error("ssh_exec", command="echo so far; echo y >> f; sleep 60"))
        await until(lambda: "y" in (sshd.home / "f").read_text())
        await agent.run("true")  # its answer comes after what was printed before
        relay.cut()
        error = await call
        assert (error["code"], error["retriable"], error["output"]) == ("OUTCOME_UNKNOWN", False, "so far")
        assert (await agent.run("cat f")).stdout == "x\ny"


async def test_wherever_the_link_is_cut_the_reply_is_true(sshd, make_relay):
    relay = make_relay(sshd)
    async with connect({"web": relay.entry()}) as agent:
        outcomes = {}
        for n in range(30):
            await agent.run("true")
            relay.cut_after(n * 17, direction="down" if n % 2 else "up")
            result = await agent.client.call_tool("ssh_exec", {"command": f"echo {n} >> log"})
            outcomes[n] = result.content[0].text
            relay.cut_after(10**9, direction="down" if n % 2 else "up")
            relay.cut()
            await until(lambda: _disconnected(agent))
    ran = (sshd.home / "log").read_text().split()
    for n, text in outcomes.items():
        allowed = (1,) if text.startswith("exit 0") else (0,) if "CONNECTION_FAILED" in text else (0, 1)
        assert ran.count(str(n)) in allowed, text
    assert any("OUTCOME_UNKNOWN" in text for text in outcomes.values())


async def _disconnected(agent):
    return "connected" not in await agent.call("ssh_hosts")


async def test_an_idle_connection_that_was_lost_is_replaced(host):
    async with connect({"web": host.entry()}) as agent:
        await agent.run("true")
        await agent.call("ssh_close", id="web")
        host.stop()
        error = await agent.error("ssh_exec", command="true")
        assert (error["code"], error["retriable"]) == ("CONNECTION_FAILED", True)
        host.start()
        assert (await agent.run("echo again")).stdout == "again"


async def test_on_a_stalled_link_the_stop_is_called_unconfirmed(sshd, make_relay, monkeypatch):
    monkeypatch.setattr("longline.commands.stopping.STOP_WITHIN_S", 1)
    relay = make_relay(sshd)
    async with connect({"web": relay.entry()}) as agent:
        with limit_held_until(lambda: relay.stalled):
            call = asyncio.create_task(agent.error("ssh_exec", command="touch begun; sleep 60", timeout=0.1))
            await until((sshd.home / "begun").exists)
        relay.stall()
        assert "could not be confirmed" in (await call)["message"]
        relay.resume()
        assert (await agent.run("echo fresh")).stdout == "fresh"
    assert relay.connections == 2


async def test_keepalives_notice_a_dead_link(sshd, make_relay):
    relay = make_relay(sshd)
    async with connect({"web": relay.entry(keepalive=1, keepalive_count=2)}) as agent:
        call = asyncio.create_task(agent.error("ssh_exec", command="touch begun; sleep 60"))
        await until((sshd.home / "begun").exists)
        relay.stall()
        assert (await call)["code"] == "OUTCOME_UNKNOWN"


async def test_the_deadline_covers_connecting(sshd, make_relay):
    relay = make_relay(sshd)
    relay.stall()
    async with connect({"web": relay.entry()}) as agent:
        error = await agent.error("ssh_exec", command="touch ran", timeout=0.3)
        assert (error["code"], "had not started" in error["message"]) == ("COMMAND_TIMEOUT", True)
        relay.resume()
        await agent.run("true")
    assert not (sshd.home / "ran").exists()


async def test_a_warm_shell_that_was_killed_is_not_mistaken_for_the_command(sshd):
    async with connect({"web": sshd.entry()}) as agent:
        await agent.run("true")
        for _ in range(10):
            await warm(agent)
            for pid in map(int, (await agent.run("pgrep -P $PPID")).stdout.split()):
                with suppress(ProcessLookupError):
                    os.kill(pid, 9)
            text = (await agent.client.call_tool("ssh_exec", {"command": "echo fine"})).content[0].text
            assert text.endswith(")\nfine") or "OUTCOME_UNKNOWN" in text


async def test_a_missing_announcement_is_no_reason_to_repeat(sshd):
    async with connect({"web": sshd.entry()}) as agent:
        await agent.run("echo 'exec >> ~/session.log' >> ~/.bashrc")
        assert (await agent.error("ssh_exec", command="echo x >> count"))["code"] == "OUTCOME_UNKNOWN"
    assert (sshd.home / "count").read_text() == "x\n"


async def test_output_lost_after_the_exit_status_is_mentioned(sshd, make_relay, monkeypatch):
    monkeypatch.setattr("longline.commands.process.QUIET_S", 50)  # the reply waits for the child
    relay = make_relay(sshd)
    async with connect({"web": relay.entry()}) as agent:
        call = asyncio.create_task(agent.run("(while kill -0 $$; do sleep .01; done 2>&-; touch gone; sleep 60) &"))
        await until((sshd.home / "gone").exists)
        await agent.run("true")  # its answer comes after that exit status
        relay.cut()
        assert "may be missing" in (await call).notes[0]


async def test_a_child_that_holds_the_output_can_be_stopped(sshd, monkeypatch):
    async with connect({"web": sshd.entry()}) as agent:
        reply = await agent.run("sleep 60 & echo $!")
        assert "It was stopped" in await agent.call("ssh_close", id=reply.id)
        assert not alive(int(reply.stdout))
        monkeypatch.setattr("longline.commands.process.QUIET_S", 50)  # the reply waits for the child
        command = "(while kill -0 $$; do sleep .01; done 2>&-; sleep .1; echo orphan; sleep 60) & exit 3"
        with limit_held_until("orphan"):
            error = await agent.error("ssh_exec", command=command, timeout=0.1)
        assert all(words in error["message"] for words in ("exit 3", "It was stopped"))


async def test_dropbear_closing_unstarted_channels_never_runs_a_command_twice(dropbear, make_relay):
    """It closes them whenever another command exits, and still runs a request that was on its way."""
    failures = {}

    async def work(worker):
        for number in range(worker * 15, worker * 15 + 15):
            failed, text = await agent._call("ssh_exec", {"command": f"echo {number} >> ledger", "pty": worker < 2})
            if failed:
                failures[number] = text

    async with connect({"web": make_relay(dropbear, delay=0.002).entry()}) as agent:
        await asyncio.gather(*map(work, range(8)))
    # docs/testing.md tells of this rare crash, which is the only excuse for a failure.
    assert not failures or "Failed assertion" in dropbear.log(), failures
    ran = [*map(int, (dropbear.home / "ledger").read_text().split())]
    for number in range(120):
        text = failures.get(number)
        assert ran.count(number) in ((1,) if not text else (0, 1) if "OUTCOME_UNKNOWN" in text else (0,)), text


class Mute(EmbeddedHost):
    """Its waiting shells take their line, and then end their output with no word."""

    taken = 0

    async def handle(self, session):
        ready = re.search(r"longline-\w+-ready", session.command)
        if not ready:
            return await super().handle(session)
        session.stdout.write(ready[0].encode() + b"\n")
        self.taken += b"once" in await session.stdin.readline()
        return session.exit(0)


async def test_an_early_end_of_output_is_no_reason_to_repeat(make_embedded):
    host = make_embedded(Mute)
    async with connect({"web": host.entry()}) as agent:

        async def taken_by_a_waiting_shell():
            text = (await agent.client.call_tool("ssh_exec", {"command": "echo once"})).content[0].text
            return host.taken and text

        assert "OUTCOME_UNKNOWN" in await until(taken_by_a_waiting_shell)
    assert host.taken == 1
