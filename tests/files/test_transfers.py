import asyncio
import filecmp
import os
import random
import stat
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from longline.core.errors import RemotePathNotAllowed
from longline.service.action import Job
from longline.ssh import sftp
from tests.rig import alive, connect, until
from tests.rig.machine import started_through

LARGE = 30_000_001
FAR = 0.005  # seconds each way, from which a large file gets more channels


def fill(path, size):
    path.write_bytes(random.Random(size).randbytes(size))
    return path


def drafts(folder):
    return list(folder.rglob(".longline-*"))


def transfer(direction, agent, host):
    """A large source, an old target, and the arguments that copy one over the other."""
    local, remote = agent.local / "f", host.home / "f"
    source, target = (local, remote) if direction == "upload" else (remote, local)
    fill(source, LARGE)
    target.write_text("old")
    return source, target, {"local_path": str(local), "remote_path": "f"}


both_ways = pytest.mark.parametrize("direction", ["upload", "download"])


async def test_there_and_back(host):
    async with connect({"web": host.entry()}) as agent:
        for size in (0, 1, 261_121, 1_500_000 if getattr(host, "kind", "") == "busybox" else LARGE):
            source = fill(agent.local / "tool", size)
            source.chmod(0o700)
            await agent.call("ssh_upload", local_path=source, remote_path="bin/")
            await agent.call("ssh_download", remote_path="bin/tool", local_path="back/copy")
            for copy in (host.home / "bin" / "tool", Path("back/copy")):
                assert filecmp.cmp(source, copy, shallow=False)
                assert stat.S_IMODE(copy.stat().st_mode) == 0o700
        assert str(host.home / "tool") in await agent.call("ssh_upload", local_path=source, remote_path="~")


async def test_a_large_file_needs_no_spare_channels(make_sshd, make_relay):
    sshd = make_sshd(MaxSessions=2)
    async with connect({"web": make_relay(sshd, FAR).entry()}) as agent:
        source, target, arguments = transfer("upload", agent, sshd)
        await agent.call("ssh_upload", **arguments)
    assert filecmp.cmp(source, target, shallow=False)


async def test_a_download_keeps_the_local_files_mode_and_links(host):
    (host.home / "f").write_text("new")
    async with connect({"web": host.entry()}) as agent:
        real, link, twin = (agent.local / name for name in ("real", "link", "twin"))
        real.write_text("old content")
        real.chmod(0o640)
        link.symlink_to("real")
        await agent.call("ssh_download", remote_path="f", local_path=link)
        assert (link.is_symlink(), real.read_text(), stat.S_IMODE(real.stat().st_mode)) == (True, "new", 0o640)
        real.write_text("old content")
        os.link(real, twin)
        await agent.call("ssh_download", remote_path="f", local_path=real)
        assert twin.read_text() == "new"
        assert not drafts(agent.local)


async def test_a_bad_source_touches_nothing(host):
    (host.home / "f").write_text("old")
    async with connect({"web": host.entry()}) as agent:
        os.mkfifo(agent.local / "pipe")
        for name, code in {"missing": "FILE_NOT_FOUND", "pipe": "INVALID_ARGUMENT"}.items():
            assert (await agent.error("ssh_upload", local_path=agent.local / name, remote_path="f"))["code"] == code
        assert (await agent.error("ssh_download", remote_path="no", local_path="a/b"))["code"] == "FILE_NOT_FOUND"
    assert (host.home / "f").read_text() == "old"
    assert not os.listdir()


