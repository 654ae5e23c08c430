"""No tool changes a read-only host. A new tool, or a new argument, fails here until it has a case."""

import pytest

from longline.tools.catalog import TOOLS
from tests.rig import connect

WRITE = "touch made; echo x >> old"


def attempts(local, session):
    """For each tool, calls that between them use every argument, each trying to change the host if it can."""
    return {
        "ssh_hosts": [{}],
        "ssh_inspect": [
            {"command": WRITE, "cwd": ".", "timeout": 5, "sudo": True, "retry_for": 1},
            {"command": WRITE, "session": session},
        ],
        "ssh_exec": [
            {"command": WRITE, "cwd": ".", "timeout": 5, "pty": True},
            {"command": "sh", "stdin": WRITE, "sudo": True, "batch": 1},
            {"command": WRITE, "background": True},
            {"command": "true", "rollback": WRITE},
            {"command": WRITE, "session": session},
        ],
        "ssh_output": [{"run": "run-0", "offset": 0, "grep": WRITE, "wait": 0, "until": WRITE}],
        "ssh_status": [{"section": "processes", "filter": f"'$({WRITE})'"}, {"section": "summary"}],
        "ssh_session": [{"cwd": f"$({WRITE})"}],
        "ssh_terminal": [
            {"command": WRITE, "cwd": ".", "sudo": True, "until": "x", "wait": 1},
            {"command": "sh"},
            {"terminal": "term-0", "text": WRITE, "keys": "enter"},
        ],
        "ssh_tunnel": [{"port": 1}],
        "ssh_close": [{"id": "web"}],
        "ssh_list_dir": [{"path": f"$({WRITE})", "limit": 1, "offset": 0, "sudo": True}],
        "ssh_read_file": [
            {"path": f"$({WRITE})", "offset": 1, "limit": 1, "sudo": True},
            {"path": "old", "tail": 1, "from_byte": 0},
        ],
        "ssh_write_file": [
            {"path": "made", "content": "x", "mode": "777"},
            {"path": "old", "content": "x", "append": True},
            {"path": "old", "content": "old", "sudo": True, "validate": WRITE},
        ],
        "ssh_edit_file": [
            {"path": "old", "old": "o", "new": "x", "all": True},
            {"path": "old", "old": "o", "new": "x", "sudo": True, "validate": f"{WRITE} %s"},
        ],
        "ssh_undo": [{}, {"change": "chg-0"}],  # tests/files/test_undo.py has a real change
        "ssh_upload": [
            {"local_path": str(local / "file"), "remote_path": "old"},
            {"local_path": str(local), "remote_path": "made", "exclude": "x", "delete": True, "dry_run": False},
            {"local_path": str(local), "remote_path": "made", "dry_run": True},
        ],
        "ssh_copy": [{"path": "old", "to_host": "web", "to_path": "made"}],
        "ssh_download": [
            {"remote_path": "old", "local_path": str(local / "copy")},
            {"remote_path": ".", "local_path": str(local / "all"), "exclude": "x", "delete": True, "dry_run": False},
        ],
    }


def snapshot(folder):
    return {path: (path.lstat().st_mode, path.lstat().st_ctime_ns) for path in [folder, *folder.rglob("*")]}


@pytest.mark.parametrize("mode", ["readonly", "strict", "ask"])
async def test_no_tool_changes_the_host(host, mode):
    (host.home / "old").write_text("old")
    before = snapshot(host.home)
    async with connect({"web": host.entry(mode=mode)}) as agent:
        (agent.local / "file").write_text("new")
        calls = attempts(agent.local, (await agent.call("ssh_session")).split()[0])
        for tool in TOOLS:
            assert {"host"}.union(*calls[tool.name]) >= tool.definition().input_schema["properties"].keys(), tool.name
            for arguments in calls[tool.name]:
                result = await agent.client.call_tool(tool.name, arguments)
                assert "has no argument" not in result.content[0].text
                assert snapshot(host.home) == before, (tool.name, arguments)
        assert (agent.local / "copy").read_text() == "old"
