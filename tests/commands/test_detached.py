"""`background: true`: runs that their host keeps."""

import asyncio
import os
import pwd
import random
import signal
import stat
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from longline.commands.detached import Transcript, _Frames
from longline.config.load import Sources, load_config
from longline.core.errors import IdNotFound
from longline.core.output import Output
from longline.service.demand import Caller
from longline.service.door import Service
from longline.service.records import Query, Records
from longline.shell import detached
from tests.rig import Reply, alive, connect, need, until
from tests.rig.machine import kill

PASSWORD = "plum-Kettle-41"
FAMILY = "(sleep 300 & echo $!); (trap '' TERM; exec sleep 300) & echo $!; echo $$; echo all; sleep 300; touch late"
GENTLE_FAMILY = FAMILY.replace("trap '' TERM; ", "")  # spares the wait for KILL


def waits_for(name):
    return f"until [ -e {name} ]; do sleep 0.05; done"


async def start(agent, command, **arguments):
    reply = await agent.run(command, background=True, **arguments)
    assert reply.status == "running"
    return reply.id


async def output(agent, run, **arguments):
    return Reply.parse(await agent.call("ssh_output", run=run, **arguments))


async def family(agent, command=FAMILY, **arguments):
    run = await start(agent, command, **arguments)
    return run, [int(word) for word in (await output(agent, run, until="all")).stdout.split()[:3]]


def folder(server, run):
    base = server.home / ".longline-runs"
    return next(base.glob(f"{run}-*"), base / "none")


def audited(run):
    records = Records(load_state())
    found = [(one.outcome, one.exit) for one in records.history(Query(text=run), None) if one.entry.run == run]
    records.close()
    return found


def load_state():
    return next(Path(os.environ["LONGLINE_HOME"]).rglob("longline.db")).parent


@pytest.fixture
def scratch_root(tmp_path, monkeypatch):
    """sudo sets root's real HOME whatever the server says, and the fallbacks are the machine's own folders."""
    bases = detached._BASES.replace('"/var/tmp/', f'"{tmp_path}/').replace('"/tmp/longline', f'"{tmp_path}/longline')
    real_home = f'[ "$HOME" != {pwd.getpwuid(0).pw_dir} ] || HOME={tmp_path}'
    monkeypatch.setattr(detached, "_BASES", f"\n{real_home}{bases}")


@pytest.fixture(params=["sshd", "busybox", "no setsid"])
def place(request, tmp_path):
    """A server and its entry. The last is Dropbear, with dash."""
    server = request.getfixturevalue({"busybox": "sshd", "no setsid": "dropbear"}.get(request.param, request.param))
    if request.param in ("sshd", "embedded"):
        return server, server.entry()
    for applet in subprocess.run([need("busybox"), "--list"], capture_output=True, text=True).stdout.split():
        if applet != "setsid" or request.param == "busybox":
            (tmp_path / applet).symlink_to(need("busybox"))
    shell = "sh" if request.param == "busybox" else need("dash")  # BusyBox's shell may find applets without a PATH
    if shell != "sh":
        (tmp_path / "sh").unlink()
        (tmp_path / "sh").symlink_to(shell)
    return server, server.entry(command_template=f"env PATH={tmp_path} sh -c <quotedCommand>")


@pytest.mark.parametrize("place", ["sshd", "busybox", "no setsid", "embedded"], indirect=True)
async def test_it_is_followed_like_any_run(place):
    server, entry = place
    (server.home / "it's here").mkdir()
    command = f"pwd; cat; printf '\\033[1mName: '; {waits_for('go')}; echo; echo late >&2; exit 3"
    async with connect({"web": entry}) as agent:
        run = await start(agent, command, cwd="~/it's here", stdin="a\0'b\n")
        first = await output(agent, run, until="Name:")
        assert (first.status, first.stdout) == ("running", f"{server.home}/it's here\na\\x00'b\nName: ")
        assert stat.S_IMODE(folder(server, run).stat().st_mode) == 0o700
        assert audited(run) == [(None, None)]
        (server.home / "it's here" / "go").touch()
        last = await output(agent, run, wait=20)
        assert (last.exit, last.stdout, last.notes) == (3, "Name: \nlate", [])
        assert "no new output" in (await output(agent, run)).text
        assert (await output(agent, run, grep="^la")).stdout.endswith(": late")
        assert audited(run) == [("exit", 3)]
        assert f"exit 3 {run} on web" in await agent.call("ssh_hosts")
        await agent.call("ssh_close", id=run)
        assert not folder(server, run).exists()


async def test_closing_stops_the_whole_tree_and_nothing_else(place):
    server, entry = place
    async with connect({"web": entry}) as agent:
        (run, pids), (_, others) = await family(agent), await family(agent)
        assert "It was stopped" in await agent.call("ssh_close", id=run)
        assert [alive(pid) for pid in pids + others] == [False] * 3 + [True] * 3
        assert not (server.home / "late").exists()
        assert audited(run) == [("CANCELLED", None)]


