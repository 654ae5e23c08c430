"""`sudo: true`, and templates, against a real sudo."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.commands.test_faults import FAMILY, patient_stop, pids  # noqa: F401
from tests.rig import alive, connect, limit_held_until, until

PASSWORD = "plum-Kettle-41"


@pytest.mark.parametrize("shell", ["bash", "fish"])
@pytest.mark.parametrize("rule", ["password", "nopasswd"])
async def test_sudo_covers_the_whole_line_and_keeps_stdin_apart(sshd, make_account, rule, shell):
    account = make_account(shell=shell, password=PASSWORD, sudo=rule)
    private = account.home / "root's only"
    private.mkdir(0o700)
    async with connect({"web": account.entry(sshd, sudo_password=PASSWORD)}) as agent:
        for _ in range(3):
            command = "id -u; cat > f; id -u >&2; pwd; exit 3"
            reply = await agent.run(command, sudo=True, stdin="input\n", cwd=f"~/{private.name}")
            assert (reply.exit, reply.stdout, reply.stderr) == (3, f"0\n{private}", "0")
            assert (private / "f").read_text() == "input\n"
        assert (await agent.run("id -u; test -t 0", sudo=True, pty=True)).text.endswith(")\n0")
        assert (await agent.run("cat | wc -c", sudo=True)).stdout == "0"


async def test_the_password_is_in_no_command_line_reply_or_log(make_sshd, make_account):
    sshd, account = make_sshd(LogLevel="DEBUG3"), make_account(sudo="password")
    password = account.password  # unlike PASSWORD, which other tests put in their commands
    async with connect({"web": account.entry(sshd, sudo_password=password)}) as agent:
        call = asyncio.create_task(agent.run("touch begun; until [ -e end ]; do sleep .05; done; env", sudo=True))
        await until((account.home / "begun").exists)
        ours = [one for one in psutil.process_iter(["cmdline"]) if "longline-" in " ".join(one.info["cmdline"] or [])]
        assert ours
        assert not any(password in " ".join(one.info["cmdline"]) for one in ours)
        (account.home / "end").touch()
        assert password not in (await call).text + agent.log() + sshd.log()


async def test_a_wrong_password_fails_and_is_not_tried_again(sshd, make_account, tmp_path):
    account = make_account(password=PASSWORD, sudo="password")
    secret = tmp_path / "secret"
    secret.write_text("not the password")
    async with connect({"web": account.entry(sshd, sudo_password={"file": secret})}) as agent:
        for _ in range(2):
            error = await agent.error("ssh_exec", command="touch ran", sudo=True, stdin=f"{PASSWORD}\n")
            assert (error["code"], "refused the configured password" in error["message"]) == ("AUTH_FAILED", True)
        assert not (account.home / "ran").exists()
        secret.write_text(PASSWORD)
        assert (await agent.run("id -u", sudo=True)).stdout == "0"


async def test_calls_side_by_side_start_sudo_once_with_a_wrong_password(sshd, make_account):
    account = make_account(password=PASSWORD, sudo="password")
    counted = "echo >> ~/starts; sh -c <quotedCommand>"
    async with connect({"web": account.entry(sshd, sudo_password="not it", command_template=counted)}) as agent:
        errors = await asyncio.gather(*(agent.error("ssh_exec", command="id", sudo=True) for _ in range(4)))
    assert {error["code"] for error in errors} == {"AUTH_FAILED"}
    assert (account.home / "starts").read_text() == "\n"


async def test_without_a_password_or_the_right(sshd, make_account):
    sudoer, other = make_account(sudo="password"), make_account(password=PASSWORD)
    async with connect({"a": sudoer.entry(sshd), "b": other.entry(sshd, sudo_password=PASSWORD)}) as agent:
        assert "sudo_password" in (await agent.error("ssh_exec", host="a", command="id", sudo=True))["suggestion"]
        assert "pass sudo: true" in (await agent.run("sudo id", host="a")).notes[0]
        error = await agent.error("ssh_exec", host="b", command="id", sudo=True)
        assert (error["code"], "sudoers" in error["output"]) == ("PERMISSION_DENIED", True)


@pytest.mark.parametrize(
    ("rule", "entry", "arguments"),
    [
        ("password", {}, {"command": FAMILY, "sudo": True}),
        ("password", {}, {"command": FAMILY, "sudo": True, "pty": True}),
        ("password", {"transport": "plain"}, {"command": FAMILY, "sudo": True}),
        ("nopasswd", {}, {"command": "sudo sh", "stdin": FAMILY}),
        ("nopasswd", {"command_template": "sudo sh -c <quotedCommand>"}, {"command": FAMILY}),
    ],
)
@pytest.mark.usefixtures("patient_stop")
async def test_a_timeout_kills_under_sudo(sshd, make_account, rule, entry, arguments):
    account = make_account(password=PASSWORD, sudo=rule)
    async with connect({"web": account.entry(sshd, sudo_password=PASSWORD, **entry)}) as agent:
        with limit_held_until("begun"):
            error = await agent.error("ssh_exec", timeout=0.1, **arguments)
        assert [alive(pid) for pid in pids(account.home)] == [False] * 5
        assert "It was stopped" in error["message"]


def terminals_of(account):
    owners = []
    for terminal in Path("/dev/pts").iterdir():
        with suppress(FileNotFoundError, KeyError):
            owners.append(terminal.owner())
    return owners.count(account.name)


async def test_elevated_commands_leave_no_terminal_or_process(sshd, make_account):
    account = make_account(password=PASSWORD, sudo="password")
    async with connect({"web": account.entry(sshd, sudo_password=PASSWORD)}) as agent:
        for _ in range(20):
            count = f"id -u; find /dev/pts -user {account.name} 2>/dev/null | wc -l"
            user, terminals = (await agent.run(count, sudo=True, pty=True)).stdout.split()
            assert (user, int(terminals) > 0) == ("0", True)
        await until(lambda: not terminals_of(account))


async def test_sudo_is_bound_by_policy(recorder):
    entries = {"off": recorder.entry(allow_sudo=False), "list": recorder.entry(allow_patterns=["^ls"])}
    async with connect(entries | {"ask": recorder.entry(mode="ask")}) as agent:
        codes = [
            (await agent.error("ssh_inspect", host=host, command="ls", sudo=True))["code"]
            for host in ("off", "list", "ask")
        ]
    assert codes == ["COMMAND_REFUSED", "COMMAND_REFUSED", "APPROVAL_REQUIRED"]


AWKWARD = (
    "printf '%s\\n' \"it's\" '$(id) `id` \\\\ \"q\" <command> <quotedCommand> !'; echo $VIA # end\npwd; cat; exit 6"
)


@pytest.mark.parametrize(
    "template",
    [
        "env VIA=yes sh -c <quotedCommand>",
        "env VIA=yes bash -lc '<command>'",
        'env VIA=yes sh -c "<command>"',
        'bash -c "export VIA=yes; <command>"',
        "sh -c 'env VIA=yes <command>'",
        "env VIA=yes nice <command>",
        "VIA=yes; <command>",
        'ssh() { shift; VIA=yes sh -c "$*"; }; ssh inner <command>',
    ],
)
async def test_a_template_carries_any_command_and_directory(sshd, template):
    folder = sshd.home / 'it\'s "odd" $HOME <command>'
    folder.mkdir()
    async with connect({"web": sshd.entry(command_template=template)}) as agent:
        reply = await agent.run(AWKWARD, cwd=str(folder), stdin="in")
        with limit_held_until("begun"):
            stopped = await agent.error("ssh_exec", command="echo begun; sleep 60", timeout=0.1)
    assert reply.exit == 6
    assert reply.stdout == f'it\'s\n$(id) `id` \\\\ "q" <command> <quotedCommand> !\nyes\n{folder}\nin'
    assert "It was stopped" in stopped["message"]


async def test_a_template_for_a_program_that_is_no_shell(host):
    async with connect({"web": host.entry(command_template="printf '[%s]' \"show <command>\"")}) as agent:
        assert (await agent.run('ip "route" $(id)')).stdout == '[show ip "route" $(id)]'


async def test_a_template_that_fails_says_why(host):
    async with connect({"web": host.entry(command_template="missing-tool exec box sh -c <quotedCommand>")}) as agent:
        reply = await agent.run("true")
    assert (reply.exit, "missing-tool" in reply.stderr) == (127, True)


async def test_sudo_inside_a_template(sshd, make_account):
    account = make_account(password=PASSWORD, sudo="password")
    entry = account.entry(sshd, sudo_password=PASSWORD, command_template="nice -n 3 sh -c <quotedCommand>")
    async with connect({"web": entry}) as agent:
        assert (await agent.run("id -u; nice", sudo=True)).stdout == f"0\n{os.nice(0) + 3}"