async def test_local_paths(embedded, scratch_home, tmp_path):
    (embedded.home / "f").write_text("remote")
    (tmp_path / "outside").write_text("x")
    (scratch_home / ".ssh").mkdir()
    (scratch_home / ".ssh" / "config").write_text("x")
    Path("escape").symlink_to(tmp_path)
    Path("innocent").symlink_to(scratch_home / ".ssh" / "config")
    Path("bashrc").write_text("x")
    (scratch_home / ".bashrc").symlink_to(Path("bashrc").absolute())
    settings = {"local_paths": [scratch_home, embedded.folder]}
    async with connect({"web": embedded.entry()}, settings=settings) as agent:
        never = [tmp_path / "outside", "escape/outside", "../x", "innocent", "~/.ssh/config", ".mcp.json"]
        never += [embedded.key_file, agent.config_file]
        for path in never:
            error = await agent.error("ssh_upload", local_path=path, remote_path="leak")
            assert error["code"] == "LOCAL_PATH_NOT_ALLOWED", path
        for path in [*never, "bashrc", ".git/hooks/pre-commit", "~/.config/autostart/"]:
            error = await agent.error("ssh_download", remote_path="f", local_path=path)
            assert error["code"] == "LOCAL_PATH_NOT_ALLOWED", path
        assert embedded.logins() == 0
        await agent.call("ssh_upload", local_path="bashrc", remote_path="fine")


async def test_started_at_home_it_uses_a_downloads_folder(embedded, scratch_home, monkeypatch):
    monkeypatch.chdir(scratch_home)
    (embedded.home / "f").write_text("remote")
    async with connect({"web": embedded.entry()}) as agent:
        await agent.call("ssh_download", remote_path="f", local_path="f")
        assert (await agent.error("ssh_download", remote_path="f", local_path="~/f"))[
            "code"
        ] == "LOCAL_PATH_NOT_ALLOWED"
    assert (scratch_home / "Downloads" / "longline" / "f").read_text() == "remote"


async def test_policy_is_asked_about_paths_as_the_host_resolved_them(host, monkeypatch):
    site, other = host.home / "site", host.home / "other"
    site.mkdir()
    other.mkdir()
    (site / "door").symlink_to(other)
    (site / "dangling").symlink_to(other / "a")

    def only_site(job, path, *, write):
        if not Path(path).is_relative_to(site):
            raise RemotePathNotAllowed(path)

    monkeypatch.setattr(Job, "check_path", only_site)
    Path("a").write_text("x")
    async with connect({"web": host.entry()}) as agent:
        for path in ("other/a", "site/../other/a", "site/door/a", "site/door/new/a", "site/dangling"):
            for tool, arguments in {
                "ssh_upload": {"local_path": "a", "remote_path": path},
                "ssh_download": {"local_path": "a", "remote_path": path},
                "ssh_write_file": {"path": path, "content": "x"},
                "ssh_read_file": {"path": path},
                "ssh_list_dir": {"path": path},
            }.items():
                assert (await agent.error(tool, **arguments))["code"] == "REMOTE_PATH_NOT_ALLOWED"
        await agent.call("ssh_upload", local_path="a", remote_path="site")
    assert not os.listdir(other)


