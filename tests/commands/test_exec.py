"""What a command does and how its reply reads, on a cold connection and on a warm one."""

import asyncio
import subprocess
import sys

import pytest

from tests.rig import Recorder, connect, limit_held_until, need, until


async def warm(agent):
    """Wait until a command is served by a shell that was started before it was asked for."""

    async def served_warm():
        return "read -r" in (await agent.run("ps -o args= -p $$")).stdout

    await until(served_warm)


CASES = [
    ("printf ready; printf 'old flag' >&2", "exit 0", "ready", "old flag"),
    ("sh -c 'exit 9'", "exit 9", "", ""),
    ("kill -9 $$", "signal KILL", "", ""),
    ("cat >/dev/null; echo answer", "exit 0", "answer", ""),
    ("printf '%s' 'it'\\''s \"$HOME\" \\n !!' # comment", "exit 0", 'it\'s "$HOME" \\n !!', ""),
    ("cat <<'EOF'\none\n  two\\\nEOF\necho three\n", "exit 0", "one\n  two\\\nthree", ""),
    ('echo $# "${_ll-unset}"', "exit 0", "0 unset", ""),
    ("printf 'caf\\303'; sleep 0.05; printf '\\251 \\377 \\000'", "exit 0", "café \\xff \\x00", ""),
    ("printf '\\033[1;31mred\\033[0m\\n10%%\\r50%%\\r100%%\\r\\n'", "exit 0", "red\n100%", ""),
    ("exec echo replaced", "exit 0", "replaced", ""),
]


@pytest.mark.parametrize("transport", ["exec", "plain"])
async def test_results(host, transport):
    async with connect({"web": host.entry(transport=transport)}) as agent:
        for command, *expected in CASES:
            for _ in range(2):
                reply = await agent.run(command)
                assert [reply.status, reply.stdout, reply.stderr] == expected, command
                if transport == "exec":
                    await warm(agent)


async def test_results_on_dropbear(dropbear):
    async with connect({"web": dropbear.entry()}) as agent:
        assert (await agent.run("echo out; echo err >&2; exit 3")).text.endswith("out\n--- stderr ---\nerr")
        assert (await agent.run(f"echo {'x' * 20_000} | wc -c")).stdout == "20001"
        assert (await agent.error("ssh_exec", command=f": {'x' * 20_000}", pty=True))["code"] == "INVALID_ARGUMENT"
    assert dropbear.logins() == 1


async def test_a_syntax_error_is_the_commands_own(host):
    async with connect({"web": host.entry()}) as agent:
        reply = await agent.run("echo 'unclosed")
    assert reply.exit != 0
    assert reply.stderr
    assert "longline" not in reply.text


async def test_errors_name_the_scripts_own_line(host):
    async with connect({"web": host.entry()}) as agent:
        for _ in range(2):
            assert "line 2: nope" in (await agent.run("true\nnope\ntrue\ntrue\ntrue", cwd="/usr")).stderr
            await warm(agent)


async def test_a_script_longer_than_an_argument_may_be(host):
    async with connect({"web": host.entry()}) as agent:
        reply = await agent.run(f"wc -c <<'EOF'\n{'y' * 200_000}\nEOF\ncat", stdin="then stdin")
    assert reply.stdout.split() == ["200001", "then", "stdin"]


async def test_stdin_arrives_whole_and_alone(host):
    async with connect({"web": host.entry()}) as agent:
        for _ in range(2):
            assert (await agent.run("wc -c", stdin="a\0é\n" * 600_000)).stdout.strip() == "3000000"
            await warm(agent)
            assert (await agent.run("true", stdin="touch leaked\n" * 300_000)).exit == 0
    assert not (host.home / "leaked").exists()


async def test_pty(host):
    async with connect({"web": host.entry()}) as agent:
        probe = "test -t 0 && echo terminal || echo pipe"
        assert (await agent.run(probe)).stdout == "pipe"
        assert (await agent.run(probe, pty=True)).stdout == "terminal"
        assert (await agent.run("cat; echo done", pty=True)).stdout == "done"
        assert (await agent.run('read x; echo "<$x>"', pty=True, stdin="yes\n")).stdout.endswith("<yes>")
        assert (await agent.error("ssh_exec", command="wc", pty=True, stdin="x" * 5000))["code"] == "INVALID_ARGUMENT"


async def test_cwd(host):
    odd = host.home / "app" / '-it\'s $(touch pwned) "odd"'
    odd.mkdir(parents=True)
    async with connect({"web": host.entry(cwd=str(odd.parent))}) as agent:
        assert (await agent.run("pwd")).stdout == str(odd.parent)
        assert (await agent.run("pwd", cwd=odd.name)).stdout == str(odd)
        assert (await agent.run("pwd", cwd="~")).stdout == str(host.home)
        missing = await agent.run("true; touch ~/ran", cwd="missing")
    assert missing.exit != 0
    assert "missing" in missing.stderr
    assert not list(host.home.rglob("ran")) + list(host.home.rglob("pwned"))


async def test_nothing_carries_over_between_commands(host):
    async with connect({"web": host.entry()}) as agent:
        await agent.run("cd /; X=1; export Y=2; umask 777; set -e")
        assert (await agent.run('false; echo "$X$Y"; pwd')).stdout == f"\n{host.home}"


