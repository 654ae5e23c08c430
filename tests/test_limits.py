"""Limits on input, at the bound and one past it. tests/soak/limits.py has those that are costly to reach."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from longline.config.load import Sources, load_config
from longline.core.errors import CommandRefused, ConfigError, InvalidArgument
from longline.core.secret import Secret
from longline.guard.classify import classify
from longline.guard.redact import Redactor
from longline.ssh.sftp_wire import Packet, attributes, string, u32
from longline.store.database import Store
from tests.rig import connect, write_config
from tests.test_store import ENTRY, REQUEST, rows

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

        def edit_all(count):
            (sshd.home / "many").write_text("a\n" * count)
            return {"path": "many", "old": "a", "new": "b", "all": True}

        def edit_to(size):
            return edit_file(8 * MIB - 1) | {"new": "b" * (size - 8 * MIB + 2)}

        def tree(levels):
            (deepest := agent.local.joinpath(f"tree{levels}", *"d" * levels)).mkdir(parents=True)
            (deepest / "f").touch()
            return {"local_path": agent.local / f"tree{levels}", "remote_path": "tree", "dry_run": True}

        def upload(size):
            return {"local_path": agent.local, "remote_path": "up", "exclude": "#" * size}

        for tool, bound, arguments, said in [
            ("ssh_exec", 256 * KIB, lambda size: {"command": ": ".ljust(size, "x")}, "256 KiB"),
            ("ssh_exec", 64_000, lambda size: {"command": ":", "host": "web".ljust(size)}, "64000"),
            ("ssh_exec", 64, lambda n: {"command": ":", "host": ",".join("*" * (i + 1) for i in range(n))}, "64 pat"),
            ("ssh_exec", 255, lambda size: {"command": ":", "host": "*" * size}, "255"),
            ("ssh_exec", 4095, lambda size: {"command": "read -r", "pty": True, "stdin": "x" * size + "\n"}, "4095"),
            ("ssh_read_file", 4095, lambda size: {"path": "/etc/passwd".rjust(size, "/")}, "4095"),
            ("ssh_output", 2000, lambda size: {"run": run, "grep": "x" * size}, "2000"),
            ("ssh_write_file", 16 * MIB, lambda size: {"path": "new", "content": "x" * size}, "16 MiB"),
            ("ssh_edit_file", 8 * MIB, edit_file, "8 MiB"),
            ("ssh_edit_file", 256 * KIB, edit_old, "256 KiB"),
            ("ssh_upload", 64 * KIB, upload, "65536"),
            ("ssh_edit_file", 100_000, edit_all, "100000 places"),
            ("ssh_edit_file", 8 * MIB, edit_to, "result of 8 MiB"),
            ("ssh_upload", 200, tree, "200 levels"),
        ]:
            await agent.call(tool, **arguments(bound))
            assert said in (await agent.error(tool, **arguments(bound + 1)))["message"]
        assert (sshd.home / "new").stat().st_size == 16 * MIB


async def test_replies_change_just_past_their_limits(embedded):
    async with connect({"web": embedded.entry()}) as agent:

        async def output(size):
            return (await agent.run(f"head -c {size} /dev/zero | tr '\\0' x")).stdout == "x" * size

        async def page(size):
            (embedded.home / "text").write_text("x" * size)
            return await agent.call("ssh_read_file", path="text") == "x" * size

        async def image(size):
            (embedded.home / "image").write_bytes(b"\xff\xd8\xff".ljust(size))
            result = await agent.client.call_tool("ssh_read_file", {"path": "image"})
            return "image" in [block.type for block in result.content]

        async def undo(size):
            (embedded.home / "old").write_bytes(bytes(size))
            return "can't be undone" not in await agent.call("ssh_write_file", path="old", content="new")

        async def mask_is_seen(size):
            (agent.local / "f").write_text("[longline-masked:secret]".rjust(size))
            arguments = {"local_path": str(agent.local / "f"), "remote_path": "f"}
            return (await agent.client.call_tool("ssh_upload", arguments)).is_error

        for holds, bound in [(output, 16_000), (page, 16_000), (image, 3 * MIB), (undo, 8 * MIB), (mask_is_seen, MIB)]:
            assert (await holds(bound), await holds(bound + 1)) == (True, False), holds.__name__


@pytest.mark.parametrize(
    ("command", "bound", "said"),
    [
        (lambda count: "a;" * count, 10_000, "10,000 commands"),
        (lambda levels: "$(" * (levels - 1) + "a" + ")" * (levels - 1), 48, "48 levels"),
        (lambda levels: "sudo " * levels + "a", 48, "48 levels"),
        (lambda count: "if a; then " * count + "a" + "; fi" * count, 23, "48 levels"),
    ],
)
def test_the_guards_limits(command, bound, said):
    assert classify(command(bound)).rule
    with pytest.raises(CommandRefused, match=said):
        classify(command(bound + 1))


def saved(name, text):
    Path(name).write_text(text)
    Path(name).chmod(0o600)
    return name


def with_key(key):
    return lambda value: Sources(write_config(Path("servers.yaml"), {"web": {key: value}}))


def with_ssh_config(text):
    return Sources(flags={"--host": ("web",), "--ssh-config-file": (saved("config", text),)})


def json_of(size):
    return Sources(saved("servers.json", '{"web": {"host": "127.0.0.1", "username": "u"}}'.ljust(size)))


def env_file_of(size):
    saved(".env", "#".ljust(size, "x"))
    return replace(json_of(0), dialect="mcp-ssh-multi")


def includes(levels):
    for level in range(1, levels + 1):
        saved(f"{level}", f"Include {Path.cwd()}/{level + 1}" * (level < levels))
    return with_ssh_config(f"Include {Path.cwd()}/1")


def chain(hops):
    servers = {f"via{hop}": {"jump": f"via{hop - 1}" if hop else "none"} for hop in range(hops)}
    return Sources(write_config(Path("servers.yaml"), servers | {"web": {"jump": f"via{hops - 1}"}}))


@pytest.mark.parametrize(
    ("sources", "bound", "said"),
    [
        (json_of, 8_000_000, "8000000"),
        (env_file_of, 8_000_000, "8000000"),
        (lambda size: with_ssh_config("SendEnv a".ljust(size - 1) + "b"), 8_000_000, "8000000"),
        (includes, 16, "16 levels"),
        (chain, 16, "16 jump hosts"),
        (lambda hops: with_key("jump")([f"via{hop}" for hop in range(hops)]), 16, "16 jump hosts"),
        (with_key("port"), 65535, "65535"),
        (with_key("keepalive_count"), 1000, "1000"),
        (with_key("timeout"), 365 * 86400, "a year"),
    ],
)
def test_the_configurations_limits(sources, bound, said):
    assert load_config(sources(bound)).hosts
    with pytest.raises(ConfigError, match=said):
        load_config(sources(bound + 1))


@pytest.mark.parametrize(("kind", "source"), [("file", "secret"), ("command", "cat secret"), ("env", "SECRET")])
async def test_a_secret_may_have_64_kib(kind, source, monkeypatch):
    def secret(size):
        saved("secret", "x" * size)
        monkeypatch.setenv("SECRET", "x" * size)
        return Secret(kind, source)

    assert len(await secret(64 * KIB).reveal()) == 64 * KIB
    with pytest.raises(ConfigError, match="65536"):
        await secret(64 * KIB + 1).reveal()


def test_a_secret_is_masked_from_eight_characters():
    assert Redactor(lambda: ["seven-7", "eight--8"]).text("seven-7 eight--8") == "seven-7 [longline-masked:secret]"


def test_the_store_takes_texts_of_one_mib(tmp_path):
    with closing(Store(tmp_path)) as store:
        store.audit.record([replace(ENTRY, stdin="x" * size) for size in (MIB, MIB + 1)])
        assert ["not kept" in row.entry.stdin for row in rows(store)] == [False, True]
        assert store.approvals.ask(replace(REQUEST, shown="x" * MIB))
        with pytest.raises(InvalidArgument, match="1048576"):
            store.approvals.ask(replace(REQUEST, shown="x" * (MIB + 1)))


def test_a_listing_with_an_endless_link_count_is_still_read():
    entry = string(b"f") + string(b"-rw-r--r-- " + b"9" * 5000 + b" u g 1 Jan f") + attributes(size=7)
    assert [each.stat.size for each in Packet(memoryview(u32(1) + entry)).entries()] == [7]
