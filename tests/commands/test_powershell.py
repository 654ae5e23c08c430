"""Windows hosts, played by PowerShell on Linux: as a login shell, and behind a stand-in for cmd.exe."""

import asyncio
import os
import re
import socket
import tempfile
from pathlib import Path

import pytest

from longline.commands.facts_parsers import Disk, drives
from tests.rig import EmbeddedHost, alive, connect, need, until


class Cmd(EmbeddedHost):
    """Understands `echo` and a plain `powershell` line, as cmd.exe would, and rejects all else."""

    rejected = None

    async def handle(self, session):
        if session.command.startswith("echo "):
            session.stdout.write(session.command[5:].replace("%OS%", "Windows_NT").encode() + b"\r\n")
            session.exit(0)
        elif re.fullmatch(r"powershell( [-\w+/=]+)+", session.command) and len(session.command) < 8191:
            await session.run([need("pwsh"), *session.command.split()[1:]], self.home, {"HOME": str(self.home)})
        else:
            self.rejected = session.command
            session.exit(1)


@pytest.fixture(params=["cmd", "login shell"])
def windows(request, make_embedded):
    need("pwsh")
    if request.param == "cmd":
        server = make_embedded(Cmd)
        yield server.entry
        assert server.rejected is None
    else:
        account, sshd = request.getfixturevalue("make_account")(shell="pwsh"), request.getfixturevalue("sshd")
        yield lambda **extra: account.entry(sshd, **extra)


async def test_commands(windows):
    async with connect({"win": windows()}) as agent:
        reply = await agent.run('\'{"city":"上海"}\'; "it’s"; Write-Host host\n(pwd).Path # end', cwd="/usr")  # noqa: RUF001
        assert (reply.exit, reply.stdout, reply.stderr) == (0, '{"city":"上海"}\nit’s\nhost\n/usr', "")  # noqa: RUF001
        reply = await agent.run("Get-Item /missing")
        assert (reply.exit, reply.stdout, "/missing" in reply.stderr) == (1, "", True)
        assert (await agent.run("'before'; /bin/sh -c 'exit 7'")).text.startswith("exit 7")
        assert (await agent.run(f"'{'x' * 20_000}'.Length; exit 3")).text.endswith(")\n20000")
        assert (await agent.run("'ran'", cwd="/missing")).stdout == ""
        assert (await agent.error("ssh_exec", command="1", sudo=True))["code"] == "UNSUPPORTED"
        assert "PowerShell" in await agent.call("ssh_hosts")


async def test_status_gives_a_summary_in_any_mode_and_within_the_lists(windows):
    async with connect({"win": windows(mode="strict", deny_patterns=["Get-Process"])}) as agent:
        *rows, remark = (await agent.call("ssh_status")).splitlines()
        error = await agent.error("ssh_status", section="ports")
    summary = dict(row.split(": ", 1) for row in rows)
    assert summary["host"] == socket.gethostname().partition(".")[0]
    assert summary["cpu"].startswith(f"{len(os.sched_getaffinity(0))} x ")
    assert summary.keys() >= {"os", "up", "memory"}
    assert "processes" not in summary
    assert "refuse their probes: process count" in remark
    assert "Get-NetTCPConnection" in error["suggestion"]


def test_drives_as_windows_names_them():
    assert drives("NTFS 1000 250 200 C:\\\nFAT32 0 0 0 D:\\\n") == (Disk("NTFS", "C:\\", 1000, 750, 200, 75),)


async def test_a_cancelled_call_stops_it(windows):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        file = Path(folder, "pid")
        async with connect({"win": windows()}) as agent:
            call = asyncio.create_task(agent.run(f"[IO.File]::AppendAllText('{file}', $PID); Start-Sleep 60"))
            pid = int(await until(lambda: file.exists() and file.read_text()))
            call.cancel()
            await until(lambda: not alive(pid))


async def test_the_guard_does_not_vouch_for_powershell(make_embedded):
    need("pwsh")
    entry = make_embedded(Cmd).entry
    hosts = {"ro": entry(mode="readonly"), "ask": entry(mode="ask"), "full": entry(deny_patterns=["Stop-Service"])}
    async with connect(hosts | {"list": entry(allow_patterns=["^Get-"])}) as agent:
        for tool, host, command in [
            ("ssh_exec", "ro", "New-Item made"),
            ("ssh_exec", "ask", "ls"),
            ("ssh_inspect", "full", "ls"),
            ("ssh_exec", "full", "Stop-Service x"),
            ("ssh_exec", "list", "Get-Date; New-Item made"),
        ]:
            assert (await agent.error(tool, host=host, command=command))["code"] == "COMMAND_REFUSED"
        assert (await agent.error("ssh_exec", host="ask", command="ls"))["code"] == "APPROVAL_REQUIRED"
        assert (await agent.run("Get-Location", host="list")).exit == 0
