import asyncio
import os
import random
import re
import socket
from pathlib import Path

import asyncssh
import psutil
import pytest

from longline.files import listing
from tests.rig import EmbeddedHost, connect

NOTES = re.compile(r"\n?\[longline: .*\]$")
linux = pytest.mark.skipif(not Path("/proc/self").exists(), reason="needs /proc")


def names(reply):
    return [line.split(" ", 5)[5] for line in reply.split("\n")[1:] if not line.startswith("[longline")]


async def test_a_small_file_is_returned_exactly(host):
    (host.home / "a.txt").write_bytes("één\r\n\ttwee".encode())
    (host.home / "empty").touch()
    async with connect({"web": host.entry()}) as agent:
        for path in ("a.txt", "~/a.txt", host.home / "a.txt"):
            assert await agent.call("ssh_read_file", path=path) == "één\r\n\ttwee"
        assert "is empty" in await agent.call("ssh_read_file", path="empty")


async def test_relative_paths_start_at_the_hosts_cwd(either):
    (either.home / "app").mkdir()
    (either.home / "app" / "f").write_text("in app")
    (either.home / "f").write_text("at home")
    async with connect({"web": either.entry(cwd="~/app")}) as agent:
        assert await agent.call("ssh_read_file", path="f") == "in app"
        assert await agent.call("ssh_read_file", path="~/f") == "at home"
        assert names(await agent.call("ssh_list_dir")) == ["f"]


async def test_lines_by_offset_limit_and_tail(either):
    (either.home / "n").write_text("".join(f"{n}\n" for n in range(1, 101)))
    async with connect({"web": either.entry()}) as agent:
        middle = await agent.call("ssh_read_file", path="n", offset=10, limit=2)
        assert middle.startswith("10\n11\n[longline: lines 10-11")
        assert "offset=12" in middle
        assert (await agent.call("ssh_read_file", path="n", tail=2)).startswith("99\n100\n[longline: lines 99-100")
        assert "only 100 lines" in await agent.call("ssh_read_file", path="n", offset=500)
        for bad in ({"tail": 0}, {"offset": -1}, {"tail": 1, "offset": 2}):
            assert (await agent.error("ssh_read_file", path="n", **bad))["code"] == "INVALID_ARGUMENT"


async def test_following_the_notes_reads_everything(host):
    content = "".join(f"line {n}\n" for n in range(5000)) + "€" * 20_000 + "\nlast"
    (host.home / "big").write_text(content)
    read, arguments = "", {}
    async with connect({"web": host.entry()}) as agent:
        while True:
            reply = await agent.call("ssh_read_file", path="big", **arguments)
            assert len(reply.encode()) < 16_400
            step = re.search(r"continue with (\w+)=(\d+)", reply)
            read += NOTES.sub("", reply) + ("\n" if step and "long line" not in reply else "")
            if not step:
                break
            arguments = {step[1]: int(step[2])}
    assert read == content


async def test_the_tail_of_a_huge_log_fetches_only_its_end(either, make_relay):
    with (either.home / "log").open("wb") as log:
        log.seek(10**10)
        log.write(b"\nbefore\nthe end\n")
    relay = make_relay(either)
    relay.cut_after(100_000, "down")
    async with connect({"web": relay.entry()}) as agent:
        assert (await agent.call("ssh_read_file", path="log", tail=2)).startswith("before\nthe end\n[")
    assert relay.connections == 1


async def test_binary_and_foreign_bytes(either):
    (either.home / "bin").write_bytes(b"\x7fELF\0\0" + random.Random(1).randbytes(50_000))
    (either.home / "latin").write_bytes(b"caf\xe9 \x1b[31m\n" * 5000)
    async with connect({"web": either.entry()}) as agent:
        for arguments in ({}, {"limit": 1}, {"tail": 1}):
            assert "ssh_download" in await agent.call("ssh_read_file", path="bin", **arguments)
        reply = await agent.call("ssh_read_file", path="latin")
    assert reply.startswith("caf\\xe9 \\x1b[31m\n")
    assert "shown escaped" in reply
    assert len(reply) < 16_400


@linux
async def test_proc_files(host):
    async with connect({"web": host.entry()}) as agent:
        assert await agent.call("ssh_read_file", path="/proc/version") == Path("/proc/version").read_text()
        last = Path("/proc/self/limits").read_text().splitlines()[-1]
        assert (await agent.call("ssh_read_file", path=f"/proc/{os.getpid()}/limits", tail=1)).startswith(last)
        await agent.call("ssh_download", remote_path="/proc/version", local_path=agent.local)
        assert (agent.local / "version").read_text() == Path("/proc/version").read_text()


async def test_what_is_not_a_file_is_never_opened(host, monkeypatch):
    os.mkfifo(host.home / "pipe")
    (host.home / "loop").symlink_to("loop")
    monkeypatch.chdir(host.home)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("sock")
    async with connect({"web": host.entry()}) as agent:
        for path, kind in {"pipe": "named pipe", "sock": "socket", "~": "directory", "loop": "loop of"}.items():
            assert kind in (await agent.error("ssh_read_file", path=path))["message"]
            assert kind in (await agent.error("ssh_write_file", path=path, content="x"))["message"]
        assert "device" in (await agent.error("ssh_read_file", path="/dev/zero"))["message"]
        for path in ("nothing", "no/such/thing"):
            for tool in ("ssh_read_file", "ssh_list_dir"):
                error = await agent.error(tool, path=path)
                assert (error["code"], error["message"]) == ("FILE_NOT_FOUND", f"{host.home / path} does not exist.")


