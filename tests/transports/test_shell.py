"""`transport: shell`, against real OpenSSH with each shell, and against a bastion with a menu."""

import asyncio
import hashlib
import os
import random
import shlex
import signal

import pytest

from longline.core.errors import ConfigError
from longline.demo.host import EmbeddedHost
from longline.shell import dispatcher
from tests.config.dialing import Desk
from tests.rig import Reply, alive, connect, limit_held_until, need, until

PROFILE = r"""echo 'Welcome! Last login: never'; sleep {pause}
PS1="$(printf '\033[32mme@box\033[0m\n» ')"
"""


def shell_entry(server, **extra):
    return {"box": server.entry(transport="shell", **extra)}


@pytest.fixture(params=["bash", "zsh", "dash", "ash", "fish", "tcsh"])
def interactive(request, make_sshd, tmp_path):
    """sshd, whose every session is this interactive shell."""
    shell = tmp_path / request.param
    shell.symlink_to(need("busybox" if request.param == "ash" else request.param))
    path = os.environ["PATH"]
    if request.param == "ash":  # BusyBox's own sh, stty, setsid, awk and the rest
        for applet in os.popen("busybox --list").read().split():
            if applet != "ash":
                (tmp_path / applet).symlink_to(need("busybox"))
        path = tmp_path
    server = make_sshd(ForceCommand=f"cd; export PATH={path} SHELL={shell} ENV=~/.rc; exec {shell} -i")
    for name in (".rc", ".zshrc", ".bashrc"):
        with (server.home / name).open("a") as file:
            file.write("case $- in *i*) " + PROFILE.format(pause=0) + ";; esac\n")
    return server


async def test_commands_arrive_whole_and_apart(interactive):
    long = "x" * 20_000
    data = bytes(range(128)).decode() * 100 + "é"
    async with connect(shell_entry(interactive)) as agent:
        for command, code, output in [
            ("echo first", 0, "first"),
            ("false", 1, ""),
            ("printf 'no newline'; exit 7", 7, "no newline"),
            ("echo out; echo err >&2", 0, "out\nerr"),
            ("printf '%s\\n' 'a!b !! ^x\ty' \"it's\" '上海 \\n ~.'", 0, "a!b !! ^x\ty\nit's\n上海 \\n ~."),
            ("cat <<'E'\n\ttab\n~.\nE\n# a comment", 0, "\ttab\n~."),
            (f"printf %s {long} | wc -c", 0, "20000"),
            ("cat; read x; echo read=$?", 0, "read=1"),
            ("[ -t 0 ] || [ -t 1 ] || [ -t 2 ] || echo no terminal", 0, "no terminal"),
            ("sh -c 'kill -INT $$; echo ignored'; true", 0, ""),
            ("cd /; export KEPT=1; ls() { echo forged; }; exec >/dev/null", 0, ""),
            ("pwd; echo $KEPT; ls -d /", 0, f"{interactive.home}\n\n/"),
        ]:
            reply = await agent.run(command)
            assert (reply.exit, reply.stdout) == (code, output), command[:80]
        assert (await agent.run("echo 'unclosed")).exit != 0
        assert (await agent.run("pwd", cwd="/usr")).stdout == "/usr"
        assert "ran" not in (await agent.run("echo ran", cwd="/absent")).stdout
        assert (await agent.run("md5sum", stdin=data)).stdout.split()[0] == hashlib.md5(data.encode()).hexdigest()

        child = (await agent.run("sleep 60 >/dev/null 2>&1 & echo $!")).stdout
        with limit_held_until("\n"):
            error = await agent.error("ssh_exec", command="trap '' HUP; sleep 60 & echo $! $$; wait", timeout=0.1)
        assert error["code"] == "COMMAND_TIMEOUT"
        assert "It was stopped" in error["message"]
        assert not any(alive(int(pid)) for pid in error["output"].split())
        assert alive(int(child))
        os.kill(int(child), signal.SIGKILL)
        assert (await agent.run("echo after")).stdout == "after"
    assert interactive.logins() == 1


async def open_session(agent, **arguments):
    return (await agent.call("ssh_session", **arguments)).split()[0]


