"""A file loads as its author meant it, or the start stops and says why."""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from longline.config import yaml_file
from longline.config.keys import HOST_KEYS, TOP_KEYS
from longline.config.load import Sources, load_config
from longline.config.model import Policy
from longline.core.errors import ConfigError

SAMPLE = """\
reply_after: 30
local_paths: [~/deploy, out]
defaults: {mode: ask, timeout: 60, tags: [prod]}
servers:
  web1:
    host: web1.example.com
    port: "2222"
    username: no
    password: 0123
    description: Café
    mode: readonly
    allow_sudo: no
    allow_commands: [ls, true]
    deny_patterns: ['\\brm\\b']
    allowed_paths: [/var/log]
  cache-eu.2:
"""


@pytest.fixture(autouse=True, params=["libyaml", "python"])
def parser(request, monkeypatch):
    if request.param == "python":
        monkeypatch.setattr(yaml_file, "_LOADER", yaml.BaseLoader)


def load(content):
    path = Path("servers.yaml")
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_config(Sources(path))


def refusal(content):
    with pytest.raises(ConfigError) as caught:
        load(content)
    assert caught.value.suggestion
    return f"{caught.value.message} {caught.value.suggestion}"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_sample_however_it_was_saved(encoding, newline):
    config = load(SAMPLE.replace("\n", newline).encode(encoding))
    web, cache = config.hosts.values()
    assert (web.endpoint, web.username, web.password.known()) == ("web1.example.com:2222", "no", "0123")
    assert (web.description, web.tags, web.timeout_s) == ("Café", ("prod",), 60)
    (policy,) = web.policies
    assert (policy.mode, policy.allow_sudo, policy.allow_commands) == ("readonly", False, {"ls", "true"})
    assert policy.deny_patterns[0].search("sudo rm x")
    assert policy.allowed_paths == ("/var/log",)
    assert (cache.endpoint, cache.username, cache.policies) == ("cache-eu.2:22", "root", (Policy(mode="ask"),))
    assert (config.local_paths, config.reply_after_s) == ((Path.home() / "deploy", Path.cwd() / "out"), 30)


@pytest.mark.parametrize("password", ["0123", "1e3", "no", "0x1F", "12:30", "2024-01-02", "1_000", "a#b", "="])
def test_passwords_keep_their_spelling(password):
    assert load(f"servers:\n  a:\n    password: {password}").hosts["a"].password.known() == password


def test_anchors_merges_and_blanks():
    hosts = load(
        "defaults: {password: shared}\nservers:\n  a: &a {port: 23, username: ops}\n"
        "  b: {<<: *a, port: 24, password: null, host: '[::1]'}\n  c: {description: '', key_file: }\n"
    ).hosts
    assert (hosts["b"].endpoint, hosts["b"].username, hosts["b"].password) == ("[::1]:24", "ops", None)
    assert hosts["c"].password.known() == "shared"


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("prot: 22", "Did you mean `port`?"),
        ("user: ops", "Did you mean `username`?"),
        ("denyPatterns: [rm]", "Did you mean `deny_patterns`?"),
        ("reply_after: 30", "top level"),
        ("cwd: /srv", "set twice"),
        ("port: 70000", "1 to 65535"),
        ("host: ops@web", "`username`"),
        ("host: web:22", "`port`"),
        ("host: web..example.com", "not a DNS name"),
        ("mode: read-only", "full, ask, readonly, strict"),
        ("mode:", "has no value"),
        ("host_key:", "has no value"),
        ("allowed_paths:", "must be a list"),
        ("allowed_paths: [logs]", "absolute"),
        ("allow_sudo: never", "true or false"),
        ("allow_commands: [git status]", "allow_patterns"),
        ("deny_patterns: ['(']", "not a regular expression"),
        ('deny_patterns: ["\\brm"]', "single quotes"),
        ("timeout: 30s", "no unit"),
        ("timeout: 0", "above 0"),
        ("transport: telnet", "exec, plain"),
        ("host_key: MD5:aa:bb", "SHA256"),
        ("key_file: ~/absent", "there is no file at"),
        ("deny_patterns: ['rm[[:space:]]']", "would not match"),
        ("deny_patterns: ['(?a)(?u)']", "not a regular expression"),
        ("password: {env: $PW}", "no $"),
        ("password: {env: A, file: b}", "{env: NAME}"),
        ("tags: ['a,b']", "not a tag"),
    ],
)
def test_wrong_setting_names_file_line_key_and_fix(setting, words):
    said = refusal(f"servers:\n  web:\n    cwd: /\n    {setting}\n")
    assert said.startswith(f"{Path.cwd()}/servers.yaml:4: servers.web.{setting.split(':')[0]}")
    assert words in said


