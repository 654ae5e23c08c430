"""`--tools ssh-mcp-server`."""

import json
import socket

from longline.service.sessions import SessionHandle
from tests.rig import connect, free_port, hold_expiry, limit_held_until, until
from tests.transports.test_device import Switch

TOOLS = "ssh-mcp-server"
RUN = "execute-command"


async def test_commands(sshd):
    (sshd.home / "a b").mkdir()
    hosts = {"first": sshd.entry(), "piped": sshd.entry(pty=False, max_output_bytes=100)}
    async with connect(hosts, tools=TOOLS, stdio=True) as agent:
        assert await agent.call(RUN, cmdString="test -t 1 && pwd; echo e >&2", directory="a b") == f"{sshd.home}/a b\ne"
        assert await agent.call(RUN, cmdString="echo o; echo e >&2", connectionName="piped") == "o\n[stderr]\ne"
        assert await agent.call(RUN, cmdString="seq 50000") == "\n".join(map(str, range(1, 50001)))
        failed = {"code": "COMMAND_EXECUTION_ERROR", "message": "o\n[exit code] 3", "retriable": False}
        assert await agent.error(RUN, cmdString="echo o; exit 3") == failed
        assert (await agent.error(RUN, cmdString="kill -KILL $$"))["message"] == "[signal] SIGKILL"
        late = await agent.error(RUN, cmdString="echo begun; sleep 60", timeout=3000)
        assert (late["code"], late["retriable"]) == ("COMMAND_TIMEOUT", False)
        assert late["message"].startswith("begun\n[timeout] ")
        long = await agent.error(RUN, cmdString="seq 1000", connectionName="piped")
        assert long["code"] == "OUTPUT_LIMIT_EXCEEDED"
        assert "\n36\n3\n[truncated]" in long["message"]
        assert long["message"].endswith("[exit code] 0")
        for name in ("other", "*"):
            assert (await agent.error(RUN, cmdString="true", connectionName=name))["code"] == "UNKNOWN_ERROR"


async def test_hosts_that_refuse_or_stay_silent(recorder):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hosts = {
            "listed": recorder.entry(allow_patterns=["^ls"]),
            "closed": recorder.entry(port=free_port()),
            "silent": recorder.entry(port=silent.getsockname()[1], connect_timeout=0.2),
        }
        async with connect(hosts, tools=TOOLS) as agent:
            codes = [(await agent.error(RUN, cmdString="ls; id", connectionName=name))["code"] for name in hosts]
    assert codes == ["COMMAND_VALIDATION_FAILED", "SSH_CONNECTION_FAILED", "SSH_CONNECTION_TIMEOUT"]


async def test_transfers(sshd):
    async with connect({"web": sshd.entry()}, tools=TOOLS) as agent:
        here, there = agent.local / "file", sshd.home / "file"
        here.write_bytes(b"\0\xff")
        assert await agent.call("upload", localPath=here, remotePath=there) == "File uploaded successfully"
        copy = agent.local / "copy"
        assert await agent.call("download", remotePath=there, localPath=copy) == "File downloaded successfully"
        assert copy.read_bytes() == b"\0\xff"
        for tool, local, remote, code in [
            ("upload", here, "file", "REMOTE_PATH_NOT_ALLOWED"),
            ("upload", agent.local / "absent", there, "LOCAL_FILE_READ_FAILED"),
            ("upload", agent.config_file, there, "LOCAL_PATH_NOT_ALLOWED"),
            ("upload", agent.local, sshd.home / "folder", "INVALID_ARGUMENT"),
            ("download", agent.local / "folder", sshd.home, "INVALID_ARGUMENT"),
            ("download", copy, sshd.home / "absent", "SFTP_ERROR"),
        ]:
            assert (await agent.error(tool, localPath=local, remotePath=remote))["code"] == code


async def test_status_is_shown_for_hosts_that_have_been_used(sshd):
    async with connect({"web": sshd.entry(), "idle": sshd.entry()}, tools=TOOLS) as agent:
        assert "[connected]" not in await agent.call("list-servers")
        assert sshd.logins() == 0
        await agent.call(RUN, cmdString="true")
        listing = await agent.call("list-servers")
        assert listing == await agent.call("list-servers")
    rows, raw = listing.split("\n\nRaw JSON:\n")
    web, idle = json.loads(raw)
    assert rows.startswith(f"[connected] web | {sshd.username}@127.0.0.1:{sshd.port} | hostname={socket.gethostname()}")
    assert web["status"].keys() >= {"reachable", "osName", "osVersion", "memory", "cpu", "processes", "lastUpdated"}
    assert idle == {
        "name": "idle",
        "host": "127.0.0.1",
        "port": sshd.port,
        "username": sshd.username,
        "connected": False,
    }


async def test_in_shell_mode_the_directory_and_exports_persist(sshd):
    (sshd.home / "app/lib").mkdir(parents=True)
    async with connect({"web": sshd.entry(transport="shell")}, tools=TOOLS) as agent:
        await agent.call(RUN, cmdString="cd app; export STAGE=two")
        await agent.call(RUN, cmdString="true", directory="lib")
        with limit_held_until("begun"):
            assert (await agent.error(RUN, cmdString="echo begun; sleep 60", timeout=100))["code"] == "COMMAND_TIMEOUT"
        assert await agent.call(RUN, cmdString="echo $STAGE $PWD") == f"two {sshd.home}/app/lib"
        error = await agent.error("download", remotePath=sshd.home / "f", localPath=agent.local / "f")
        assert error["code"] == "UNSUPPORTED_IN_SHELL_MODE"
        assert error["message"].endswith("Use execute-command.")


async def test_in_shell_mode_an_expired_shell_keeps_its_directory_and_says_so(sshd, monkeypatch):
    allow_expiry = hold_expiry(monkeypatch, SessionHandle, 0.001)
    async with connect({"web": sshd.entry(transport="shell")}, tools=TOOLS) as agent:
        await agent.call(RUN, cmdString="cd /usr")
        allow_expiry()

        async def renewed():
            reply = await agent.call(RUN, cmdString="pwd")
            return "exports are gone" in reply and reply

        assert (await until(renewed)).startswith("/usr\n")


async def test_a_device_has_no_exit_code_to_fail_by(make_embedded):
    async with connect({"edge": make_embedded(Switch).entry(transport="device")}, tools=TOOLS) as agent:
        assert "exit code" not in await agent.call(RUN, cmdString="show version")