async def test_short_reads_are_not_the_end(make_embedded):
    class Stingy(EmbeddedHost):
        def open_sftp(self, channel):
            server = super().open_sftp(channel)
            server.read = lambda file, offset, size: asyncssh.SFTPServer.read(server, file, offset, min(size, 5000))
            return server

    host = make_embedded(Stingy)
    content = "".join(f"{n:08}\n" for n in range(20_000))
    (host.home / "f").write_text(content)
    async with connect({"web": host.entry()}) as agent:
        await agent.call("ssh_download", remote_path="f", local_path=agent.local)
        assert (agent.local / "f").read_text() == content
        assert (await agent.call("ssh_read_file", path="f", offset=19_000, limit=1)).startswith("00018999\n")
        assert (await agent.call("ssh_read_file", path="f", tail=1)).startswith("00019999\n")


async def test_a_greeting_does_not_break_files(either):
    with (either.home / ".bashrc").open("a") as rc:
        rc.write("echo 'Welcome!'; printf 'no newline'\n")
    (either.home / "f").write_text("old")
    async with connect({"web": either.entry()}) as agent:
        await agent.call("ssh_write_file", path="f", content="new")
        assert await agent.call("ssh_read_file", path="f") == "new"


@pytest.mark.parametrize("subsystem", [None, "sftp echo gone fishing"])
async def test_without_sftp_the_shell_stands_in(make_sshd, subsystem):
    async with connect({"web": make_sshd(Subsystem=subsystem, MaxSessions=1).entry()}) as agent:
        await agent.call("ssh_write_file", path="f", content="x")
        assert await agent.call("ssh_read_file", path="f") == "x"


async def test_without_sftp_or_a_shell_the_error_names_the_cause(make_sshd):
    async with connect({"web": make_sshd(ForceCommand="echo gone fishing").entry()}) as agent:
        for _ in range(12):  # more than MaxSessions: no channel is leaked
            error = await agent.error("ssh_list_dir")
            assert error["code"] == "UNSUPPORTED"
            assert "gone fishing" in error["message"]


async def test_a_listing_and_a_files_details(host):
    folder = host.home / "d"
    (folder / "sub").mkdir(parents=True)
    (folder / "b").write_text("12345")
    (folder / "b").chmod(0o640)
    os.utime(folder / "b", (0, 86400))
    (folder / "a").symlink_to("nowhere")
    async with connect({"web": host.entry()}) as agent:
        reply = await agent.call("ssh_list_dir", path="d/")
        assert names(reply) == ["a -> nowhere", "b", "sub/"]
        assert re.search(rf"^-rw-r----- {host.username}:\S+ 5 1970-01-02 00:00 b$", reply, re.MULTILINE)
        assert "file, 5 bytes, mode 0640" in await agent.call("ssh_list_dir", path="d/b")
        assert "0 entries" in await agent.call("ssh_list_dir", path="d/sub")


@linux
async def test_awkward_names_can_be_used_as_they_are_shown(host):
    awkward = [b"caf\xe9", b"two\nlines", b"\x1b[2Jit's", rb"dev\x2dsda", b"$'a'", b"-rf $(x) *", b"end "]
    (host.home / "d").mkdir()
    for name in awkward:
        (host.home / "d" / os.fsdecode(name)).write_text(name.hex())
        os.link(host.home / "d" / os.fsdecode(name), host.home / name.hex())
    async with connect({"web": host.entry()}) as agent:
        shown = names(await agent.call("ssh_list_dir", path="d"))
        for name, text in zip(sorted(awkward), shown, strict=True):
            assert text.isprintable()
            assert await agent.call("ssh_read_file", path=f"d/{text}") == name.hex()
            await agent.call("ssh_write_file", path=f"d/{text}", content="new")
            assert (host.home / name.hex()).read_text() == "new"


async def test_pages_cover_a_directory_once_and_in_order(either, monkeypatch):
    monkeypatch.setattr(listing, "_MAX_HELD", 300)
    expected = [f"{n:04}-{'x' * 100}" for n in range(900)]
    (either.home / "d").mkdir()
    for name in expected:
        (either.home / "d" / name).touch()
    seen = []
    async with connect({"web": either.entry()}) as agent:
        while len(seen) < 900:
            reply = await agent.call("ssh_list_dir", path="d", offset=len(seen), limit=250)
            seen += names(reply)
            assert len(reply) < 16_500
            assert (f"offset={len(seen)}" in reply) == (len(seen) < 900)
        assert "none at offset" in await agent.call("ssh_list_dir", path="d", offset=10**12)
    assert seen == expected


async def test_a_directory_of_100_000_entries_pages_in_bounded_memory(sshd):
    folder = sshd.home / "d"
    folder.mkdir()
    for n in range(100_000):
        if n % 20_000 == 0:
            (seed := folder / f"{n:06}").touch()
        else:
            os.link(seed, f"{folder}/{n:06}")
    async with connect({"web": sshd.entry()}, stdio=True) as agent:
        await agent.call("ssh_list_dir")
        server = psutil.Process(agent.pid)
        before = peak = server.memory_info().rss
        call = asyncio.create_task(agent.call("ssh_list_dir", path="d", offset=59_998, limit=2))
        while not (await asyncio.wait([call], timeout=0.02))[0]:
            peak = max(peak, server.memory_info().rss)
    assert "100000 entries" in call.result()
    assert names(call.result()) == ["059998", "059999"]
    assert peak - before < 20_000_000
