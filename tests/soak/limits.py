"""`make limits`: the limits that are costly to reach, at the bound and one past it."""

import asyncio
import json
import os
import re
import shutil
import time
from contextlib import AsyncExitStack, closing
from dataclasses import replace
from pathlib import Path

import pytest

import longline
from longline.core.errors import InvalidArgument
from longline.store.changes import Change, prune_changes
from longline.store.connection import Connection
from longline.store.database import FILE_NAME, Store
from longline.store.retention import prune
from tests.rig import connect, until, write_config
from tests.test_limits import KIB, MIB
from tests.test_store import ENTRY
from tests.test_tunnels import client, forward, service  # noqa: F401


def prints(size):
    return f"yes {'x' * 63} | head -c {size}"


def fill(folder, count):
    folder.mkdir(parents=True)
    for number in range(count):
        os.close(os.open(f"{folder}/{number}", os.O_CREAT))


async def test_a_directory_of_500_000_entries(sshd, cleanup):
    async with connect({"web": sshd.entry()}, settings={"reply_after": 600}, stdio=True) as agent:
        cleanup.callback(shutil.rmtree, tree := agent.local / "tree")
        for number in range(500):
            fill(tree / str(number), 999 - (number == 0))  # the top folder is an entry too
        upload = {"local_path": tree, "remote_path": "tree", "dry_run": True}
        download = {"local_path": agent.local / "copy", "remote_path": tree, "dry_run": True}
        for tool, arguments in [("ssh_upload", upload), ("ssh_download", download)]:
            assert "499499 new" in (await agent.call(tool, **arguments)).replace(",", "")
        (tree / "more").touch()
        for tool, arguments in [("ssh_upload", upload), ("ssh_download", download)]:
            assert "500000 entries" in (await agent.error(tool, **arguments))["message"]


async def test_a_page_of_a_listing(sshd):
    fill(sshd.home / "many", 25_001)
    async with connect({"web": sshd.entry()}, tools="mcp-ssh-multi") as agent:
        for limit in (25_000, 25_001):
            page = await agent.call("ssh_list_dir", server_name="web", remote_path="many", limit=limit)
            assert len(json.loads(page)["entries"]) == 25_000


async def test_256_runs_at_work(sshd):
    async with connect({"web": sshd.entry()}, settings={"reply_after": 0.05}, stdio=True) as agent:
        runs = [await agent.run("sleep 600") for _ in range(256)]
        assert {run.status for run in runs} == {"running"}
        assert "256 runs" in (await agent.error("ssh_exec", command="true"))["message"]

        async def is_closed():  # the short reply_after binds this call too
            return not (await agent.call("ssh_close", id=runs[0].id)).startswith("running")

        await until(is_closed)
        assert await agent.run("true")


@pytest.mark.parametrize(("size", "kept"), [(20_000, 100), (64 * MIB, 8)])
async def test_100_finished_runs_within_512_mib(sshd, size, kept):
    async with connect({"web": sshd.entry()}, settings={"reply_after": 600}, stdio=True) as agent:
        runs = [(await agent.run(prints(size))).id for _ in range(kept + 1)]
        await agent.run("true")  # room is made when a run starts
        assert await agent.call("ssh_output", run=runs[1], offset=0)
        assert (await agent.error("ssh_output", run=runs[0]))["code"] == "ID_NOT_FOUND"


@pytest.mark.parametrize(("tool", "cap"), [("ssh_session", 32), ("ssh_terminal", 16), ("ssh_tunnel", 32)])
async def test_open_handles(sshd, tool, cap):
    async with AsyncExitStack() as stack:
        servers = [await asyncio.start_server(lambda _, peer: peer.close(), "127.0.0.1") for _ in range(cap + 1)]
        ports = [(await stack.enter_async_context(server)).sockets[0].getsockname()[1] for server in servers]
        agent = await stack.enter_async_context(connect({"web": sshd.entry(tunnels=ports)}, stdio=True))
        *allowed, extra = ({"port": port} if tool == "ssh_tunnel" else {} for port in ports)
        for arguments in allowed:
            await agent.call(tool, **arguments)
        assert f"{cap} " in (await agent.error(tool, **extra))["message"]


