"""`longline install`: the entry works, and nothing else in the client's file changes."""

import json
import os
import subprocess
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp import Client
from mcp.client.stdio import StdioServerParameters

from longline.cli import install_json
from longline.cli.install import install as command
from longline.cli.install_document import Document
from longline.core.errors import ConfigError
from tests.rig import LONGLINE, Reply, write_config

FILES = {
    "claude-code": (".claude.json", "mcpServers"),
    "claude-desktop": (".config/Claude/claude_desktop_config.json", "mcpServers"),
    "cursor": (".cursor/mcp.json", "mcpServers"),
    "vscode": (".config/Code/User/mcp.json", "servers"),
    "codex": (".codex/config.toml", "mcp_servers"),
    "gemini": (".gemini/settings.json", "mcpServers"),
    "opencode": (".config/opencode/opencode.json", "mcp"),
}


@pytest.fixture(autouse=True)
def config(scratch_home, monkeypatch):
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "APPDATA"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("sys.argv", [str(LONGLINE)])
    monkeypatch.setenv("WEB_PASSWORD", "not-for-any-file")
    path = Path(os.environ["LONGLINE_HOME"], "servers.yaml")
    path.parent.mkdir()
    path.write_text("servers: {web: {host: 127.0.0.1, password: {env: WEB_PASSWORD}}}")
    return path


def install(*args):
    done = CliRunner().invoke(command, args, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def file_of(client, text=None):
    path = Path.home() / FILES[client][0]
    if text is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(errors="surrogateescape"))
    return path


def entry_of(client):
    text = file_of(client).read_text("utf-8-sig")
    values = tomllib.loads(text) if client == "codex" else install_json.parse(text, comments=True)
    return values[FILES[client][1]]["longline"]


def only_adds(before, after):
    rest = iter(after)
    return all(character in rest for character in before)


def backups():
    return [path.read_text() for path in sorted(Path(os.environ["LONGLINE_HOME"], "state/backups").glob("*"))]


async def test_the_entry_starts_a_working_server_from_anywhere(embedded):
    write_config(Path("mine.yaml"), {"web": embedded.entry()})
    subprocess.run([LONGLINE, "install", "claude-desktop", "--config-file", "mine.yaml"], check=True)
    async with Client(StdioServerParameters(**entry_of("claude-desktop"), cwd="/")) as client:
        result = await client.call_tool("ssh_exec", {"command": "echo hi"})
    assert Reply.parse(result.content[0].text).stdout == "hi"


@pytest.mark.parametrize("client", FILES)
def test_each_client_gets_its_own_shape_once(client, config, monkeypatch):
    monkeypatch.setenv("SSH_AUTH_SOCK", "/run/agent.1")
    printed = install(client, "--print")
    assert (list(Path.home().iterdir()), list(config.parent.iterdir())) == ([], [config])
    install(client)
    assert "already up to date" in install(client)
    assert (file_of(client).read_text(), file_of(client).stat().st_mode & 0o777, backups()) == (printed, 0o600, [])

    env, names = {"LONGLINE_HOME": str(config.parent)}, ["SSH_AUTH_SOCK", "WEB_PASSWORD"]
    plain = {"command": str(LONGLINE), "args": ["--config-file", str(config)], "env": env}
    referred = plain | {"env": env | {name: f"${{env:{name}}}" for name in names}}
    expected = {
        "claude-code": plain | {"type": "stdio"},
        "claude-desktop": plain | {"env": env | {"SSH_AUTH_SOCK": "/run/agent.1"}},
        "cursor": referred,
        "vscode": referred | {"type": "stdio"},
        "codex": plain | {"env_vars": names},
        "gemini": plain | {"env": env | {name: f"${{{name}}}" for name in names}},
        "opencode": {"type": "local", "command": [plain["command"], *plain["args"]], "environment": env},
    }
    assert entry_of(client) == expected[client]


JSONC = """\
// "servers": {}
{
\t"inputs": [1.50, "é\\u00e9", "http://x/*",], /* }, */
\t"servers": {
\t\t"other": {"command": "x"} // mine
\t},
}"""
TOML = """\
model = 'o' # mine
[mcp_servers.other]
args = [
  "a", # why
]

# trusted
[projects."/x"]
limit = nan"""


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["plain", "windows"])
@pytest.mark.parametrize(
    ("client", "text"),
    [
        ("vscode", JSONC),
        ("vscode", "// nothing yet\n"),
        ("cursor", '{"mcpServers": { // none\n}}'),
        ("gemini", '{\n    "theme": "x", // dark\n}\n'),
        ("claude-code", '{"a":1,"mcpServers":{"b":{}}}\n'),
        ("codex", TOML),
        ("codex", "mcp_servers = {other = {command = 'x'}}\n"),
        ("codex", "mcp_servers.other.command = 'x'\nmodel = 'o'\n"),
        ("codex", "[mcp_servers.a]\nx = 1\n[tui]\ny = 2\n[mcp_servers.b]\nz = 3\n"),
    ],
)
def test_all_else_stays(client, text, saved):
    path = file_of(client, before := saved(text))
    install(client)
    after = path.read_bytes().decode()
    assert entry_of(client)["command"] == str(LONGLINE)
    assert only_adds(before, after)
    assert after.count("\r\n") == (after.count("\n") if "\r" in before else 0)