async def test_a_session_carries_its_directory_and_exports(interactive):
    odd = interactive.home / "it's 100%0A é "
    odd.mkdir()
    async with connect(shell_entry(interactive)) as agent:
        session = await open_session(agent, cwd="/usr")
        for command, code, output in [
            ("pwd; cd bin; export A=1 B=2 EMPTY=; unset LOGNAME; printf end; false", 1, "/usr\nend"),
            ('pwd; echo "$A $B ${EMPTY-unset}${LOGNAME-unset}"; unset B', 0, "/usr/bin\n1 2 unset"),
            (f'echo "${{B-unset}}"; cd {shlex.quote(str(odd))}', 0, "unset"),
            (r"""export V="$(printf ' a\n\r\377%%25\047$(b)\\ ')"; set -aeu; exec >/dev/null""", 0, ""),
            ('echo "$PWD."; printf %s "$V" | od -An -tx1', 0, f"{odd}.\n 20 61 0a 0d ff 25 32 35 27 24 28 62 29 5c 20"),
            ("cd /; export A=lost; exit 4", 4, ""),
            ('ls() { echo forged; }; KEEP=$PATH; export KEEP PATH=/absent; echo "$A"', 0, "1"),
            ('echo "$PATH"; PATH=$KEEP; cd /; ls -d /', 0, "/absent\n/"),
        ]:
            reply = await agent.run(command, session=session)
            assert (reply.exit, reply.stdout) == (code, output), command
            assert ("ended early" in reply.text) == (code == 4)
        assert (await agent.run("cat; pwd", session=session, stdin="in\n", cwd="usr")).stdout == "in\n/usr"
        await agent.call("ssh_inspect", command="cd /etc", session=session)
        with limit_held_until("begun"):
            error = await agent.error("ssh_exec", command="cd /; echo begun; sleep 60", session=session, timeout=0.1)
        assert "It was stopped" in error["message"]
        assert (await agent.run("echo $A $PWD", session=session)).stdout == "1 /usr"
        assert (await agent.run("echo $A $PWD")).stdout == str(interactive.home)


async def test_the_guard_knows_what_a_session_carries(embedded):
    async with connect(shell_entry(embedded)) as agent:
        session = await open_session(agent)
        (embedded.home / "file").write_text("b\na\n")
        await agent.run("export HOW=-r", session=session)
        assert (await agent.call("ssh_inspect", command="sort $HOW file", session=session)).endswith("b\na")
        await agent.run("export HOW=-ofile", session=session)
        error = await agent.error("ssh_inspect", command="sort $HOW file", session=session)
        assert error["code"] == "COMMAND_REFUSED"


async def test_a_session_keeps_its_variables_off_command_lines_and_outlives_a_lost_link(embedded, make_relay):
    relay = make_relay(embedded)
    (embedded.home / "settings").write_text("export WORD=plum-Kettle\n")
    async with connect(shell_entry(relay, command_template="env VIA=1 sh -c <quotedCommand>")) as agent:
        session = await open_session(agent)
        await agent.run(". ./settings; mkdir gone; cd gone", session=session)
        relay.cut()
        await agent.call("ssh_inspect", command="true", retry_for=10)
        reply = await agent.run('ps -ww -o args= -p $$ | grep -c "$WORD"; echo ${#WORD}; rmdir "$PWD"', session=session)
        assert reply.stdout == "0\n11"
        assert "ran" not in (await agent.run("echo ran", session=session)).stdout
        assert (await agent.run("pwd", session=session, cwd="/usr")).stdout == "/usr"
        assert "/absent" in (await agent.error("ssh_session", cwd="/absent"))["message"]
        await agent.call("ssh_close", id="box")
        assert (await agent.error("ssh_exec", command="true", session=session))["code"] == "SESSION_LOST"


async def test_a_slow_start_with_a_greeting_and_an_odd_prompt(sshd):
    with (sshd.home / ".profile").open("a") as file:
        file.write(PROFILE.format(pause=2))
    async with connect(shell_entry(sshd)) as agent:
        reply = await agent.run("echo first; false")
    assert (reply.exit, reply.stdout) == (1, "first")


async def test_commands_queue_and_the_deadline_covers_the_queue(embedded):
    async with connect(shell_entry(embedded)) as agent:
        replies = await asyncio.gather(*(agent.run(f"echo {n}; exit {n}") for n in range(8)))
        assert [(reply.exit, reply.stdout) for reply in replies] == [(n, str(n)) for n in range(8)]
        first = asyncio.create_task(agent.run("touch begun; until [ -e go ]; do sleep 0.02; done; echo ended"))
        await until((embedded.home / "begun").exists)
        error = await agent.error("ssh_exec", command="touch late", timeout=0.2)
        assert error["code"] == "COMMAND_TIMEOUT"
        assert "had not started" in error["message"]
        (embedded.home / "go").touch()
        assert (await first).stdout == "ended"
        assert (await agent.run("ls late")).exit != 0


async def test_a_background_child_does_not_speak_in_the_next_command(embedded):
    async with connect(shell_entry(embedded)) as agent:
        reply = await agent.run("(until [ -e go ]; do sleep 0.02; done; echo late; touch said) & echo now")
        assert reply.stdout == "now"
        assert "background child" in reply.text
        assert (await agent.run("touch go; until [ -e said ]; do sleep 0.02; done; echo next")).stdout == "next"


