"""Limits on input, at the bound and one past it. Other limits are tested beside their features."""

import psutil
import pytest

from longline.config.load import Sources, load_config
from longline.core.errors import CommandRefused, ConfigError
from longline.guard.classify import classify
from longline.ssh.sftp_wire import Packet, attributes, string, u32
from tests.rig import connect

KIB, MIB = 1 << 10, 1 << 20


async def test_arguments_at_and_past_their_limits(sshd):
    async with connect({"web": sshd.entry()}, stdio=True) as agent:
        if hasattr(psutil, "RLIMIT_DATA"):
            psutil.Process(agent.pid).rlimit(psutil.RLIMIT_DATA, (1 << 30, 1 << 30))
        run = (await agent.run("seq 20000")).id

        def edit_file(size):
            (sshd.home / "large").write_text("a" + "\n".rjust(64, "x") * (size // 64 - 1) + "x" * (63 + size % 64))
            return {"path": "large", "old": "a", "new": "b"}

        def edit_old(size):
            (sshd.home / "old").write_text("x" * size)
            return {"path": "old", "old": "x" * size, "new": "y"}

        def upload(size):
            return {"local_path": agent.local, "remote_path": "up", "exclude": "#" * size}

        for tool, bound, arguments, said in [
            ("ssh_exec", 256 * KIB, lambda size: {"command": ": ".ljust(size, "x")}, "256 KiB"),
            ("ssh_exec", 64_000, lambda size: {"command": ":", "host": "web".ljust(size)}, "64000"),
            ("ssh_exec", 64, lambda n: {"command": ":", "host": ",".join("*" * (i + 1) for i in range(n))}, "64 pat"),
            ("ssh_output", 2000, lambda size: {"run": run, "grep": "x" * size}, "2000"),
            ("ssh_write_file", 16 * MIB, lambda size: {"path": "new", "content": "x" * size}, "16 MiB"),
            ("ssh_edit_file", 8 * MIB, edit_file, "8 MiB"),
            ("ssh_edit_file", 256 * KIB, edit_old, "256 KiB"),
            ("ssh_upload", 64 * KIB, upload, "65536"),
        ]:
            await agent.call(tool, **arguments(bound))
            assert said in (await agent.error(tool, **arguments(bound + 1)))["message"]
        assert (sshd.home / "new").stat().st_size == 16 * MIB


def test_the_guard_takes_ten_thousand_commands_and_no_more():
    assert classify("a;" * 10_000).rule
    with pytest.raises(CommandRefused, match="10,000"):
        classify("a;" * 10_001)


def test_a_config_file_may_have_eight_million_bytes(tmp_path):
    file = tmp_path / "servers.json"
    file.touch(0o600)
    text = '{"web": {"host": "127.0.0.1", "username": "u", "password": "p"}}'
    file.write_text(text.ljust(8_000_000))
    assert list(load_config(Sources(file)).hosts) == ["web"]
    file.write_text(text.ljust(8_000_001))
    with pytest.raises(ConfigError, match="8000000"):
        load_config(Sources(file))


def test_a_listing_with_an_endless_link_count_is_still_read():
    entry = string(b"f") + string(b"-rw-r--r-- " + b"9" * 5000 + b" u g 1 Jan f") + attributes(size=7)
    assert [each.stat.size for each in Packet(memoryview(u32(1) + entry)).entries()] == [7]