async def test_it_outlives_a_cut_a_disconnect_and_a_killed_longline(sshd, make_relay):
    relay = make_relay(sshd)
    command = f"echo x >> count; echo one; {waits_for('a')}; echo two; {waits_for('b')}; echo three"
    with suppress(Exception):
        async with connect({"web": relay.entry()}, stdio=True) as agent:
            run = await start(agent, command)
            seen = [(await output(agent, run, until="one")).stdout]
            await agent.call("ssh_close", id="web")
            waiting = asyncio.create_task(output(agent, run, until="two"))
            await until(lambda: sshd.logins() == 2)
            relay.cut()
            (sshd.home / "a").touch()
            seen.append((await waiting).stdout)
            os.kill(agent.pid, signal.SIGKILL)
    assert seen == ["one", "two"]
    async with connect({"web": relay.entry()}) as agent:
        assert f"running when last seen {run}" in await agent.call("ssh_hosts")
        (sshd.home / "b").touch()
        last = await output(agent, run, wait=20)
        assert (last.exit, last.stdout) == (0, "three")
        assert (await output(agent, run, offset=0)).stdout == "one\ntwo\nthree"
    assert (sshd.home / "count").read_text() == "x\n"


async def test_only_an_explicit_timeout_binds_it_and_the_host_enforces_that(sshd):
    async with connect({"web": sshd.entry(timeout=4)}) as agent:
        free = await start(agent, "sleep 4.5; echo finished")
        bound, pids = await family(agent, GENTLE_FAMILY, timeout=4.2)
    await until(lambda: not any(map(alive, pids)))
    async with connect({"web": sshd.entry()}) as agent:
        assert (await output(agent, free, wait=10)).stdout == "finished"
        assert (await agent.call("ssh_output", run=bound, wait=10)).startswith("failed COMMAND_TIMEOUT")


@pytest.mark.parametrize("rebooted", [False, True])
async def test_a_dead_run_has_no_exit_code_and_its_pid_is_not_trusted(sshd, cleanup, rebooted):
    async with connect({"web": sshd.entry()}) as agent:
        run = await start(agent, "echo begun; exec sleep 300")
        marks = [folder(sshd, run) / name for name in ("supervisor", "leader")]
        await output(agent, run, until="begun")
        supervisor = psutil.Process(int(marks[0].read_text().split()[0]))
        kill([supervisor, *supervisor.children(recursive=True)])
        stranger = cleanup.enter_context(subprocess.Popen(["sleep", "300"], start_new_session=True))
        cleanup.callback(stranger.kill)
        for mark in marks:
            _, born, boot, _, began = mark.read_text().split()
            mark.write_text(f"{stranger.pid} {born} {'earlier' if rebooted else boot} {stranger.pid} {began}\n")
        text = await agent.call("ssh_output", run=run, wait=10)
        assert text.startswith("failed OUTCOME_UNKNOWN")
        assert ("died without an exit code" in text, "restarted" in text) == (True, rebooted)
        await agent.call("ssh_close", id=run)
        assert stranger.poll() is None


async def test_a_flood_is_bounded_on_the_host_and_on_the_link(sshd):
    async with connect({"web": sshd.entry()}) as agent:
        run = await start(agent, f"echo first; yes {'y' * 999} | head -n 80000; echo last")
        await until((folder(sshd, run) / "drained").exists)
        assert sum(file.stat().st_size for file in folder(sshd, run).iterdir()) < 22 << 20
        reply = await output(agent, run, wait=20)
        assert (reply.exit, reply.stdout[:5], reply.stdout[-4:]) == (0, "first", "last")
        assert "MB of output were not kept" in await agent.call("ssh_output", run=run, grep="not kept")
        await output(agent, run, offset=-5)
    async with connect({"web": sshd.entry()}) as agent:
        assert "no new output" in await agent.call("ssh_output", run=run)


async def test_nothing_follows_it_while_nobody_waits(sshd):
    async with connect({"web": sshd.entry()}) as agent:
        run = await start(agent, "sleep 300")
        assert (await output(agent, run, wait=0.3)).status == "running"
        following = [f"{folder(sshd, run)}/control", "follow"]
        await until(
            lambda: all((one.info["cmdline"] or [])[1:3] != following for one in psutil.process_iter(["cmdline"]))
        )


async def test_a_child_that_is_left_behind_is_heard_and_can_be_stopped(sshd):
    async with connect({"web": sshd.entry()}) as agent:
        run = await start(agent, "sleep 300 & echo $!")
        reply = await output(agent, run, wait=10)
        assert (reply.exit, "lives on" in reply.notes[0]) == (0, True)
        assert "was stopped" in await agent.call("ssh_close", id=run)
        assert not alive(int(reply.stdout))


async def test_hosts_that_share_a_home_keep_their_runs_apart(sshd):
    async with connect({"a": sshd.entry(), "b": sshd.entry()}) as agent:
        run = await start(agent, "echo $$; sleep 300", host="*")
        pids = {int((await output(agent, run, host=host, until=r"\d\n")).stdout) for host in "ab"}
        assert "2 failed CANCELLED" in await agent.call("ssh_close", id=run)
        assert [alive(pid) for pid in pids] == [False, False]