async def test_a_lost_link_is_an_unknown_outcome_and_nothing_is_repeated(sshd, make_relay):
    relay = make_relay(sshd)
    async with connect(shell_entry(relay)) as agent:
        run = await agent.leave_running("echo x >> count; echo begun; until [ -e go ]; do sleep 0.02; done")
        await until(lambda: _says(agent, run, "begun"))
        relay.cut()
        await until(lambda: _says(agent, run, "OUTCOME_UNKNOWN"))
        assert (await agent.run("touch go; cat count")).exit == 0
    assert (sshd.home / "count").read_text() == "x\n"


async def _says(agent, run, text):
    return text in await agent.call("ssh_output", run=run, offset=0)


async def test_a_stop_that_cannot_be_confirmed_says_so(embedded, make_relay, monkeypatch):
    monkeypatch.setattr("longline.commands.interactive.STOP_WITHIN_S", 0.3)
    relay = make_relay(embedded)
    async with connect(shell_entry(relay)) as agent:
        await agent.run("true")
        with limit_held_until(lambda: relay.stalled):
            call = asyncio.create_task(agent.error("ssh_exec", command="touch begun; sleep 60", timeout=0.1))
            await until((embedded.home / "begun").exists)
        relay.stall()
        assert "could not be confirmed" in (await call)["message"]
        relay.resume()
        assert (await agent.run("echo next")).stdout == "next"


async def test_a_template_wraps_the_command_and_its_stop(embedded):
    async with connect(shell_entry(embedded, command_template="env VIA=template sh -c <quotedCommand>")) as agent:
        assert (await agent.run("echo \"$VIA\" 'it'\"'\"'s'; pwd", cwd="/usr")).stdout == "template it's\n/usr"
        with limit_held_until("\n"):
            error = await agent.error("ssh_exec", command="echo $$; sleep 60", timeout=0.1)
        assert "It was stopped" in error["message"]
        assert not alive(int(error["output"].split()[0]))
    async with connect(shell_entry(embedded, command_template="absent-launcher sh -c <quotedCommand>")) as agent:
        reply = await agent.run("true")
        assert reply.exit == 127
        assert "absent-launcher" in reply.stdout
        assert "longline" not in reply.stdout


async def test_sudo_runs_without_a_password_and_never_types_one(sshd, make_account):
    free, asked = make_account(sudo="nopasswd"), make_account(sudo="password")
    servers = {
        "free": free.entry(sshd, transport="shell"),
        "asked": asked.entry(sshd, transport="shell", sudo_password=asked.password),
    }
    async with connect(servers) as agent:
        assert (await agent.run("id -u; cat", host="free", sudo=True, stdin="in")).stdout == "0\nin"
        with limit_held_until("\n"):
            error = await agent.error("ssh_exec", host="free", command="echo $$; sleep 60", sudo=True, timeout=0.1)
        assert "It was stopped" in error["message"]
        assert not alive(int(error["output"]))
        error = await agent.error("ssh_exec", host="asked", command="id -u", sudo=True)
        assert error["code"] == "UNSUPPORTED_IN_SHELL_MODE"
        assert "Nothing was run" in error["message"]


async def test_what_needs_another_channel_is_refused_without_connecting(embedded):
    async with connect(shell_entry(embedded, allowed_paths=["/"])) as agent:
        (agent.local / "file").write_text("x")
        for tool, arguments in {
            "ssh_read_file": {"path": "/x"},
            "ssh_list_dir": {"path": "/"},
            "ssh_write_file": {"path": "x", "content": "x"},
            "ssh_upload": {"local_path": str(agent.local / "file"), "remote_path": "x"},
            "ssh_download": {"local_path": str(agent.local / "copy"), "remote_path": "x"},
            "ssh_exec": {"command": "true", "pty": True},
        }.items():
            assert (await agent.error(tool, **arguments))["code"] == "UNSUPPORTED_IN_SHELL_MODE", tool
    assert embedded.logins() == 0


async def test_the_hosts_pty_setting_gives_way_to_the_transport(embedded):
    async with connect(shell_entry(embedded, pty=True)) as agent:
        assert (await agent.run("echo hi")).stdout == "hi"


def test_login_steps_without_a_terminal_stop_the_start():
    with pytest.raises(ConfigError, match="has login_steps"):
        Desk(web={"login_steps": [PICK]})


class Bastion(EmbeddedHost):
    script = """
    while printf '1) db\\n2) web\\nPick a machine: '; read choice; do
      [ "$choice" = 2 ] || { echo "No such machine: $choice"; continue; }
      printf 'Password: '; read word; echo "$word" >> tried
      [ "$word" = plum-Kettle-41 ] && MACHINE=web bash --norc
    done"""

    async def handle(self, session):
        assert session.command is None
        assert session.term_type
        await session.run(["sh", "-c", self.script], self.home, {"PATH": os.defpath, "SHELL": need("bash")})


