"""Clients that we did not write, against a Longline of the test's own. `make foreign` installs them."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.rig import LONGLINE, Reply, need, write_config
from tests.rig.served import TOKEN

FOREIGN = Path(__file__).parent / "foreign"
PROGRAMS = FOREIGN / "node_modules" / ".bin"
OLD, NEW = "2025-11-25", "2026-07-28"

_BOTH = ["tools-list", "resources-list", "dns-rebinding-protection", "server-sse-multiple-streams"]
SCENARIOS = {
    OLD: [*_BOTH, "server-initialize", "server-session-lifecycle", "ping"],
    NEW: [*_BOTH, "server-stateless", "caching", "http-header-validation", "sep-2164-resource-not-found"],
}
INAPPLICABLE = {
    "sep-2575-server-rejects-undeclared-capability": "calls a fixture tool",
    "sep-2575-missing-capability-http-400": "calls a fixture tool",
    "sep-2575-http-server-no-independent-requests-on-stream": "calls a fixture tool",
    "sep-2575-server-no-log-without-loglevel": "calls a fixture tool",
    "sep-2575-server-sends-tools-list-changed-on-subscription": "calls a fixture tool",
    "sep-2575-server-sends-prompts-list-changed-on-subscription": "Longline declares no prompts",
    "sep-2549-prompts-list-caching-hints": "Longline declares no prompts",
}


@pytest.fixture(scope="module")
def node():
    program = os.environ.get("LONGLINE_TEST_NODE") or need("node")
    if not PROGRAMS.exists() or int(subprocess.check_output([program, "-p", "parseInt(process.versions.node)"])) < 24:
        pytest.skip("these need Node 24 and `make foreign`")
    return lambda *args: subprocess.run([program, *map(str, args)], capture_output=True, text=True, timeout=100)


@pytest.fixture(params=["stdio", "http"])
def entry(request, embedded, serve, tmp_path):
    servers = {"web": embedded.entry(), "careful": embedded.entry(mode="ask")}
    if request.param == "http":
        return {"type": "http", "url": serve(servers).url, "headers": {"Authorization": f"Bearer {TOKEN}"}}
    config = write_config(tmp_path / "servers.yaml", servers)
    file = tmp_path / "installed.json"
    subprocess.run([LONGLINE, "install", "claude-desktop", "--config-file", config, "--file", file], check=True)
    return json.loads(file.read_text())["mcpServers"]["longline"]


def answer(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(("era", "version"), [("legacy", OLD), ("auto", NEW)])
def test_the_typescript_client(node, entry, embedded, era, version):
    seen = answer(node(FOREIGN / "client.mjs", era, json.dumps(entry)))
    assert (seen["version"], "ssh_exec" in seen["tools"], "careful" in seen["hosts"]) == (version, True, True)
    command = Reply.parse(seen["command"])
    assert (command.exit, command.stdout, seen["file"]) == (3, "é😀", "é😀\n")
    assert (seen["failure"]["isError"], "HOST_NOT_FOUND" in seen["failure"]["content"][0]["text"]) == (True, True)
    assert ["echo once" in question for question in seen["questions"]] == [True]
    assert (Reply.parse(seen["approved"]).exit, (embedded.home / "approved").read_text()) == (0, "once\n")
    assert (seen["cancelled"], Reply.parse(seen["stopped"]).exit) == (True, 0)


def test_the_inspector(node, entry, tmp_path, monkeypatch):
    monkeypatch.setenv("MCP_INSPECTOR_SECRET_STORE", "memory")  # not the keychain of whoever runs this
    config = tmp_path / "mcp.json"
    config.write_text(json.dumps({"mcpServers": {"longline": entry}}))
    inspector = [PROGRAMS / "mcp-inspector", "--cli", "--config", config, "--server", "longline", "--method"]
    listed = node(*inspector, "tools/list", "--strict")  # which reports schemas that some client would refuse
    assert "ssh_exec" in [tool["name"] for tool in answer(listed)["tools"]]
    assert not re.search("(?i)schema|portab", listed.stderr)
    call = ["tools/call", "--tool-name", "ssh_exec", "--tool-arg", "host=web", "command=echo hi", "timeout=30"]
    assert Reply.parse(answer(node(*inspector, *call))["content"][0]["text"]).stdout == "hi"


@pytest.mark.parametrize("version", SCENARIOS)
def test_the_conformance_suite(node, serve, recorder, version):
    """One start runs every scenario. Most need fixture tools, so its exit code says nothing."""
    secret = "/Zq81mmVw0pLkT7rXb3NcY5hJ2sDf"  # the suite can send no header
    url = serve({"web": recorder.entry()}, env={"MCP_SECRET_PATH": secret}).origin + secret
    done = node(
        PROGRAMS / "conformance", "server", "--url", url, "--suite", "all", "--spec-version", version, "-o", "."
    )
    for scenario in SCENARIOS[version]:
        files = list(Path().glob(f"server-{scenario}-2*/checks.json"))
        assert files, done.stdout + done.stderr
        checks = [check for check in json.loads(files[0].read_text()) if check["id"] not in INAPPLICABLE]
        assert [check for check in checks if check["status"] not in ("SUCCESS", "INFO")] == []
        assert any(check["status"] == "SUCCESS" for check in checks)
