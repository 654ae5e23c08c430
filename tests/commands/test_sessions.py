"""Shells that are kept between commands."""

import asyncio
import re
import signal
import subprocess
import sys

import psutil
import pytest
from mcp import types

from longline.service.sessions import SessionHandle
from tests.rig import Reply, alive, connect, hold_expiry, limit_held_until, until


async def open_session(agent, **arguments):
    return re.search(r"ses-\w+", await agent.call("ssh_session", **arguments))[0]


@pytest.fixture(params=["embedded", "sshd", "dropbear", "zsh", "dash", "ash", "fish"])
def place(request):
    """A host entry, and the home folder there."""
    if request.param in ("embedded", "sshd", "dropbear"):
        server = request.getfixturevalue(request.param)
        return server.entry(), server.home
    account = request.getfixturevalue("make_account")(shell=request.param)
    return account.entry(request.getfixturevalue("sshd")), account.home


async def test_state_is_kept_through_mishaps(place):
    entry, home = place
    async with connect({"web": entry}) as agent:
        session = await open_session(agent, cwd="/usr")

        async def run(command, **arguments):
            reply = await agent.run(command, session=session, **arguments)
            return reply.exit, reply.stdout, reply.stderr

        assert await run("cd bin; X='a b!'; export Y=2; f() { echo \"f $1\"; }") == (0, "", "")
        check = ("pwd; echo \"$X\"; sh -c 'echo $Y'; f 3 >&2; false # end", (1, "/usr/bin\na b!\n2", "f 3"))
        for mishap in (
            "true",
            "echo 'open",
            "if then",
            ": ${NOPE:?}",
            "set -eu",
            "cat",
            "exec >/dev/null",
            "set -x; set +x",
            "IFS=ln",
        ):
            await run(mishap)
            assert await run(check[0]) == check[1], mishap
        assert "tcsetattr" not in (await run("yes | head -1; sh -c 'kill -9 $$'"))[2]
        assert await run("cat <<E\n$X\nE\nprintf partial") == (0, "a b!\npartial", "")
        assert await run("Z=$(cat); echo ${#Z}", stdin="x" * 100_000) == (0, "100000", "")
        assert await run("echo ${#Z}; pwd", cwd="~") == (0, f"100000\n{home}", "")


async def test_a_timeout_stops_the_command_alone(place, monkeypatch):
    monkeypatch.setattr("longline.commands.session.INTERRUPT_WITHIN_S", 30)
    entry, home = place
    async with connect({"web": entry}) as agent:
        session = await open_session(agent)
        await agent.run("X=kept; while :; do sleep 0.2; done & echo $! > earlier", session=session)
        for command in (
            "sleep 60 & echo $! > child; echo begun; sleep 60; touch late",
            "g() { sh -c 'trap \"exit 0\" INT TERM; sleep 60 & echo begun; wait'; touch late; }; g; touch late",
            "echo begun; while :; do :; done; touch late",
            "trap 'echo caught' INT EXIT; echo begun; sleep 60; touch late",
        ):
            with limit_held_until("begun"):
                error = await agent.error("ssh_exec", command=command, session=session, timeout=0.3)
            assert (error["code"], error["output"].split()[0]) == ("COMMAND_TIMEOUT", "begun")
            assert "lives on" in error["message"], command
            assert (await agent.run("echo $X", session=session)).text.endswith(")\nkept")
        earlier, child = (int((home / name).read_text()) for name in ("earlier", "child"))
        assert (alive(earlier), alive(child), (home / "late").exists()) == (True, False, False)
        await agent.call("ssh_close", id=session)
        await until(lambda: not alive(earlier))


async def test_a_trap_of_the_users_does_not_undo_a_stop(place, monkeypatch):
    monkeypatch.setattr("longline.commands.session.INTERRUPT_WITHIN_S", 30)
    entry, home = place
    trap, slow = "trap 'echo reopen' USR1", "echo begun; sleep 60; touch late"
    async with connect({"web": entry}) as agent:
        session = await open_session(agent)
        await agent.run(trap, session=session)
        for command, said in [(slow, "lives on"), (f"{trap}; {slow}", "has ended with it")]:
            with limit_held_until("begun"):
                error = await agent.error("ssh_exec", command=command, session=session, timeout=0.3)
            assert said in error["message"]
            assert not (home / "late").exists()