def test_links_and_modes_survive_and_backups_add_up(tmp_path):
    real, link = tmp_path / "dotfile", file_of("cursor", "")
    link.unlink()
    link.symlink_to(real)
    for text in ('{"a": 1}', '{"a": 2}'):
        real.write_text(text)
        real.chmod(0o640)
        install("cursor")
    assert (link.is_symlink(), real.stat().st_mode & 0o777, backups()) == (True, 0o640, ['{"a": 1}', '{"a": 2}'])
    assert "longline" in real.read_text()
    assert list(tmp_path.iterdir()) == [real]


@pytest.mark.parametrize(
    ("client", "text"),
    [
        (
            "cursor",
            '{"mcpServers": {"longline": {"command": "longline", "timeout": 5, "args": [\n"-B", "rm", // careful\n'
            '"--config-file", "~/old.yaml"], "env": {"SSH_AUTH_SOCK": "~/.1password/agent.sock"}}}}',
        ),
        (
            "codex",
            '[mcp_servers.longline]\ncommand = "longline"\ntimeout = 5\nargs = [\n"-B", "rm", # careful\n'
            '"--config-file", "~/old.yaml"]\n[mcp_servers.longline.env]\nSSH_AUTH_SOCK = "~/.1password/agent.sock"\n',
        ),
    ],
)
def test_additions_to_an_earlier_entry_stay(client, text, config):
    path = file_of(client, text)
    install(client)
    assert (entry_of(client)["command"], entry_of(client)["args"][3]) == (str(LONGLINE), "~/old.yaml")
    install(client, "--config-file", str(config))
    entry = entry_of(client)
    assert (entry["args"], entry["timeout"]) == (["-B", "rm", "--config-file", str(config)], 5)
    assert entry["env"]["SSH_AUTH_SOCK"] == "~/.1password/agent.sock"
    assert "careful" in path.read_text()


def test_a_copied_socket_is_renewed_once_it_is_gone(monkeypatch, tmp_path):
    first, second = tmp_path / "1", tmp_path / "2"
    first.touch()
    for socket in (first, second):
        monkeypatch.setenv("SSH_AUTH_SOCK", str(socket))
        assert "will not pass on WEB_PASSWORD" in install("claude-desktop")
        assert entry_of("claude-desktop")["env"]["SSH_AUTH_SOCK"] == str(first)
    first.unlink()
    install("claude-desktop")
    assert entry_of("claude-desktop")["env"]["SSH_AUTH_SOCK"] == str(second)


@pytest.mark.parametrize(
    ("client", "text", "said"),
    [
        ("cursor", '{\n"mcpServers": {', "line 2"),
        ("cursor", "{,}", "not valid"),
        ("cursor", "{} /* open", "not valid"),
        ("cursor", "[]", "object"),
        ("cursor", '{"a": "\udce9"}', "UTF-8"),
        ("cursor", '{"mcpServers": []}', "mcpServers"),
        ("cursor", '{"mcpServers": {"longline": {"url": "https://ssh.example.com/mcp"}}}', "does not simply start"),
        ("cursor", '{"mcpServers": {"longline": {"command": "op", "args": ["run", "longline"]}}}', "simply start"),
        ("claude-desktop", "{} // it takes no comments", "not valid JSON"),
        ("codex", "a = 1\na = 2\n", "line 2"),
    ],
)
def test_a_file_that_it_cannot_follow_is_left_alone(client, text, said):
    before = file_of(client, text).read_bytes()
    with pytest.raises(ConfigError, match=said):
        install(client)
    assert (file_of(client).read_bytes(), backups()) == (before, [])


def test_a_dialect_is_chosen_changed_and_kept(config):
    for args in (("--tools", "akms"), ("--tools", "mcp-ssh-multi"), ()):
        install("cursor", *args)
    assert entry_of("cursor")["args"] == ["--config-file", str(config), "--tools", "mcp-ssh-multi"]


def test_a_read_only_file_is_left_alone():
    file_of("cursor", "{}").chmod(0o444)
    with pytest.raises(ConfigError, match="read-only"):
        install("cursor")
    assert file_of("cursor").read_text() == "{}"


def test_run_as_a_module_it_imports_nothing_from_the_project(monkeypatch):
    monkeypatch.setattr("sys.argv", ["__main__.py"])
    install("opencode")
    assert "already up to date" in install("opencode")
    Path("click.py").write_text("raise SystemExit(9)")
    assert subprocess.run([*entry_of("opencode")["command"], "--version"]).returncode == 0


def test_a_config_that_would_not_start_is_not_registered(config):
    config.write_text("servers: {web: {mdoe: ask}}")
    with pytest.raises(ConfigError, match="mdoe"):
        install("cursor")
    config.unlink()
    with pytest.raises(ConfigError, match="no such file"):
        install("cursor")
    assert not file_of("cursor").exists()


TEXTS = st.text('a"\\/*,{}[] \né', max_size=5)
VALUES = st.recursive(
    st.none() | st.integers() | TEXTS, lambda v: st.lists(v) | st.dictionaries(TEXTS, v), max_leaves=6
)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    st.dictionaries(TEXTS, VALUES, max_size=3), st.dictionaries(TEXTS, VALUES, max_size=3), st.sampled_from([None, 1])
)
def test_any_json_only_gains_the_entry(rest, others, indent):
    before = json.dumps({"servers": others} | rest, indent=indent)
    after = Document(Path("x"), before.encode(), "jsonc").with_entry("servers", "longline", {"args": ["x"]}).decode()
    assert json.loads(after) == {"servers": others | {"longline": {"args": ["x"]}}} | rest
    assert only_adds(before, after)
