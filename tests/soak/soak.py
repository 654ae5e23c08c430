"""`make soak`: mixed calls to a real Longline process while links, servers, disks and Longline itself fail."""

import asyncio
import os
import random
import re
from contextlib import suppress
from pathlib import Path
from time import monotonic

import psutil

from tests.rig import connect, until
from tests.rig.machine import started_through
from tests.soak.faults import Faults, small_disk
from tests.soak.witness import Witness
from tests.soak.workload import DEADLINE_S, HOSTS, Failed, Workload

CALLS = int(os.environ.get("CALLS", "10000"))
SEED = int(os.environ.get("SEED", "1"))
LIVES = max(2, CALLS // 2000)
WORKERS = 8
SECRET = "plum-otter-4471-quay"


async def live(load, faults, calls, *, killed):
    """One Longline process, from its start to SIGKILL amid calls, or to an orderly end."""
    process = psutil.Process(load.agent.pid)
    chances = [random.Random(f"{SEED} {calls} {worker}") for worker in range(WORKERS)]
    workers = [asyncio.create_task(load.work(chance, calls)) for chance in chances]
    trouble = asyncio.create_task(faults.run())
    try:
        done, _ = await asyncio.wait(workers, return_when="FIRST_COMPLETED" if killed else "FIRST_EXCEPTION")
        for task in [*done, *[trouble] * trouble.done()]:
            task.result()
        if killed:
            process.kill()
            faults.counts["sigkill"] += 1
    finally:
        for task in [*workers, trouble]:
            task.cancel()
        await asyncio.gather(*workers, trouble, return_exceptions=True)


async def check_recovery_and_leaks(load, servers):
    async def answers(host):
        with suppress(Failed):
            await load.command(random.Random(SEED), host)
            return True

    def sockets():
        return psutil.Process(load.agent.pid).net_connections("tcp")

    def programs():
        return [process for server in servers for process in started_through(server.port)]

    for host in HOSTS:
        await until(lambda host=host: answers(host), timeout=40)
    for session in load.sessions:  # whose close gave an error
        with suppress(Failed):
            await load.call("ssh_close", id=session)
    listing = await load.agent.call("ssh_hosts")
    load.witness.expect("leak", not re.search(r"\bses-", listing), listing)
    for host in HOSTS:
        await load.agent.call("ssh_close", id=host)
    with suppress(AssertionError):
        await until(lambda: not sockets() and not programs())
    load.witness.expect("leak", not sockets(), sockets())
    load.witness.expect("leak", not programs(), [process.cmdline() for process in programs()])


async def test_soak(sshd, dropbear, make_relay, cleanup, tmp_path):
    began, chance, servers = monotonic(), random.Random(SEED), [sshd, dropbear]
    state, sources = Path(os.environ["LONGLINE_HOME"]), tmp_path / "sources"
    remote, local, _ = disks = [
        cleanup.enter_context(small_disk(d)) for d in (tmp_path / "far", tmp_path / "near", state)
    ]
    sources.mkdir()
    (sources / "note").write_text(f"it is {SECRET}, they say\n")
    for size in (10, 5_000, 40_000, 300_000):
        (sources / f"blob{size}").write_bytes(chance.randbytes(size))
    relays = [make_relay(server) for server in servers]
    hosts = {
        name: relay.entry(timeout=DEADLINE_S, sudo_password=SECRET) for name, relay in zip(HOSTS, relays, strict=True)
    }
    witness = Witness(tmp_path / "ledger", SECRET)
    load = Workload(witness, [server.home for server in servers], sources, remote, local)
    faults = Faults(chance, relays, disks)

    try:
        for life in range(1, LIVES + 1):
            async with connect(hosts, settings={"local_paths": [sources, local]}, stdio=True) as load.agent:
                await live(load, faults, CALLS * life // LIVES, killed=life < LIVES)
                if life == LIVES:
                    await check_recovery_and_leaks(load, servers)
            witness.text(load.agent.log(), load.agent.config_file.with_name("log"))
            witness.store(state)
        witness.close()
    finally:
        print(f"\nseed {SEED}: {load.outcomes.total()} calls in {monotonic() - began:.0f} s")
        print("outcomes", dict(load.outcomes), "\nfaults", dict(faults.counts), "\nchecks", dict(witness.claims))
        print("drafts left", {disk.name: len(list(disk.glob(".longline-*"))) for disk in (remote, local)})
        print(*witness.faults[:40], sep="\n")
    assert not witness.faults
    assert load.outcomes["ok"] > CALLS / 2, "too few calls succeeded for the run to show much"
