"""A lost link leaves every target whole."""

import asyncio
import os
import random
from pathlib import Path

from longline.files import scripts
from tests.files.trees import drafts, plant
from tests.rig import connect, until


async def test_a_hundred_cuts_at_random_points(sshd, make_sshd, make_relay):
    chance = random.Random(100)
    relays = {"sftp": make_relay(sshd), "exec": make_relay(make_sshd(Subsystem=None))}
    cuts = 0
    async with connect({name: relay.entry() for name, relay in relays.items()}) as agent:
        while cuts < 100:
            host = chance.choice(["sftp"] * 5 + ["exec"])
            relay, work = relays[host], chance.choice(["write_file", "upload", "download"])
            here, there = Path("d").absolute(), relay.target.home / "d"
            source, target = (there, here) if work == "download" else (here, there)
            names = ["a", "b", "c"] if work != "write_file" and chance.random() < 0.5 else ["a"]
            size = chance.choice([10, 3000, 100_000, 600_000])
            old, new = ({name: chance.randbytes(size).hex() for name in names} for _ in range(2))
            plant(target, old)
            plant(source, new)
            for name in names:
                os.utime(source / name, (cuts, cuts))
            path = "d" if names[1:] else "d/a"
            arguments = {"path": path, "content": new["a"]} if work == "write_file" else {"local_path": path}
            arguments |= {} if work == "write_file" else {"remote_path": path}
            await agent.call("ssh_list_dir", host=host)
            # The cut falls in the data, or among the requests and answers around it.
            with_data = chance.random() < 0.5
            direction = "down" if (work == "download") == with_data else "up"
            relay.cut_after(chance.randrange(2 * size * len(names) * with_data + 900), direction)
            connections = relay.connections
            result = await agent.client.call_tool(f"ssh_{work}", {"host": host, **arguments})
            said = result.content[0].text
            cuts += result.is_error or relay.connections > connections
            relay.cut_after(1 << 60, direction)
            if result.is_error:
                assert "CONNECTION_FAILED" in said or "OUTCOME_UNKNOWN" in said, said
            for name in names:
                may_be = [new] if not result.is_error else [old, new] if names[1:] or "UNKNOWN" in said else [old]
                assert (target / name).read_text() in [version[name] for version in may_be], (cuts, work, said)
            await agent.call("ssh_list_dir", host=host)
            await until(lambda: not drafts(target))  # noqa: B023


async def test_an_answer_cut_off_after_its_exit_code_is_a_lost_link(make_sshd, make_relay, monkeypatch):
    relay = make_relay(sshd := make_sshd(Subsystem=None))
    ended = sshd.home / "ended"
    # A child holds the output open, so the exit code arrives and the rest of the answer never does.
    child = f"while kill -0 $$; do sleep 0.1; done; : >{ended}; sleep 100"
    monkeypatch.setattr(scripts, "LOCATE", f"({child}) & exit 0")
    async with connect({"web": relay.entry()}) as agent:
        call = asyncio.create_task(agent.error("ssh_list_dir"))
        await until(ended.exists)
        relay.refuse()
        relay.cut()
        assert (await call)["code"] == "CONNECTION_FAILED"