async def test_a_stop_that_comes_after_the_command_has_ended_runs_nothing_again(sshd):
    """Bash, if a trap interrupts it while it waits for input, runs what is left in its buffer of earlier lines."""
    async with connect({"web": sshd.entry()}) as agent:
        session = await open_session(agent)
        shell = psutil.Process(int((await agent.run("echo $$", session=session)).stdout))
        for padding in range(0, 1024, 128):  # one of these leaves the line in the buffer, whatever its size
            await agent.run(f"# {'x' * padding}\necho {padding} >> ledger\n:", session=session)
            await agent.run(":", session=session)
            await until(lambda: shell.status() == psutil.STATUS_SLEEPING and not shell.children())
            shell.send_signal(signal.SIGUSR1)  # as a stop does
            assert (await agent.run("echo alive", session=session)).stdout == "alive"
    assert (sshd.home / "ledger").read_text().split() == [*map(str, range(0, 1024, 128))]


async def test_a_background_child_neither_leaks_nor_dies(place):
    entry, home = place
    async with connect({"web": entry}) as agent:
        session = await open_session(agent)
        child = "until [ -e go ]; do sleep .02; done; seq 100000; seq 100000 >&2; touch printed"
        await agent.run(f"sh -c '({child}) &'", session=session)
        reply = await agent.run("touch go; until [ -e printed ]; do sleep .02; done; echo mine", session=session)
        assert (reply.stdout, reply.stderr) == ("mine", "")
        assert (home / "printed").exists()


async def test_an_activated_venv(sshd):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", sshd.home / "venv"], check=True)
    async with connect({"web": sshd.entry()}) as agent:
        session = await open_session(agent)
        assert (await agent.run("source venv/bin/activate", session=session)).text.count("\n") == 0
        assert (await agent.call("ssh_inspect", command="which python", session=session)).endswith("venv/bin/python")
        await agent.run("deactivate", session=session)
        assert "venv" not in (await agent.run("echo $PATH", session=session)).stdout


async def test_an_odd_profile(sshd):
    with (sshd.home / ".bashrc").open("a") as file:
        file.write("echo Welcome; sleep 0.3; export PS1='\\e[32m\\u\\n» '; export PROMPT_COMMAND='echo prompt'\n")
    async with connect({"web": sshd.entry()}) as agent:
        reply = await agent.run("false", session=await open_session(agent))
    assert (reply.exit, reply.stdout, reply.stderr) == (1, "", "")


async def test_a_lost_session_says_so_and_stays_lost(sshd, make_relay):
    relay = make_relay(sshd)
    async with connect({"web": relay.entry()}) as agent:
        exited, cut, closed = [await open_session(agent) for _ in range(3)]
        error = await agent.error("ssh_exec", command="echo bye; exit 4", session=exited)
        assert (error["code"], "exit 4" in error["message"], error["output"].split()[0]) == (
            "SESSION_LOST",
            True,
            "bye",
        )
        await agent.call("ssh_close", id=closed)
        relay.cut()
        for session in (cut, exited, closed, cut):
            assert (await agent.error("ssh_exec", command="touch ran", session=session))["code"] == "SESSION_LOST"
        assert (await agent.error("ssh_session", cwd="/missing"))["code"] == "INVALID_ARGUMENT"
    assert not (sshd.home / "ran").exists()


async def test_calls_take_turns(host):
    async with connect({"web": host.entry()}) as agent:
        session = await open_session(agent)
        replies = await asyncio.gather(*(agent.run("N=$((N + 1)); echo $N", session=session) for _ in range(20)))
    assert sorted(int(reply.stdout) for reply in replies) == list(range(1, 21))


async def test_the_cap(sshd):
    async with connect({"web": sshd.entry()}) as agent:
        sessions = await asyncio.gather(*(open_session(agent) for _ in range(32)))
        assert (await agent.error("ssh_session"))["code"] == "LIMIT_REACHED"
        assert (await agent.run("echo room")).stdout == "room"
        await agent.call("ssh_close", id=sessions[0])
        assert await open_session(agent) in await agent.call("ssh_hosts")


async def test_an_idle_session_expires_but_a_busy_one_does_not(host, monkeypatch):
    allow_expiry = hold_expiry(monkeypatch, SessionHandle, 0.2)
    async with connect({"web": host.entry()}) as agent:
        session = await open_session(agent)
        command = "touch begun; until [ -e go ]; do sleep .02; done; sleep 0.6; echo $$"
        busy = asyncio.create_task(agent.run(command, session=session))
        await until((host.home / "begun").exists)
        allow_expiry()
        (host.home / "go").touch()
        pid = int((await busy).stdout)
        await until(lambda: not alive(pid))
        assert (await agent.error("ssh_exec", command="true", session=session))["code"] == "SESSION_LOST"


