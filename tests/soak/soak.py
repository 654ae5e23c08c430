"""`make soak`: mixed calls to a real Longline process while links, servers, disks and Longline itself fail."""

import asyncio
import os
import random
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from time import monotonic

import httpx2
import psutil

from tests.files.trees import drafts, plant
from tests.rig import TEST_ALL, alive, connect, until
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


async def check_recovery_and_leaks(load, ports):
    async def answers(host):
        with suppress(Failed):
            await load.command(random.Random(SEED), host, **({"sudo": True} if host in load.sudoers else {}))
            return True

    hosts = [*HOSTS, *load.sudoers]
    for host in hosts:
        await until(lambda host=host: answers(host), timeout=40)
    for handle in load.handles:  # whose close gave an error
        with suppress(Failed):
            await load.call("ssh_close", id=handle)
    listing = await load.agent.call("ssh_hosts")
    for host in hosts:
        await load.agent.call("ssh_close", id=host)
    await load.witness.nothing_left(listing, load.agent.pid, ports)


@asynccontextmanager
async def longline(hosts, folders, serve, *, http):
    if not http:
        async with connect(hosts, settings={"local_paths": folders}, stdio=True) as agent:
            yield agent
        return
    try:
        async with serve(hosts, "--allowed-local-paths", ",".join(map(str, folders))).agent() as agent:
            yield agent
    except* httpx2.TransportError:
        assert not alive(agent.pid)


def plant_sources(sources, chance):
    plant(sources, {"note": f"it is {SECRET}, they say\n"})
    plant(sources, {f"blob{size}": chance.randbytes(size) for size in (10, 5_000, 40_000, 300_000)})
    for tree in range(3):
        names = [f"{folder}/{name}" for folder in chance.sample("abc", 2) for name in chance.sample("uvwxyz", 4)]
        plant(sources / f"tree{tree}", {name: chance.randbytes(chance.randrange(3000) * 3 + tree) for name in names})


async def echo(reader, writer):
    with closing(writer), suppress(OSError):
        writer.write(await reader.read())
        await writer.drain()


async def test_soak(sshd, dropbear, make_relay, make_account, serve, cleanup, tmp_path):
    began, chance, servers = monotonic(), random.Random(SEED), [sshd, dropbear]
    state, sources = Path(os.environ["LONGLINE_HOME"]), tmp_path / "sources"
    remote, local, _ = disks = [
        cleanup.enter_context(small_disk(d)) for d in (tmp_path / "far", tmp_path / "near", state)
    ]
    plant_sources(sources, chance)
    echoing = cleanup.enter_context(closing(await asyncio.start_server(echo, "127.0.0.1", 0)))
    echo_port = echoing.sockets[0].getsockname()[1]
    relays = dict(zip(HOSTS, map(make_relay, servers), strict=True))
    limits = {"timeout": DEADLINE_S, "sudo_password": SECRET, "tunnels": [echo_port]}
    hosts = {name: relay.entry(**limits) for name, relay in relays.items()}
    sudoers = {}
    if TEST_ALL:
        account = make_account(password=SECRET, sudo="password")
        sudoers = {f"{name}-user": account.entry(relay, **limits) for name, relay in relays.items()}
    witness = Witness(tmp_path / "ledger", SECRET)
    load = Workload(witness, [server.home for server in servers], sources, remote, local, [*sudoers], echo_port)
    faults = Faults(chance, [*relays.values()], disks)

    try:
        for life in range(1, LIVES + 1):
            async with longline(hosts | sudoers, [sources, local], serve, http=(life + SEED) % 2) as load.agent:
                await live(load, faults, CALLS * life // LIVES, killed=life < LIVES)
                if life == LIVES:
                    await check_recovery_and_leaks(load, [each.port for each in (*servers, *relays.values())])
            witness.text(load.agent.log(), load.agent.config_file.with_name("log"))
            witness.store(state)
        witness.close()
    finally:
        print(f"\nseed {SEED}: {load.outcomes.total()} calls in {monotonic() - began:.0f} s")
        print("outcomes", dict(load.outcomes), "\nserved", dict(load.served))
        print("faults", dict(faults.counts), "\nchecks", dict(witness.claims))
        print("drafts left", {disk.name: len(drafts(disk)) for disk in (remote, local)})
        print("Dropbear's crashes", dropbear.log().count("Failed assertion"))
        print(*witness.faults[:40], sep="\n")
    assert not witness.faults
    assert load.outcomes["ok"] > CALLS / 2, "too few calls succeeded for the run to show much"
