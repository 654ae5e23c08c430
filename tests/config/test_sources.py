"""Which sources are read, how they combine, and what stops the start."""

import json
import os
import random
from pathlib import Path

import jsonschema
import pytest
import yaml

from longline.config import schema
from longline.config.load import Sources, load_config
from longline.config.model import Policy
from longline.core.errors import ConfigError
from tests.config.starting import run

ENTRY = {"name": "web", "host": "web.example.com", "port": 22, "username": "ops"}
MULTI = Sources(dialect="mcp-ssh-multi")


def flags(**given):
    return Sources(flags={"--" + name.replace("_", "-"): (value,) for name, value in given.items()})


def saved(content, name="hosts.json"):
    Path(name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return Sources(name)


def refusal(sources):
    with pytest.raises(ConfigError) as caught:
        load_config(sources)
    return f"{caught.value.message} {caught.value.suggestion}"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["hosts.json", "hosts"])
def test_json_however_it_was_saved(encoding, name):
    entry = ENTRY | {"port": "2222", "password": 1.50, "_note": "x", "proxy": None, "description": "Café 😀"}
    text = json.dumps([entry], indent="\t").replace("\n", "\r\n").replace("1.5", "1.50")
    host = load_config(saved(text.encode(encoding), name)).hosts["web"]
    assert (host.port, host.password.known(), host.description) == (2222, "1.50", "Café 😀")


def test_json_in_our_own_format_and_a_host_named_like_its_keys():
    assert list(load_config(saved({"servers": {"host": {"port": 2}}})).hosts) == ["host"]
    assert list(load_config(saved({"servers": ENTRY})).hosts) == ["servers"]


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ({"commandWhiteList": ["^ls"]}, "[0].commandWhiteList: unknown key. Did you mean `commandWhitelist`?"),
        ({"whitelist": "^ls", "commandWhitelist": ["^id"]}, "sets the same thing as [0].whitelist"),
        ({"proxy": "http://a", "socksProxy": "socks://a:1"}, "sets the same thing"),
        ({"socksProxy": "http://a"}, "socks5://"),
        ({"blacklist": ["("]}, "not a regular expression"),
        ({"whitelist": "|"}, "no items"),
        ({"allowedRemotePaths": "/a|b"}, "absolute"),
        ({"shellCommandTimeoutMs": "30s"}, "shellCommandTimeoutMs: must be a whole number"),
        ({"commandTemplate": "sudo"}, "<quotedCommand>"),
        ({"host": None}, "has no host"),
        ({"username": ""}, "has no user"),
    ],
)
def test_wrong_json_entry(extra, words):
    assert words in refusal(saved([ENTRY | extra]))


def test_broken_json_names_its_line():
    assert "hosts.json:2: is not valid JSON" in refusal(saved(b'{"a": {\n"port" 22}}'))
    assert "a.port: is set twice" in refusal(saved(b'{"a": {"port": 1, "port": 2}}'))