async def test_the_login_shell_and_its_start_up_files_apply(sshd):
    with (sshd.home / ".bashrc").open("a") as file:
        file.write("echo greeting; printf partial >&2\n")
    async with connect({"web": sshd.entry()}) as agent:
        await warm(agent)
        assert (await agent.run("echo 'export V=1' >> ~/.bashrc")).text.count("\n") == 0
        assert (await agent.run("echo $V")).text.endswith(")\n1")
        await warm(agent)
        await agent.call("ssh_write_file", path="~/.bashrc", content="export V=2\n", append=True)
        assert (await agent.run("source /dev/null && [[ $V == 2 ]]")).exit == 0


@pytest.mark.parametrize("shell", ["bash", "zsh", "dash", "ash", "ksh", "fish", "tcsh"])
async def test_commands_are_posix_in_any_login_shell(sshd, make_account, shell):
    account = make_account(shell=shell)
    command = "V='a!b \\ \"c\"'\nfor i in 1 2; do printf '%s\\n' \"$i$V\"; done; pwd; cat; exit 4"
    async with connect({"web": account.entry(sshd)}) as agent:
        for _ in range(2):
            reply = await agent.run(command, cwd="/usr", stdin="in")
            assert (reply.exit, reply.stdout) == (4, '1a!b \\ "c"\n2a!b \\ "c"\n/usr\nin')
            await warm(agent)
        assert (await agent.run("test -t 1 && echo 'yes!'", pty=True)).stdout == "yes!"
        with limit_held_until("begun"):
            stopped = await agent.error("ssh_exec", command="sleep 60 & echo begun; sleep 60", timeout=0.1)
    assert "It was stopped" in stopped["message"]


async def test_an_account_without_a_shell_says_so(sshd, make_account):
    account = make_account(shell=need("nologin"))
    async with connect({"web": account.entry(sshd)}) as agent:
        reply = await agent.run("echo hi")
    assert reply.exit == 1
    assert "not available" in reply.stdout


async def test_a_forced_command_gets_the_command_as_it_is(make_sshd):
    sshd = make_sshd(ForceCommand='echo "got: $SSH_ORIGINAL_COMMAND"')
    async with connect({"web": sshd.entry()}) as agent:
        assert (await agent.run("deploy 'v 1'")).stdout == "got: deploy 'v 1'"


class Switch(Recorder):
    async def handle(self, session):
        session.stdout.write(b"% Invalid input detected\r\n")
        await super().handle(session)


async def test_the_guard_does_not_vouch_for_a_host_that_answers_as_no_shell(make_embedded):
    recorder = make_embedded(Switch)
    async with connect({"switch": recorder.entry(mode="readonly"), "open": recorder.entry()}) as agent:
        for tool, host, command in [("ssh_exec", "switch", "renumber stack"), ("ssh_inspect", "open", "test cable")]:
            assert (await agent.error(tool, host=host, command=command))["code"] == "COMMAND_REFUSED"
            assert command not in recorder.text()


async def test_a_restricted_shell_can_be_inspected(make_sshd):
    sshd = make_sshd(ForceCommand=f'SHELL=/bin/rbash {need("bash")} -rc "$SSH_ORIGINAL_COMMAND"')
    async with connect({"web": sshd.entry(mode="strict")}) as agent:
        assert (await agent.call("ssh_inspect", command="echo hi")).endswith("\nhi")


async def test_plain_transport_sends_nothing_but_the_command(recorder):
    async with connect({"web": recorder.entry(transport="plain")}) as agent:
        await agent.run("uptime -p")
    assert recorder.commands == ["uptime -p"]


async def test_a_background_child_does_not_hold_the_reply(sshd):
    async with connect({"web": sshd.entry()}) as agent:
        reply = await agent.run("(until [ -e go ]; do sleep 0.05; done; echo late; touch lived) & echo early")
        assert (reply.exit, reply.stdout) == (0, "early")
        (sshd.home / "go").touch()
        await until((sshd.home / "lived").exists)

        async def printed():
            return "late" in await agent.call("ssh_output", run=reply.id)

        await until(printed)


@pytest.mark.parametrize("max_sessions", [1, 3, 10])
async def test_forty_calls_at_once_each_run_once(make_sshd, max_sessions):
    sshd = make_sshd(MaxSessions=max_sessions)
    async with connect({"web": sshd.entry()}) as agent:
        replies = await asyncio.gather(*(agent.run(f"echo {n} >> log; sleep 0.1; echo {n}") for n in range(40)))
    assert [reply.stdout for reply in replies] == [str(n) for n in range(40)]
    assert sorted(map(int, (sshd.home / "log").read_text().split())) == list(range(40))


async def test_a_host_that_refuses_every_session(make_sshd):
    async with connect({"web": make_sshd(MaxSessions=0).entry()}) as agent:
        assert "refuses every session" in (await agent.error("ssh_exec", command="true"))["message"]


async def test_one_login_serves_many_calls_until_it_is_closed(sshd):
    async with connect({"web": sshd.entry()}) as agent:
        for n in range(30):
            await agent.run("true" if n % 3 else "touch f")
        assert (sshd.logins(), "connected" in await agent.call("ssh_hosts")) == (1, True)
        await agent.call("ssh_close", id="web")
        assert "connected" not in await agent.call("ssh_hosts")
        assert (await agent.run("echo back")).stdout == "back"
    assert sshd.logins() == 2


def test_help_loads_no_heavy_library():
    code = (
        "import sys, longline.cli.main, longline.cli.serve; print({'mcp', 'asyncssh', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