async def held(valve, direction, call, target):
    """Starts the call, and holds it when its draft has some of the file."""
    valve.hold_after(LARGE // 8, "up" if direction == "upload" else "down")
    task = asyncio.create_task(call)
    await valve.held()
    await until(lambda: any(draft.stat().st_size for draft in drafts(target.parent)))
    return task


@both_ways
async def test_a_cut_link_keeps_the_old_file(either, make_relay, direction):
    relay = make_relay(either)
    async with connect({"web": relay.entry()}) as agent:
        source, target, arguments = transfer(direction, agent, either)
        relay.cut_after(LARGE // 2, "up" if direction == "upload" else "down")
        error = await agent.error(f"ssh_{direction}", **arguments)
        assert (error["code"], target.read_text()) == ("CONNECTION_FAILED", "old")
        await agent.call(f"ssh_{direction}", **arguments)
    assert filecmp.cmp(source, target, shallow=False)
    await until(lambda: not drafts(target.parent))


@both_ways
async def test_a_stalled_link_fails(either, make_valve, direction, monkeypatch):
    valve = make_valve(either)
    async with connect({"web": valve.entry()}) as agent:
        _, target, arguments = transfer(direction, agent, either)
        valve.hold_after(LARGE // 8, "up" if direction == "upload" else "down")
        with monkeypatch.context() as patch:
            patch.setattr(sftp, "STALL_S", 3)
            # A busy machine may seem stalled before the link is, which is no harm.
            while not valve.is_holding:
                error = await agent.error(f"ssh_{direction}", **arguments)
        assert "answered no file request" in error["message"]
        valve.release()
        await agent.call("ssh_list_dir")
        await until(lambda: not drafts(target.parent))
    assert target.read_text() == "old"


@both_ways
async def test_cancelling_leaves_no_litter(either, make_valve, direction):
    valve = make_valve(either, FAR)
    async with connect({"web": valve.entry()}) as agent:
        _, target, arguments = transfer(direction, agent, either)
        call = await held(valve, direction, agent.call(f"ssh_{direction}", **arguments), target)
        call.cancel()
        await asyncio.wait([call])
        await agent.call("ssh_hosts")
        valve.release()
        await until(lambda: not drafts(target.parent))
        await agent.call("ssh_list_dir")
    assert target.read_text() == "old"


@both_ways
async def test_a_source_rewritten_meanwhile_is_not_delivered(either, make_valve, direction):
    valve = make_valve(either, FAR)
    async with connect({"web": valve.entry()}) as agent:
        source, target, arguments = transfer(direction, agent, either)
        call = await held(valve, direction, agent.error(f"ssh_{direction}", **arguments), target)
        os.utime(source, (0, 0))
        valve.release()
        assert (await call)["code"] == "FILE_CHANGED"
        await until(lambda: not drafts(target.parent))
    assert target.read_text() == "old"


async def test_a_growing_log_can_be_downloaded(either, make_valve):
    valve = make_valve(either, FAR)
    async with connect({"web": valve.entry()}) as agent:
        source, target, arguments = transfer("download", agent, either)
        call = await held(valve, "download", agent.call("ssh_download", **arguments), target)
        with source.open("ab") as log:
            log.write(b"more")
        valve.release()
        assert "grew meanwhile" in await call
    assert target.read_bytes() == source.read_bytes()[:LARGE]


async def test_stripes_leave_room_for_commands_and_a_kill(sshd, make_relay):
    def sftp_servers():
        return [process for process in started_through(sshd.port) if process.info["name"] == "sftp-server"]

    relay = make_relay(sshd, delay=0.04)
    async with connect({"web": relay.entry()}) as agent:
        with (agent.local / "f").open("wb") as file:
            file.truncate(20 << 30)
        upload = asyncio.create_task(agent.call("ssh_upload", local_path=file.name, remote_path="f"))
        await until(lambda: len(sftp_servers()) == 7)
        for process in sftp_servers():
            process.suspend()  # each keeps its channel, and the disk is spared
        try:
            commands = [asyncio.create_task(agent.run(f"echo $$ >pid{number}; sleep 100")) for number in range(2)]
            files = [sshd.home / f"pid{number}" for number in range(2)]
            await until(lambda: all(file.exists() and file.read_text() for file in files))
            commands[0].cancel()
            await until(lambda: not alive(files[0].read_text()))
            assert not upload.done()
            assert "no more sessions" not in sshd.log()
            upload.cancel()
            commands[1].cancel()
        finally:
            for process in sftp_servers():
                with suppress(psutil.NoSuchProcess):
                    process.resume()
        await until(lambda: not drafts(sshd.home))


async def test_memory_stays_flat(either):
    with (either.home / "big").open("wb") as file:
        file.truncate(300_000_000)
    async with connect({"web": either.entry()}, stdio=True) as agent:
        await agent.call("ssh_list_dir")
        server = psutil.Process(agent.pid)
        before = peak = server.memory_info().rss
        for tool, remote in (("ssh_download", "big"), ("ssh_upload", "copy")):
            call = asyncio.create_task(agent.call(tool, remote_path=remote, local_path="big"))
            while not (await asyncio.wait([call], timeout=0.02))[0]:
                peak = max(peak, server.memory_info().rss)
            assert "300.0 MB" in call.result()
    for file in (Path("big"), either.home / "copy"):
        file.unlink()
    assert peak - before < 40_000_000