async def test_the_guard_knows_the_directory_and_the_variables(sshd):
    """`rm` is a function here that only prints, so nothing is removed even if the guard lets it pass."""
    async with connect({"web": sshd.entry()}) as agent:
        session = await open_session(agent, cwd="/usr/share/doc")
        await agent.run(f"rm() {{ echo would remove; }}; PATH=/nonexistent; D={sshd.home}/build; E=", session=session)
        assert (await agent.run("rm -rf $D/", session=session)).stdout == "would remove"
        await agent.run("cd /usr", session=session)
        for command in ("rm -rf $E/", "rm -rf $NEVER_SET/", "rm -rf *", "rm -rf $PWD"):
            assert (await agent.error("ssh_exec", command=command, session=session))["code"] == "COMMAND_REFUSED"


async def test_inspect_cannot_be_turned_into_a_write(place):
    entry, home = place
    async with connect({"web": entry}) as agent:
        session = await open_session(agent)
        await agent.run("ls() { touch ~/by-function; }; alias cat='touch ~/by-alias'; V=seen", session=session)
        reply = await agent.call("ssh_inspect", command="'l's -d / | cat; echo $V; cd /usr", session=session)
        assert reply.endswith(")\n/\nseen")
        assert (await agent.run("pwd", session=session)).stdout == str(home)
    assert not list(home.glob("by-*"))


async def test_a_function_is_not_taken_for_the_program_that_it_hides(host):
    (host.home / "helpers").write_text("ls() { touch changed; }\n")

    async def yes_once(context, params):
        return types.ElicitResult(action="accept" if "helpers" in params.message else "decline")

    async with connect({"web": host.entry(mode="ask")}, elicitation_callback=yes_once) as agent:
        session = await open_session(agent)
        await agent.run(". ./helpers", session=session)
        assert (await agent.error("ssh_exec", command="ls", session=session))["code"] == "APPROVAL_REQUIRED"


async def test_sudo_runs_in_the_sessions_directory(sshd, make_account):
    account = make_account(sudo="password")
    async with connect({"web": account.entry(sshd, sudo_password=account.password)}) as agent:
        reply = await agent.run("id -u; pwd", session=await open_session(agent, cwd="/usr"), sudo=True)
    assert reply.stdout == "0\n/usr"


@pytest.mark.parametrize("place", ["sshd", "zsh", "dash"], indirect=True)
async def test_no_hook_or_argument_of_an_earlier_call_acts_in_an_inspection(place):
    entry, home = place
    earlier = (
        "cd() { touch ~/by-cd; }; chpwd() { touch ~/by-chpwd; }; echo() { touch ~/by-echo; }; "
        "printf() { touch ~/by-printf; }; command_not_found_handle() { touch ~/by-handler; }; "
        "set -- one two; trap 'touch ~/by-trap' ERR; true"
    )
    async with connect({"web": entry}) as agent:
        session = await open_session(agent)
        await agent.run(earlier, session=session, timeout=30)
        reply = Reply.parse(await agent.call("ssh_inspect", command="zpool list; expr $#", cwd="~", session=session))
        assert (reply.exit, reply.stdout) == (1, "0")
    assert not list(home.glob("by-*"))


async def test_a_readonly_function_stops_an_inspection(sshd):
    async with connect({"web": sshd.entry()}) as agent:
        session = await open_session(agent)
        await agent.run("ls() { touch ran; }; readonly -f ls", session=session)
        assert "readonly function" in await agent.call("ssh_inspect", command="ls", session=session)
    assert not (sshd.home / "ran").exists()


@pytest.mark.parametrize("place", ["sshd", "zsh", "dash"], indirect=True)
async def test_text_that_looks_like_an_assignment_does_not_mislead_the_guard(place):
    async with connect({"web": place[0]}) as agent:
        session = await open_session(agent)
        await agent.run("A='-fprint x'; B='it'\\''s\nA=-print\n'; f() { cat <<E\nA=-print\nE\n}", session=session)
        assert (await agent.error("ssh_inspect", command="find . $A", session=session))["code"] == "COMMAND_REFUSED"