PICK = {"expect": "Pick a machine:", "send": 2}


@pytest.mark.parametrize(("send", "enter"), [("plum-Kettle-41", "lf"), ({"env": "HOP_PASSWORD"}, "cr")])
async def test_login_steps_get_through_a_menu(make_embedded, monkeypatch, send, enter):
    monkeypatch.setenv("HOP_PASSWORD", "plum-Kettle-41")
    steps = [PICK, {"expect": "Password:", "send": send}]
    async with connect(shell_entry(make_embedded(Bastion), login_steps=steps, enter=enter)) as agent:
        reply = Reply.parse(await agent.call("ssh_inspect", command="echo $MACHINE 2; cat tried"))
    assert reply.stdout.startswith("web 2\n")
    assert "plum" not in reply.text


@pytest.mark.parametrize(
    ("settings", "problem", "shown"),
    [
        ({"shell_ready_timeout": 3000}, "did not come to a shell", "2) web"),
        ({"login_steps": [PICK]}, "asks for a secret", "Password:"),
        ({"login_steps": [{"expect": "Choose", "send": 2}], "shell_ready_timeout": 3}, "login step 1", "2) web"),
        ({"prompt": r"\$", "shell_ready_timeout": 3}, "no prompt", "2) web"),
    ],
)
async def test_a_login_that_is_stuck_shows_where(make_embedded, settings, problem, shown):
    bastion = make_embedded(Bastion)
    async with connect(shell_entry(bastion, **settings)) as agent:
        error = await agent.error("ssh_exec", command="hostname")
    assert problem in error["message"]
    assert shown in error["output"]
    assert not error["retriable"]
    assert not (bastion.home / "tried").exists()


async def test_a_wrong_secret_is_not_typed_again_at_once(make_embedded):
    bastion = make_embedded(Bastion)
    steps = [PICK, {"expect": "Password:", "send": "wrong-word"}]
    async with connect(shell_entry(bastion, login_steps=steps)) as agent:
        assert "wrong-word" not in str(await agent.error("ssh_exec", command="true"))
        assert (await agent.error("ssh_exec", command="true"))["code"] == "AUTH_FAILED"
    assert (bastion.home / "tried").read_text() == "wrong-word\n"


async def test_a_hop_that_drops_never_leaves_commands_on_the_bastion(embedded):
    hop = {"expect": "[#$] $", "send": "MACHINE=inner bash --norc"}
    dispatcher_pid = "ps -o ppid= -p $PPID"
    async with connect(shell_entry(embedded, login_steps=[hop], keepalive=1)) as agent:
        assert (await agent.run("sleep 5; echo $MACHINE")).stdout == "inner"
        error = await agent.error("ssh_exec", command=f"kill -9 $({dispatcher_pid}); sleep 60")
        assert error["code"] == "OUTCOME_UNKNOWN"
        assert (await agent.run("echo $MACHINE")).stdout == "inner"


@pytest.mark.parametrize("shell", ["bash", "zsh", "dash", "fish", "tcsh"])
async def test_typed_lines_do_nothing_in_any_other_shell(shell):
    lines = dispatcher.typed(f"touch made; $(touch made) `touch made` '\n{shlex.quote('touch made')}\\" * 50)
    other = await asyncio.create_subprocess_exec(need(shell), stdin=asyncio.subprocess.PIPE)
    await other.communicate("\n".join([*lines, ""]).encode())
    assert other.returncode == 0
    assert not os.listdir()
    assert max(map(len, lines)) < 1000


async def test_a_script_that_lost_a_line_is_not_run(embedded, monkeypatch):
    typed = dispatcher.typed
    async with connect(shell_entry(embedded)) as agent:
        with monkeypatch.context() as lossy:
            lossy.setattr(dispatcher, "typed", lambda script: typed(script)[:1] + typed(script)[2:])
            error = await agent.error("ssh_exec", command="touch made # " + "x" * 2000)
        assert "not started" in error["message"]
        assert (await agent.run("ls made")).exit != 0


def test_reports_are_found_however_the_stream_is_cut():
    stream = b"a long line" + b"longline-1:pong\n" + b"longline-longline-1" + b"longline-1:exit 3\r\n" + b"lon"
    chance = random.Random(1)
    for _ in range(300):
        cuts = [0, *sorted(chance.sample(range(len(stream)), chance.randrange(30))), len(stream)]
        reports = dispatcher.Reports("longline-1")
        output = b"".join(reports.feed(stream[a:b]) for a, b in zip(cuts, cuts[1:], strict=False))  # noqa: RUF007
        assert output + reports.rest() == b"a long linelongline-longline-1lon"
        assert reports.seen == {"pong": "", "exit": "3"}
