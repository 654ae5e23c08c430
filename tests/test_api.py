"""The Python API, against real SSH servers."""

import asyncio
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from mcp import Client

import longline
from longline import errors
from longline.config.folders import make_state_folder
from longline.service.records import Records
from tests.rig import LONGLINE, alive, free_port, limit_held_until, until, write_config

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def opened(tmp_path):
    return lambda **servers: longline.connect(write_config(tmp_path / "servers.yaml", servers))


def python(*args):
    return subprocess.run([sys.executable, *map(str, args)], capture_output=True, text=True)


async def test_a_command_gives_whole_streams_and_its_code(opened, host):
    async with opened(web=host.entry()) as ssh:
        done = await ssh.host().run("seq 100000; cat >&2; exit 3", stdin="é\n")
    assert (done.code, done.ok, done.stderr, done.omitted) == (3, False, "é\n", 0)
    assert done.stdout.split() == [str(number) for number in range(1, 100001)]
    with pytest.raises(errors.InvalidArgument, match="has ended"):
        ssh.host()


async def test_output_past_the_limit_is_counted(opened, embedded):
    async with opened(web=embedded.entry(max_output_bytes=10)) as ssh:
        done = await ssh.host().run("printf %030d 0")
    assert (done.stdout, done.omitted) == ("0" * 10, 20)


async def test_files_go_there_and_back(opened, host, make_embedded):
    other, text = make_embedded(), "línea\r\n" * 20_000
    async with opened(web=host.entry(), db=other.entry()) as ssh:
        web = ssh.host("web")
        written = await web.write("a.txt", text, mode=0o640)
        assert (written.how, (host.home / "a.txt").stat().st_mode & 0o777) == ("created", 0o640)
        assert await web.read("a.txt") == text
        assert await web.read("/proc/sys/kernel/ostype") == "Linux\n"
        await web.download("a.txt", Path("site", "a.txt"))
        Path("site/b.log").touch()
        await web.upload("site", "site", exclude=["*.log"])
        await web.copy("site", ssh.host("db"), "copied")
        (host.home / "binary").write_bytes(b"\xff")
        for path, error in (("absent", errors.FileNotFound), ("binary", errors.InvalidArgument)):
            with pytest.raises(error):
                await web.read(path)
    assert {path.name: path.read_bytes() for path in (other.home / "copied").iterdir()} == {"a.txt": text.encode()}


async def test_a_failing_host_is_raised_with_the_results_of_the_others(opened, embedded):
    async with opened(up=embedded.entry(), down=embedded.entry(port=free_port())) as ssh:
        with pytest.raises(longline.HostsFailed) as failed:
            await ssh.hosts().run("echo hi")
        with pytest.raises(errors.ConnectionFailed):
            await ssh.host("down").run("echo hi")
        with pytest.raises(errors.InvalidArgument):
            ssh.host("*")
    assert {name: done.stdout for name, done in failed.value.results.items()} == {"up": "hi\n"}
    assert {name: error.code for name, error in failed.value.errors.items()} == {"down": "CONNECTION_FAILED"}


async def test_policy_binds_it_and_the_audit_names_it(opened, embedded, tmp_path):
    servers = {"free": embedded.entry(), "strict": embedded.entry(mode="strict", allowed_paths=["/srv"])}
    async with opened(**servers, ask=embedded.entry(mode="ask")) as ssh:
        with pytest.raises(errors.CommandRefused):
            await ssh.hosts("free,strict").run("touch marker")
        with pytest.raises(errors.ApprovalRequired) as required:
            await ssh.host("ask").run("touch marker")
        with pytest.raises(errors.RemotePathNotAllowed):
            await ssh.host("strict").read("/etc/hostname")
        with pytest.raises(errors.LocalPathNotAllowed):
            await ssh.host("free").upload(tmp_path / "servers.yaml", "x")
    assert required.value.approval.startswith("apr-")
    assert not (embedded.home / "marker").exists()
    assert "api.run" in subprocess.run([LONGLINE, "audit"], capture_output=True, text=True).stdout


async def test_an_approved_call_can_be_repeated(opened, embedded):
    async with opened(web=embedded.entry(mode="ask")) as ssh:
        with pytest.raises(errors.ApprovalRequired) as required:
            await ssh.host().write("note", "hi")
        with closing(Records(make_state_folder())) as person:
            person.decide(person.find(required.value.approval), True)
        await ssh.host().write("note", "hi")
    assert (embedded.home / "note").read_text() == "hi"


async def test_a_failed_batch_is_the_last(opened, embedded):
    async with opened(a=embedded.entry(), b=embedded.entry()) as ssh:
        with pytest.raises(longline.HostsFailed) as failed:
            await ssh.hosts().run("false", batch=1)
    assert (failed.value.results["a"].code, type(failed.value.errors["b"])) == (1, errors.NotRun)


async def test_it_can_offer_another_products_tools(tmp_path):
    config = write_config(tmp_path / "servers.yaml", {})
    async with longline.connect(config, tools="ssh-mcp-server") as ssh, Client(ssh.mcp_server()) as client:
        assert "execute-command" in {tool.name for tool in (await client.list_tools()).tools}
    with pytest.raises(errors.InvalidArgument, match="akms"):
        await longline.connect(config, tools="other").__aenter__()


async def test_a_file_past_the_limit_is_never_taken_for_the_whole(opened, embedded):
    async with opened(web=embedded.entry(max_read_bytes=3)) as ssh:
        with pytest.raises(errors.InvalidArgument, match="more than 3 bytes"):
            await ssh.host().read("/proc/sys/kernel/ostype")


async def test_secrets_are_masked(opened, embedded):
    (embedded.home / "notes").write_text("it is hunter2-hunter2\n")
    async with opened(web=embedded.entry(sudo_password="hunter2-hunter2")) as ssh:
        texts = [await ssh.host().read("notes"), (await ssh.host().run("cat notes")).stdout]
    assert all(text.startswith("it is ") and "hunter2" not in text for text in texts)


async def test_a_timeout_keeps_the_output_and_cancelling_stops_the_command(opened, host):
    async with opened(web=host.entry()) as ssh:
        with limit_held_until("so far"), pytest.raises(errors.CommandTimeout) as late:
            await ssh.host().run("echo so far; sleep 60", timeout=0.1)
        assert late.value.output == "so far\n"
        task, pid = asyncio.create_task(ssh.host().run("echo $$ > pid; sleep 60")), host.home / "pid"
        await until(lambda: pid.exists() and pid.read_text())
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()
        assert not alive(pid.read_text())


def test_importing_the_package_loads_nothing_else():
    done = python("-c", "import sys, longline; print([m for m in sys.modules if m.startswith('longline.')])")
    assert done.stdout == "[]\n"
    assert all(getattr(longline, name) for name in longline.__all__)
    assert longline.__all__ == longline.api.__all__


def test_the_examples_run(make_embedded, tmp_path):
    hosts = {"web1": make_embedded(), "web2": make_embedded()}
    config = write_config(tmp_path / "servers.yaml", {name: host.entry() for name, host in hosts.items()})
    rolled = python(EXAMPLES / "roll_out.py", config, "web*")
    assert [line.split(", disk")[0] for line in rolled.stdout.splitlines()] == [f"{n}: motd.txt created" for n in hosts]
    assert all((host.home / "motd.txt").read_text() == "Maintenance on Sunday.\n" for host in hosts.values())
    embedding = python(EXAMPLES / "embed_server.py", config, "web1")
    assert "ssh_exec" in embedding.stdout
    assert os.uname().sysname in embedding.stdout
    assert rolled.stderr + embedding.stderr == ""
