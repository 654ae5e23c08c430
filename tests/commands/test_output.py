"""Long output, slow work, and reading both again."""

import re

import psutil

from tests.rig import Reply, alive, connect


async def test_long_output_is_cut_and_every_byte_can_be_paged(host):
    async with connect({"web": host.entry()}) as agent:
        reply = await agent.run("seq 20000; echo failed >&2")
        assert len(reply.text) < 16_500
        assert (reply.stdout[:4], reply.stdout[-6:], reply.stderr) == ("1\n2\n", "\n20000", "failed")
        assert f"ssh_output pages {reply.id}" in reply.notes[0]
        first_omitted = int(reply.text.split("\n[longline")[0].rpartition("\n")[2]) + 1
        assert Reply.parse(await agent.call("ssh_output", run=reply.id)).stdout.startswith(f"{first_omitted}\n")

        seen, offset = [], 0
        while offset is not None:
            page = Reply.parse(await agent.call("ssh_output", run=reply.id, offset=offset))
            seen += page.stdout.split("\n")
            offset = int(page.notes[0].rstrip("]").rpartition(" ")[2]) if page.notes else None
        assert "".join(seen).replace("failed", "") == "".join(map(str, range(1, 20001)))


async def test_grep_gives_offsets_that_page(host):
    async with connect({"web": host.entry()}) as agent:
        run = (await agent.run("seq 400000")).id
        found = Reply.parse(await agent.call("ssh_output", run=run, grep="^(7|234567)$"))
        (_, first), (offset, second) = (line.split(": ") for line in found.stdout.split("\n"))
        assert (first, second) == ("7", "234567")
        assert Reply.parse(await agent.call("ssh_output", run=run, offset=offset)).stdout.startswith("234567\n234568")
        assert Reply.parse(await agent.call("ssh_output", run=run, offset=-7)).stdout == "400000"
        many = await agent.call("ssh_output", run=run, grep="1")
        assert (len(many) < 17_000, "search on from offset" in many) == (True, True)
        assert "0 matching" in await agent.call("ssh_output", run=run, grep="^((\\d+)*)*x$")
        assert (await agent.error("ssh_output", run=run, grep="(?=a)"))["code"] == "INVALID_ARGUMENT"


async def test_binary_output_stays_small(host):
    async with connect({"web": host.entry()}) as agent:
        reply = await agent.run("head -c 15000 /dev/zero; head -c 300000 /dev/urandom >&2")
        assert len(reply.text) < 16_600
        assert len(await agent.call("ssh_output", run=reply.id, offset=0)) < 16_600


async def test_a_gigabyte_of_output_takes_little_memory(sshd):
    async with connect({"web": sshd.entry()}, settings={"reply_after": 200}, stdio=True) as agent:
        await agent.run("true")
        process = psutil.Process(agent.pid)
        before = process.memory_info().rss
        reply = await agent.run("yes 'a line of ordinary length, as logs have' | head -c 1000000000; echo; echo end")
        with open(f"/proc/{agent.pid}/status") as status:
            peak = int(re.search(r"VmHWM:\s+(\d+)", status.read())[1]) * 1024
        assert (reply.exit, reply.stdout[-4:]) == (0, "\nend")
        assert peak - before < 30e6
        assert "not kept" in await agent.call("ssh_output", run=reply.id, offset=500_000_000)
        assert ": end" in await agent.call("ssh_output", run=reply.id, grep="^end")


async def test_slow_work_goes_on_and_is_followed_without_repeats(host):
    script = "echo one; printf 'Continue? '; until [ -e a ]; do sleep .02; done; echo; echo two; "
    script += "until [ -e b ]; do sleep .02; done; echo three; exit 5"
    async with connect({"web": host.entry()}) as agent:
        await agent.run("true")
        agent.reply_after(3)
        reply = await agent.run(script)
        agent.reply_after(45)
        assert (reply.status, reply.stdout) == ("running", "one\nContinue? ")
        assert reply.id in await agent.call("ssh_hosts")
        assert "at work" in (await agent.error("ssh_close", id="web"))["message"]
        (host.home / "a").touch()
        middle = Reply.parse(await agent.call("ssh_output", run=reply.id, until="^two"))
        assert (middle.status, middle.stdout) == ("running", "Continue? \ntwo")
        (host.home / "b").touch()
        end = Reply.parse(await agent.call("ssh_output", run=reply.id, wait=30))
        assert (end.exit, end.stdout) == (5, "three")


async def test_close_stops_a_run(host):
    async with connect({"web": host.entry()}) as agent:
        run = await agent.leave_running("echo $$; tail -f /dev/null")
        reply = Reply.parse(await agent.call("ssh_output", run=run, offset=0, until=r"\d\n"))
        assert "It was stopped" in await agent.call("ssh_close", id=run)
        assert not alive(int(reply.stdout))
        assert (await agent.error("ssh_output", run="run-0000"))["code"] == "ID_NOT_FOUND"


async def test_progress_is_reported(host):
    messages = []

    async def heard(progress, total, message):
        messages.append(message)
        if "step" in (message or ""):  # on a busy machine, a report may come before any output
            (host.home / "heard").touch()

    command = "echo step 1; until [ -e heard ]; do sleep .05; done"
    async with connect({"web": host.entry()}, stdio=True) as agent:
        await agent.run("true")
        await agent.client.call_tool("ssh_exec", {"command": command}, progress_callback=heard)
    assert messages[-1] == "step 1"