async def test_several_hosts(make_sshd):
    servers = {name: make_sshd() for name in "ab"}
    entries = {name: server.entry() for name, server in servers.items()}
    async with connect(entries | {"c": servers["a"].entry(cwd="/nowhere")}) as agent:
        reply = await agent.run(f"{waits_for('go')}; echo same", host="*", background=True)
        assert "2 running, 1 failed" in reply.text
        (servers["a"].home / "go").touch()
        assert (await output(agent, reply.id, host="a", wait=10)).stdout == "same"
        assert "1 exit 0, 1 running, 1 failed" in await agent.call("ssh_output", run=reply.id)
        assert "b: failed CANCELLED" in await agent.call("ssh_close", id=reply.id)


@pytest.mark.parametrize("shell", ["bash", "fish", "zsh"])
async def test_with_sudo(sshd, make_account, scratch_root, shell):
    account = make_account(shell=shell, password=PASSWORD, sudo="password")
    async with connect({"web": account.entry(sshd, sudo_password=PASSWORD)}) as agent:
        run = await start(agent, f"id -u; cat; echo {PASSWORD}", sudo=True, stdin="input\n")
        reply = await output(agent, run, wait=10)
        await agent.call("ssh_close", id=run)
        assert (reply.exit, reply.stdout.split()[:2], PASSWORD in reply.text) == (0, ["0", "input"], False)
        run, pids = await family(agent, GENTLE_FAMILY, sudo=True)
        assert "It was stopped" in await agent.call("ssh_close", id=run)
        assert not any(map(alive, pids))


async def test_a_linked_folder_is_not_used_and_old_runs_are_swept(sshd, tmp_path, scratch_root):
    async with connect({"web": sshd.entry()}) as agent:
        old, live = await start(agent, "true"), await start(agent, "sleep 300")
        await output(agent, old, wait=10)
        await until(lambda: not (folder(sshd, old) / "command").exists())
        for run in (old, live):
            os.utime(folder(sshd, run), (0, 0))
        await start(agent, "true")
        await until(lambda: not folder(sshd, old).exists())
        assert folder(sshd, live).exists()
        await agent.call("ssh_close", id=live)
        (sshd.home / ".longline-runs").rename(tmp_path / "elsewhere")
        (sshd.home / ".longline-runs").symlink_to(tmp_path / "elsewhere")
        run = await start(agent, "echo fine")
        assert (await output(agent, run, wait=10)).stdout == "fine"
        assert [found.parent.name for found in tmp_path.glob(f"*/{run}-*")] == [f"longline-runs-{os.getuid()}"]


async def test_what_is_refused(sshd, make_relay):
    relay = make_relay(sshd)
    async with connect({"web": relay.entry()}) as agent:
        for other in ({"session": "ses-1"}, {"pty": True}, {"batch": 1}, {"rollback": "true"}):
            error = await agent.error("ssh_exec", command="touch ran", background=True, **other)
            assert f"combined with {next(iter(other))}" in error["message"]
        assert "nowhere" in (await agent.error("ssh_exec", command="true", cwd="/nowhere", background=True))["output"]
        assert "run-" not in await agent.call("ssh_hosts")
        run = await start(agent, "sleep 300")
        service = Service(load_config(Sources(config_file=agent.config_file)))
        for attempt in (service.stop_run, service.detached.find):
            with pytest.raises(IdNotFound):
                await attempt(Caller("ssh_close", owner="another"), run)
        await service.close()
        relay.refuse()
        relay.cut()
        assert "could not be looked at" in (await agent.error("ssh_output", run=run))["message"]
        assert "was not stopped" in (await agent.error("ssh_close", id=run))["message"]


def test_frames_may_be_cut_anywhere():
    stream = b"data 0 8\none\nhalfstate running 1 none 0\ndata 50 9\ncret\ntwo\nundo 3\nok\nstate exit-0 5 undone-0 0\n"
    chance = random.Random(1)
    for _ in range(100):
        out, states = Output(), []
        frames = _Frames(Transcript(out), states.append)
        cuts = sorted(chance.sample(range(len(stream)), 12))
        for first, last in zip([0, *cuts], [*cuts, None], strict=True):
            frames.feed(stream[first:last], False)
        assert out.read(0, 200)[1].endswith(b"42 B of output were not kept here]\ntwo\n--- rollback ---\nok\n")
        assert [state.how for state in states] == ["running", "exit-0"]
        out.close()


async def test_a_missing_directory_is_named_and_nothing_runs(sshd):
    async with connect({"web": sshd.entry()}) as agent:
        error = await agent.error("ssh_exec", command="touch ~/ran", cwd="/nowhere", background=True)
    assert (error["code"], "'/nowhere' can't be entered" in error["message"]) == ("INVALID_ARGUMENT", True)
    assert not (sshd.home / "ran").exists()
