"""What had arrived of a large file is not sent again, by this process or the next, and no draft is forgotten."""

import filecmp
import os
import random
import subprocess
import time
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from longline.config.folders import make_state_folder
from longline.files.resuming import KEPT_S
from tests.files.trees import drafts, picture, plant
from tests.rig import LONGLINE, connect, until, write_config

# It takes one channel, so all but its last few megabytes are sure to have arrived when it is broken off.
SIZE, MOST = 16_500_000, 16_000_000
CONTENT = random.Random(2).randbytes(SIZE)


class Transfer:
    """Of the file `d/f`, through a valve to the host `web`. A copy goes from there to `other`."""

    def __init__(self, kind, sshd, valve):
        self.valve, self.way = valve, "up" if kind == "upload" else "down"
        self.servers = {"web": valve.entry(), "other": sshd.entry()}
        self.config = write_config(Path.home() / "servers.yaml", self.servers)
        here, there = Path("d").absolute(), sshd.home / "d"
        self.source, self.target = (here, there) if kind == "upload" else (there, here)
        self.kind = kind
        plant(self.source, {"f": CONTENT})
        plant(self.target, {"f": "old"})

    def call(self, name="f"):
        path = f"d/{name}"
        if self.kind == "copy":
            return "ssh_copy", {"host": "web", "path": path, "to_host": "other", "to_path": self.target / name}
        return f"ssh_{self.kind}", {"host": "web", "local_path": path, "remote_path": path}

    def cp(self, name="f"):
        source = f"{'web:' * (self.kind != 'upload')}{self.source / name}"
        target = {"upload": "web:", "download": "", "copy": "other:"}[self.kind] + str(self.target / name)
        return [LONGLINE, "cp", "--config-file", self.config, source, target]

    async def cut(self, agent, after=MOST):
        self.valve.cut_after(after, self.way)
        tool, arguments = self.call()
        assert (await agent.error(tool, **arguments))["retriable"]
        assert (self.target / "f").read_text() == "old"

    @asynccontextmanager
    async def killed(self, after, name="f"):
        """The block runs while `longline cp` is held."""
        self.valve.hold_after(after, self.way)
        with subprocess.Popen(self.cp(name)) as process:
            try:
                await self.valve.held()
                yield
            finally:
                process.kill()
        self.valve.cut()
        self.valve.release()

    async def finish(self, agent, name="f"):
        """Gives the bytes that it took."""
        before, (tool, arguments) = self.valve.passed[self.way], self.call(name)
        await agent.call(tool, **arguments)
        assert picture(self.target)[name or "f"][2] == picture(self.source)[name or "f"][2]
        return self.valve.passed[self.way] - before


@pytest.fixture(params=["upload", "download", "copy"])
def transfer(request, sshd, make_valve):
    return Transfer(request.param, sshd, make_valve(sshd))


both_ways = pytest.mark.parametrize("transfer", ["upload", "download"], indirect=True)


@pytest.mark.parametrize("meanwhile", ["nothing", "source changed", "draft damaged", "draft removed"])
async def test_a_cut_transfer_resumes_only_onto_its_own_bytes(transfer, meanwhile):
    async with connect(transfer.servers) as agent:
        await transfer.cut(agent)
    (draft,) = drafts(transfer.target)
    if meanwhile == "source changed":
        plant(transfer.source, {"f": b"!" + CONTENT[1:]})  # with the same size and time
    elif meanwhile == "draft damaged":
        with draft.open("r+b") as file:
            file.write(bytes(4096))
    elif meanwhile == "draft removed":
        draft.unlink()
    async with connect(transfer.servers) as agent:
        assert (await transfer.finish(agent) < SIZE / 2) == (meanwhile == "nothing")
    assert not drafts(transfer.target)
    assert not list(make_state_folder().glob("drafts/*/*"))


async def test_a_killed_cp_resumes(transfer):
    async with transfer.killed(MOST):
        await until(lambda: any(draft.stat().st_size > 14_500_000 for draft in drafts(transfer.target)))
    before = transfer.valve.passed[transfer.way]
    subprocess.run(transfer.cp(), check=True)
    assert transfer.valve.passed[transfer.way] - before < SIZE / 2
    assert filecmp.cmp(transfer.source / "f", transfer.target / "f", shallow=False)
    assert not drafts(transfer.target)


async def test_a_striped_file_is_whole_after_several_cuts(transfer):
    transfer.valve.delay = 0.01  # only a far host gets more channels
    plant(transfer.source, {"f": random.Random(3).randbytes(70_000_001)})
    async with connect(transfer.servers) as agent:
        for _ in range(2):
            await transfer.cut(agent, 30_000_000)
        await transfer.finish(agent)
    assert not drafts(transfer.target)


@both_ways
async def test_a_draft_stays_while_in_use_and_goes_once_its_process_is_killed(transfer):
    plant(transfer.source, {"small": "x", "next": "y"})
    async with connect(transfer.servers) as agent:
        async with transfer.killed(4_000_000):
            (draft,) = await until(lambda: drafts(transfer.target))
            await transfer.finish(agent, "small")
            assert draft.exists()
        await transfer.finish(agent, "next")
    assert not drafts(transfer.target)


@both_ways
async def test_a_kept_draft_waits_a_week_for_its_target(transfer):
    plant(transfer.source, {"small": "x", "next": "y"})
    async with connect(transfer.servers) as agent:
        await transfer.cut(agent)
        await transfer.finish(agent, "small")
        assert drafts(transfer.target)
        (note,) = make_state_folder().glob("drafts/*/*")
        os.utime(note, (0, time.time() - KEPT_S))
        await transfer.finish(agent, "next")
    assert not drafts(transfer.target)


@both_ways
async def test_a_killed_directory_transfer_leaves_nothing_after_the_next(transfer):
    plant(transfer.source, {f"sub/{number}": CONTENT[:100_000] for number in range(50)})
    async with transfer.killed(2_000_000, ""):
        pass
    plant(transfer.target, {f"sub/.longline-bulk-{'0' * 16}.tmp": "as a kill at any other moment leaves"})
    async with connect(transfer.servers) as agent:
        await transfer.finish(agent, "")
    assert picture(transfer.target) == picture(transfer.source)


@both_ways
async def test_a_transfer_needs_no_notes(transfer):
    (make_state_folder() / "drafts").touch()
    async with connect(transfer.servers) as agent:
        await transfer.cut(agent)
        assert await transfer.finish(agent) > SIZE
    assert not drafts(transfer.target)
