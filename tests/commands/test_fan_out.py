"""One request on many hosts, and waiting for a host."""

import asyncio
import re

from tests.rig import Reply, connect, free_port, until


def fleet(server, count, **extra):
    """Entries that differ in their directory, which holds a file `role`."""
    for n in range(count):
        (server.home / f"web{n}").mkdir()
        (server.home / f"web{n}" / "role").write_text("usual\n")
    return {f"web{n}": server.entry(cwd=f"~/web{n}", tags=["odd" if n % 2 else "even"], **extra) for n in range(count)}


async def test_equal_answers_fold_and_outliers_come_first(sshd):
    hosts = fleet(sshd, 20)
    (sshd.home / "web7" / "role").write_text("unusual\n")
    (sshd.home / "web3" / "role").unlink()
    async with connect(hosts | {"db": sshd.entry(port=free_port())}) as agent:
        reply = await agent.call("ssh_inspect", host="web*,db", command="cat role")
        read = await agent.call("ssh_read_file", host="web0,web1", path="role")
    headings = re.findall("^== (.*)", reply, re.MULTILINE)
    assert reply.startswith("21 hosts: 19 exit 0, 1 exit 1, 1 failed CONNECTION_FAILED")
    assert headings[:3] == ["web3: exit 1", "db: failed CONNECTION_FAILED", "web7: exit 0"]
    assert headings[3].startswith("18 hosts (web0,web1,web2,web4,")
    assert reply.count("usual") == 2
    assert read.count("usual") == 1


async def test_selectors(embedded):
    async with connect(fleet(embedded, 4)) as agent:
        await agent.call("ssh_exec", host="tag:odd, web0,web1", command="echo x >> log")
        assert (await agent.error("ssh_exec", host="web0,tag:typo", command="echo x >> log"))[
            "code"
        ] == "HOST_NOT_FOUND"
        assert "one host" in (await agent.error("ssh_session", host="web*"))["message"]
    assert {log.parent.name: log.read_text() for log in embedded.home.glob("*/log")} == dict.fromkeys(
        ("web0", "web1", "web3"), "x\n"
    )


async def test_the_reply_stays_small_and_each_host_can_be_read_in_full(sshd):
    async with connect(fleet(sshd, 50)) as agent:
        reply = await agent.call("ssh_exec", host="web*", command="seq 5000; basename $PWD; seq 5000")
        run = re.search(r"run-\w+", reply)[0]
        assert len(reply) < 17_000
        assert not re.search(r"== \d+ hosts", reply), "answers that differ only in the middle are not equal"
        assert Reply.parse(await agent.call("ssh_output", run=run, host="web49", grep="web")).stdout.endswith("web49")
        assert "== web48" in await agent.call("ssh_output", run=run, host="web48,web49")


async def test_a_host_that_does_not_answer_delays_nobody(sshd, make_relay):
    relay = make_relay(sshd)
    relay.stall()
    async with connect(fleet(sshd, 3) | {"far": relay.entry()}) as agent:
        reply = await agent.call("ssh_exec", host="*", command="echo hi")
        assert reply.startswith("running on 4 hosts: 3 exit 0, 1 connecting")
        relay.resume()
        assert (await agent.call("ssh_output", run=re.search(r"run-\w+", reply)[0], wait=30)).startswith(
            "4 hosts: 4 exit 0"
        )


async def test_batches_halt_at_the_first_failure(embedded):
    hosts = fleet(embedded, 7)
    (embedded.home / "web2" / "role").unlink()
    async with connect(hosts) as agent:
        reply = await agent.call("ssh_exec", host="web*", command="basename $PWD >> ../order; test -e role", batch=2)
    order = (embedded.home / "order").read_text().split()
    assert (set(order[:2]), set(order[2:])) == ({"web0", "web1"}, {"web2", "web3"})
    assert "3 hosts (web4,web5,web6): not run" in reply


async def test_a_name_is_taken_out_of_a_folded_remark_only_as_a_word(embedded):
    hosts = {name: embedded.entry(port=free_port()) for name in ("x", "y")}
    async with connect(hosts | {name: embedded.entry() for name in ("b", "ear", "c")}) as agent:
        reply = await agent.call("ssh_exec", host="*", command="true", batch=2)
    assert "== 2 hosts (x,y): failed CONNECTION_FAILED" in reply
    assert "== 3 hosts (b,ear,c): not run\n[longline: Not touched, since an earlier batch failed.]" in reply


async def test_until_counts_a_negative_offset_from_the_end(embedded):
    async with connect({"web": embedded.entry()}) as agent:
        run = (await agent.run("echo ready; seq 20000")).id
        assert "not matched" in await agent.call("ssh_output", run=run, offset=-20, until="ready")


async def test_retry_for_waits_across_a_reconnect(sshd, make_relay):
    relay = make_relay(sshd)
    relay.refuse()
    async with connect({"web": relay.entry()}) as agent:
        call = asyncio.create_task(agent.call("ssh_inspect", command="cat flag", retry_for=60))
        await until(lambda: "Background work failed" in agent.log())
        relay.accept()
        await until(sshd.logins)
        relay.cut()
        (sshd.home / "new").write_text("up")
        (sshd.home / "new").rename(sshd.home / "flag")
        reply = Reply.parse(await call)
        assert (reply.exit, reply.stdout, reply.stderr) == (0, "up", "")

        never = Reply.parse(await agent.call("ssh_inspect", command="cat missing", retry_for=0.3))
        assert (never.exit, never.stderr.count("missing"), "run out" in never.notes[0]) == (1, 1, True)