def test_wrong_default_stops_the_start_even_if_no_host_uses_it():
    assert "defaults.mode" in refusal("defaults: {mode: safe}")
    assert "under `defaults`" in refusal("mode: readonly")


def test_host_listed_twice():
    assert "servers.yaml:3: servers.a: is set twice" in refusal("servers:\n  a: {}\n  a: {}")


@pytest.mark.parametrize("name", ["a,b", "web*", "w?", "db[1]", "tag:prod", "-v", " a", "", "run-0123456789abcdef"])
def test_ambiguous_name(name):
    assert "Rename the host" in refusal(f"servers: {{'{name}': {{host: example.com}}}}")


@pytest.mark.parametrize(
    "lines",
    [
        *(f"password: {start}Kettle41" for start in "!&*@%`[{|>'\""),
        "password: !!Kettle41",
        "password: !Kettle!41 x",
        "password: {Kettle41}",
        "password: Kettle41: x",
        'password: "\\Kettle41"',
        "password:Kettle41",
        "{password:Kettle41}",
        "{password: plum,Kettle41}",
        "port: 22\n      password Kettle41",
        "password: Kettle41\n\tport: 22",
        "password: Kettle41\n    password: Kettle41",
        "password: Kettle41\x01",
        "key_file: -----BEGIN PRIVATE KEY----- Kettle41",
    ],
)
def test_errors_never_quote_a_secret(lines):
    said = refusal(f"servers:\n  web:\n    {lines}\n")
    assert "servers.yaml:" in said
    assert "ettle" not in said


def test_text_that_is_not_utf8():
    assert "servers.yaml:3" in refusal("servers:\n  a:\n    description: Café x\n".encode("cp1252"))


def test_alias_that_holds_itself():
    assert "alias" in refusal("servers: &a {b: *a}")


def test_damaged_files_load_or_are_refused():
    chance = random.Random(8)
    outcomes = set()
    for _ in range(300):
        text = list(SAMPLE)
        for _ in range(chance.randint(1, 3)):
            text[chance.randrange(len(text))] = chance.choice([*":-{}[]&*!|>'\"#,?\n\t\0~ ", "", "<<: "])
        try:
            outcomes.add(type(load("".join(text))).__name__)
        except ConfigError as error:
            outcomes.add(error.code)
    assert outcomes == {"Config", "CONFIG_INVALID"}


def test_which_file_is_read(monkeypatch, tmp_path):
    assert load_config(Sources()).hosts == {}
    files = {
        "default": Path(os.environ["LONGLINE_HOME"], "servers.yaml"),
        "env": tmp_path / "e",
        "flag": tmp_path / "f",
    }
    for name, file in files.items():
        file.write_text(f"servers: {{{name}: }}")
    assert list(load_config(Sources()).hosts) == ["default"]
    monkeypatch.setenv("SSH_SERVERS_FILE", str(files["env"]))
    assert list(load_config(Sources()).hosts) == ["env"]
    assert list(load_config(Sources(files["flag"])).hosts) == ["flag"]
    files["env"].unlink()
    with pytest.raises(ConfigError, match="SSH_SERVERS_FILE: there is no file"):
        load_config(Sources())


@pytest.mark.parametrize("moved", [True, False])
def test_state_folder_is_private(monkeypatch, moved):
    if not moved:
        monkeypatch.delenv("LONGLINE_HOME")
    state = load("").state_dir
    assert state.is_relative_to(os.environ["LONGLINE_HOME" if moved else "HOME"])
    state.chmod(0o755)
    assert load("# nothing yet").state_dir.stat().st_mode & 0o777 == 0o700


def test_secrets_are_listed_once_and_print_masked():
    config = load("defaults: {password: Kettle41}\nservers: {a: , b: {passphrase: {command: echo Kettle41}}}")
    assert [secret.kind for secret in config.secrets()] == ["value", "command"]
    assert "Kettle" not in f"{config} {config.hosts['a'].password}"


def test_loading_imports_nothing_heavy():
    script = "import sys, longline.config.load, longline.cli.check, longline.cli.trust; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"asyncssh", "mcp", "pydantic"} & set(modules)


def test_every_key_is_documented():
    manual = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text(encoding="utf-8")
    assert [key for key in HOST_KEYS | TOP_KEYS if f"`{key}`" not in manual] == []