def test_damaged_json_loads_or_is_refused():
    chance, outcomes = random.Random(4), set()
    odd = [None, True, "", "x", -1, 1.5, [], [[]], [None], {}, {"a": None}, "\0", "\ud800"]
    keys = [*ENTRY, "agent", "whitelist", "tryKeyboard", "sftpTimeoutMs", "allowedLocalPaths", "socksProxy", "mode"]
    for _ in range(300):
        try:
            outcomes.add(len(load_config(saved([ENTRY | {chance.choice(keys): chance.choice(odd)}])).hosts))
        except ConfigError as error:
            outcomes.add(error.code)
    assert outcomes == {1, "CONFIG_INVALID"}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SSH_READONLY", "maybe"),
        ("SSH_DENY_PATTERNS", "a,*"),
        ("SSH_ALLOW_COMMANDS", ","),
        ("SSH_EXEC_TIMEOUT_MS", "0"),
        ("SSH_MAX_OUTPUT_BYTES", "0"),
        ("SSH_MCP_ENV_FILE", "absent"),
        ("SSH_HOST", "has-no-user"),
    ],
)
def test_wrong_variable(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert refusal(Sources()).startswith(f"{name}: ")


def test_stray_variables_change_nothing(monkeypatch):
    sources = saved([ENTRY])
    before = load_config(sources)
    for name in ("SSH_USER", "SSH_PORT", "SSH_KEY", "SSH_PASSWORD", "SSH_CLIENT", "MCP_PORT", "LOG_LEVEL", "DEBUG"):
        monkeypatch.setenv(name, "stray: 1")
    assert load_config(sources).hosts == before.hosts
    monkeypatch.setenv("SSH_SERVERS_FILE", "hosts.json")
    assert refusal(sources).startswith("MCP_PORT: ")


def test_files_in_the_working_directory_are_read_only_under_their_dialect(monkeypatch):
    Path("ssh_servers.yaml").write_text("servers: {web: }")
    Path(".env").write_bytes(b"\xef\xbb\xbfSSH_TIMEOUT=9\r\nMCP_PORT=1\r\nSSH_HOST=deploy-target\r\nSSH_USER=ci\r\n")
    assert load_config(Sources()).hosts == {}
    config = load_config(MULTI)
    assert (list(config.hosts), config.hosts["web"].default_timeout_s, config.http_port) == (["web"], 9, None)
    monkeypatch.setenv("MCP_PORT", "8099")
    monkeypatch.setenv("MCP_SECRET_PATH", "private_abc")
    config = load_config(MULTI)
    assert (config.http_port, config.http_path.known(), "private" in repr(config)) == (8099, "/private_abc", False)
    Path(".env").write_text("A=1\n\n  SSH_READONLY: true\n")
    assert ".env:3: is not a NAME=value line" in refusal(MULTI)


def test_default_file_yields_to_any_other_source():
    load_config(Sources())
    Path(os.environ["LONGLINE_HOME"], "servers.yaml").write_text("servers: {web: }")
    assert list(load_config(flags(blacklist="x")).hosts) == ["web"]
    assert list(load_config(flags(host="other")).hosts) == ["default"]


def test_duplicate_names():
    assert "already taken" in refusal(saved([ENTRY, ENTRY]))
    said = refusal(Sources(saved([ENTRY]).config_file, {"--ssh": (json.dumps(ENTRY),)}))
    assert said.startswith(f"--ssh number 1: the name web is already taken by the host of {Path.cwd()}/hosts.json")


def test_defaults_lend_other_sources_their_limits_but_no_credential():
    file = saved(b"defaults: {mode: strict, password: Kettle41}", "servers.yaml").config_file
    host = load_config(Sources(file, {"--host": ("web",)})).hosts["default"]
    assert (Policy(mode="strict") in host.policies, host.password) == (True, None)


def test_variables_only_lower_a_limit(monkeypatch):
    monkeypatch.setenv("SSH_EXEC_TIMEOUT_MS", "60000")
    hosts = load_config(saved(b"servers: {a: {timeout: 5}, b: {timeout: 500}, c: }", "servers.yaml")).hosts
    assert [host.timeout_s for host in hosts.values()] == [5, 60, 60]


def test_what_was_not_set_can_be_told():
    host = load_config(saved([ENTRY])).hosts["web"]
    assert (host.pty, host.default_timeout_s, "timeout_s" in host.given) == (None, None, False)
    host = load_config(saved([ENTRY | {"commandTimeoutMs": 7_200_000}])).hosts["web"]
    assert (host.default_timeout_s, host.timeout_s, "timeout_s" in host.given) == (7200, 7200, False)


def test_flags_that_would_do_nothing():
    assert "applies to --host" in refusal(flags(command_template="sudo sh -c <quotedCommand>"))
    assert "matches web*" in refusal(flags(ssh_hosts="web*"))
    assert "no ssh_config file" in refusal(flags(ssh_config_file="absent"))


def test_shipped_schema_is_current():
    assert run("schema") == (0, schema.render()), "Run: python -m longline.config.schema"


def test_schema_takes_the_manuals_example_and_finds_slips():
    jsonschema.Draft7Validator.check_schema(rules := json.loads(schema.render()))
    valid = jsonschema.Draft7Validator(rules).is_valid
    manual = (Path(__file__).parents[2] / "docs/configuration.md").read_text(encoding="utf-8")
    assert valid(yaml.safe_load(manual.split("```yaml")[1].split("```")[0]))
    assert valid({"servers": {"a": None, "b": {"port": "22", "password": 123, "jump": ["a"], "pty": None}}})
    slips = [{"prot": 22}, {"port": 0}, {"mode": "safe"}, {"mode": None}, {"tags": "a"}, {"password": {"envv": "A"}}]
    assert [slip for slip in slips if valid({"servers": {"a": slip}})] == []