async def test_128_connections_through_a_tunnel(sshd, service):  # noqa: F811
    async with connect({"web": sshd.entry(tunnels=[service])}, stdio=True) as agent, AsyncExitStack() as stack:
        _, port = await forward(agent, service)
        for _ in range(128):
            await stack.enter_async_context(client(port))
        with pytest.raises((ConnectionError, asyncio.IncompleteReadError)):
            await stack.enter_async_context(client(port))


async def test_16_384_characters_typed(sshd):
    async with connect({"web": sshd.entry()}) as agent:
        screen = await agent.call("ssh_terminal", command="stty raw -echo; echo ready; head -c 16384 >f", until="ready")
        terminal = re.search(r"term-\w+", screen)[0]
        assert "16384" in (await agent.error("ssh_terminal", terminal=terminal, text="x" * 16_385))["message"]
        await agent.call("ssh_terminal", terminal=terminal, text="x" * 16_384)
        await until(lambda: (sshd.home / "f").stat().st_size == 16_384)


async def test_stdin_and_scripts_through_a_shell(sshd):
    async with connect({"web": sshd.entry(transport="shell")}, settings={"reply_after": 600}) as agent:
        assert (await agent.run("wc -c", stdin="x" * 256 * KIB)).stdout == str(256 * KIB)
        assert "256 KiB" in (await agent.error("ssh_exec", command="wc -c", stdin="x" * (256 * KIB + 1)))["message"]
        assert (await agent.run("echo ran #".ljust(119_000, "x"))).stdout == "ran"
        assert "120000" in (await agent.error("ssh_exec", command=": ".ljust(120_001, "x")))["message"]


async def test_output_keeps_its_first_64_mib_and_its_last_one(sshd):
    async with connect({"web": sshd.entry()}, settings={"reply_after": 600}, stdio=True) as agent:
        for size, has_gap in [(65 * MIB, False), (65 * MIB + 1, True)]:
            page = await agent.call("ssh_output", run=(await agent.run(prints(size))).id, offset=64 * MIB)
            assert ("not kept" in page) == has_gap, page[:300]


async def test_the_api_gives_64_mib_of_output_and_16_mib_of_a_file(sshd):
    async with longline.connect(write_config(Path("servers.yaml"), {"web": sshd.entry()})) as ssh:
        for past in (0, 1):
            done = await ssh.host().run(prints(64 * MIB + past))
            assert (len(done.stdout), done.omitted) == (64 * MIB, past)
        await ssh.host().run(f"{prints(16 * MIB)} > at; {prints(16 * MIB + 1)} > past")
        assert len(await ssh.host().read("at")) == 16 * MIB
        with pytest.raises(InvalidArgument, match="16"):
            await ssh.host().read("past")


def test_an_http_body_of_4_mib(serve):
    served = serve({})
    hello = served.post().request.content
    assert [served.post(content=hello.ljust(size)).status_code for size in (4 * MIB, 4 * MIB + 1)] == [200, 413]


def test_a_token_needs_16_characters(serve):
    assert serve({}, env={"LONGLINE_TOKEN": "Zq81mmVw0pLk-3xT"}).post("Zq81mmVw0pLk-3xT").status_code == 200
    with pytest.raises(AssertionError, match="at least 16"):
        serve({}, env={"LONGLINE_TOKEN": "Zq81mmVw0pLk-3x"})


def audit(store, number, size):
    store.audit.record([replace(ENTRY, request="x" * size)])


def change(store, number, size):
    kept = Change(
        f"chg-{number}", "web", "web", "local", time.time(), "write", "/f", False, None, 0o644, 0, 0, None, ""
    )
    store.changes.keep(kept, bytes(size))


@pytest.mark.parametrize(
    ("add", "table", "size", "bound"),
    [
        (audit, "audit", 1, 250_000),
        (audit, "long_texts", MIB, 128),
        (change, "changes", 1, 20_000),
        (change, "changes", 8 * MIB, 64),
    ],
)
def test_the_store_lets_the_oldest_go(tmp_path, cleanup, add, table, size, bound):
    cleanup.callback(shutil.rmtree, tmp_path)
    for numbers, first in [(range(bound), 1), ([bound], 2)]:
        with closing(Store(tmp_path)) as store:
            for number in numbers:
                add(store, number, size)
        with closing(Connection(tmp_path / FILE_NAME)) as connection:
            prune(connection)
            prune_changes(connection)
            with connection.transaction(write=False) as db:
                assert db.execute(f"SELECT count(*), min(rowid) FROM {table}").fetchone() == (bound, first)
