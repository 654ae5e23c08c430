"""`make fuzz`: each parser gets INPUTS generated inputs. Commands are data for the guard: none is ever run."""

import json
import os
import re
import struct
from contextlib import suppress
from math import ceil, inf
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from longline.config.keys import HOST_KEYS
from longline.config.load import Sources, load_config
from longline.config.ssh_config import SshConfig
from longline.core.errors import CommandRefused, ConfigError, HostNotFound, InvalidArgument
from longline.core.text import printable
from longline.guard.classify import classify
from longline.service.selection import select
from longline.shell.cleaning import Cleaner, clean
from longline.shell.framing import Fence, Gate
from longline.shell.screen import Screen
from longline.ssh.sftp_wire import Packet, attributes, string, u32
from tests.commands.test_text import awkward, chunked
from tests.guard.test_cases import COMMANDS
from tests.guard.test_parser import INVALID, RUNS

INPUTS = int(os.environ.get("INPUTS", "3000"))
SEED = int(os.environ.get("SEED", "1"))

cuts = st.lists(st.integers(0, 500), max_size=6)
ODD = ["", " ", "\t", "\n", "\r\n", "\0", "\ufeff", "²", "é", "-1", "0", "9" * 5000, "1e999", "nan", "~", "~no/"]
ODD += [*"\"'\\[]{}:,#%*?!=&|<>@/", "${", "%h", "null", "true", "[]", "{}", "[" * 2000, "&a ", "*a", "!!binary "]
ODD += ["(" * 2000, "(?a)(?u)", "~\x1b", "~\0", "\x1b[2J", "\u202e", "\\ud800", "\\u0000", "{{", "x" * 300]


def fuzz(*strategies, share=1.0):
    """Turns a property into a test. No clock has a say, so one SEED always gives the same inputs and result."""

    def decorate(holds):
        @seed(SEED)
        @settings(
            max_examples=ceil(INPUTS * share), deadline=None, database=None, suppress_health_check=list(HealthCheck)
        )
        @given(st.tuples(*strategies))
        def test(arguments):
            holds(*arguments)

        return test

    return decorate


def soup(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=30).map(pieces[0][:0].join)


@st.composite
def damaged(draw, samples, scraps=st.sampled_from(ODD)):  # noqa: B008
    text = draw(st.sampled_from(samples))
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.sampled_from(range(len(text) + 1)))
        text = text[:at] + draw(scraps) + text[at + draw(st.sampled_from([0, 0, 1, 2, 5])) :]
    return text


@fuzz(damaged([*COMMANDS, *RUNS, *INVALID], awkward | st.sampled_from(ODD) | st.sampled_from(RUNS)))
def test_the_guard_gives_a_verdict_or_a_refusal(command):
    with suppress(CommandRefused):
        assert classify(command).rule


@fuzz(soup(b"MAMK", b"MA", b"M", b"K", b"\n", b"\r", b"42", b"\xff"), cuts)
def test_markers_are_found_however_the_stream_is_cut(data, cuts):
    gate, fence = Gate("MAMK"), Fence("MAMK")
    before, marker, after = data.partition(b"MAMK")
    assert b"".join(map(gate.feed, chunked(data, cuts))) == after.partition(b"\n")[2]
    passed = b"".join(map(fence.feed, chunked(data, cuts)))
    if marker:
        assert (passed, fence.after) == (before, after)
    else:
        assert fence.after is None
        assert data.startswith(passed)
        assert b"MAMK".startswith(data[len(passed) :])


CONTROLS = [f"\x1b[{n}{final}" for n in ("", "2", "9999", "3;1", ";") for final in "@ABCDEFGHJKLMPSTXbdgnrsu`"]
CONTROLS += [f"\x1b[{mode}{final}" for mode in ("?1049", "?6", "?7", "4") for final in "hl"]
output = st.lists(
    st.sampled_from(CONTROLS)
    | st.sampled_from([*"a界\u0301\n\r\b\t\x1b\x07[?;:", "x" * 30, "\x1b]0;", "\x1b#8", "\x1bM", "\x1b7", "\x1b8"]),
    max_size=30,
).map(lambda pieces: "".join(pieces).encode())


@fuzz(output, cuts)
def test_the_screen_and_cleaning_do_not_depend_on_chunks(data, cuts):
    def shown(chunks):
        answers = []
        screen = Screen(20, 5, answers.append)
        for chunk in chunks:
            screen.feed(chunk)
            screen.draw(inf)
        return [screen.grid.row(y).text for y in range(5)], answers

    assert shown(chunked(data, cuts)) == shown([data])
    cleaner = Cleaner()
    assert b"".join(map(cleaner.feed, chunked(data, cuts))) + cleaner.finish(b"") == clean(data)


YAML = """defaults: {mode: ask, timeout: 30}
local_paths: [~/deploy]
servers:
  a: {host: 127.0.0.1, port: 22, username: u, password: {env: PW}, tags: [web], tunnels: [5432], jump: b}
  b:
    host: 127.0.0.1
    password: '0123'
    proxy: socks5://u:p@127.0.0.1:1080
    deny_patterns: ['^x{2}']
    allowed_paths: [/srv]
    command_template: sh -c <quotedCommand>
"""
JSON = '{"a": {"host": "127.0.0.1", "port": 22, "username": "u", "password": "p", "commandWhitelist": ["^ls"]}}'
# Without Match exec, Include and CanonicalizeHostname, which would run programs, read files and look names up.
SSH_CONFIG = """Host a b* !c
  HostName 127.0.0.1
  Port=2222
  User "u"
  IdentityFile ~/.ssh/%h_%p
  ProxyJump u@b:22,[::1]:23
  ConnectTimeout 1m5s
Match host 127.* user u
  Ciphers +aes128-ctr
  ServerAliveInterval 5
  UserKnownHostsFile ${HOME}/known
"""
VARIABLES = {
    "SSH_HOST": "127.0.0.1",
    "SSH_NAME": "a",
    "SSH_USER": "u",
    "SSH_PORT": "22",
    "SSH_PASSWORD": "p",
    "SSH_KEY": "key",
    "SSH_HOST_KEY": "SHA256:" + "A" * 43,
    "SSH_DESCRIPTION": "The shop",
    "SSH_CWD": "/srv",
    "SSH_READONLY": "true",
    "SSH_ALLOW_COMMANDS": "ls,cat",
    "SSH_DENY_PATTERNS": r"^(?<n>a|b){1,3}\k<n>,[^]",
    "SSH_ALLOWED_PATHS": "/srv,/var/log",
    "SSH_EXEC_TIMEOUT_MS": "1500",
    "SSH_MAX_OUTPUT_BYTES": "100",
    "SSH_TIMEOUT": "0.5",
    "SSH_MCP_LOG_LEVEL": "warn",
    "MCP_SERVER_NAME": "shop",
    "MCP_PORT": "8086",
    "MCP_SECRET_PATH": "/private",
}
ENV_FILE = '# hosts\nexport BASE=/srv\nSSH_MAX_OUTPUT=5 # short\nSSH_SERVERS_FILE="${NONE:-c.yaml}"\n'
ENV_FILE += "".join(f"{name}='{value}'\n" for name, value in (VARIABLES | {"SSH_NAME": "c"}).items())
FLAGS = {
    "--host": "127.0.0.1",
    "--port": "22",
    "--username": "u",
    "--password": "p",
    "--privateKey": "key",
    "--agent": "~/agent.sock",
    "--socksProxy": "socks5://u:p%40@[::1]:1080",
    "--transport-mode": "shell",
    "--shell-ready-timeout": "1500",
    "--command-template": "sh -c <quotedCommand>",
    "--whitelist": "^ls( .*)?,^x{1,2}",
    "--allowed-remote-paths": "/srv,/tmp",
    "--allowed-local-paths": "~/deploy,out",
    "--ssh-config-file": "config",
    "--ssh-hosts": "a*,!c",
    "--log-level": "info",
}
ENTRIES = [
    "name=a,host=127.0.0.1,port=22,user=u,password=p,whitelist=^ls|^(a|b),commandTimeoutMs=900,jump=u@[::1]:23",
    '{"name": "a", "host": "::1", "user": "u", "description": "x", "tryKeyboard": true, "blacklist": ["^rm"],'
    ' "algorithms": {"kex": {"append": ["x"]}}, "allowedLocalPaths": "~/a|b", "proxy": "http://127.0.0.1:3128"}',
]
HOST_VARIABLES = {
    "ansible_host": "127.0.0.1",
    "ansible_port": "22",
    "ansible_user": "u",
    "ansible_password": "p",
    "ansible_connection": "ssh",
    "ansible_become_method": "sudo",
    "ansible_become_password": "p",
    "ansible_ssh_private_key_file": "key",
    "ansible_ssh_args": "-C -J u@b:22 -o UserKnownHostsFile=~/known -oStrictHostKeyChecking=yes",
    "ansible_ssh_extra_args": "-o 'ProxyCommand ssh -W %h:%p b'",
}
INVENTORIES = {
    "hosts.ini": "[web]\na ansible_port=22\nb ansible_password=0123\n[eu:children]\nweb\n[all:vars]\nansible_user=u\n",
    "hosts.yaml": "web:\n  hosts:\n    a: {ansible_port: 22, ansible_password: 123}\n  vars: {ansible_user: u}\n",
}

# A command line and the environment hold any bytes but NUL.
scraps_of_argv = st.sampled_from([*(scrap for scrap in ODD if "\0" not in scrap), "\udcff"])


def saved(name, text):
    path = Path(name).absolute()
    path.write_bytes(text.encode())
    path.chmod(0o600)
    return path


def damaged_values(sample, instead=st.nothing()):  # noqa: B008
    def change(name):
        return st.tuples(st.just(name), damaged([sample[name]], scraps_of_argv) | scraps_of_argv | instead)

    changes = st.lists(st.sampled_from(list(sample)).flatmap(change), min_size=1, max_size=2)
    return changes.map(lambda changed: sample | dict(changed))


def damaged_files(samples):
    return st.one_of(st.tuples(st.just(name), damaged([text])) for name, text in samples.items())


def from_file(name, text):
    return load_config(Sources(saved(name, text)))


def from_variables(variables):
    with patch.dict(os.environ, variables):
        return load_config(Sources())


def from_env_file(text, named):
    saved(".env", text)
    return from_variables({"SSH_MCP_ENV_FILE": ".env"}) if named else load_config(Sources(dialect="mcp-ssh-multi"))


def from_flags(flags):
    return load_config(Sources(flags={flag: (value,) for flag, value in flags.items()}))


def from_inventory(name, text):
    return from_flags({"--inventory": str(saved(name, text))})


def from_ansibles_answer(variables, host="a", group="web"):
    """Ansible takes a second to start, so most inputs stand in for what it would answer."""
    answer = {"_meta": {"hostvars": {host: variables}}, "all": {"children": [group]}, group: {"hosts": [host]}}
    with patch("longline.config.inventory.ask_ansible", return_value=(answer, {})):
        return from_inventory("hosts.ini", "")


def loads_or_is_refused(load, *arguments):
    """Either way, what a client or a terminal is then shown can do no harm there."""
    try:
        config = load(*arguments)
    except ConfigError as error:
        shown = [error.message, error.suggestion]
    else:
        shown = [*config.warnings, config.server_name]
        for host in config.hops():
            shown += [host.name, host.address, host.username, host.description, host.cwd or "", *host.tags]
    assert [text for text in shown if printable(text) != text] == []


@pytest.fixture(autouse=True)
def named_files(scratch_home):
    for name, text in {"key": "", "config": SSH_CONFIG.replace("Jump u@b", "Jump u@c"), "c.yaml": YAML}.items():
        saved(name, text)


def test_the_samples_load_undamaged():
    configs = [from_variables(VARIABLES), from_flags(FLAGS), from_ansibles_answer(HOST_VARIABLES)]
    configs += [from_file("d.yaml", YAML), from_file("d.json", JSON)]
    configs += [from_env_file(ENV_FILE, named) for named in (True, False)]
    configs += [from_flags({"--ssh": entry}) for entry in ENTRIES]
    configs += [from_inventory(*file) for file in INVENTORIES.items()]
    assert all("a" in config.hosts for config in configs)
    assert SshConfig(saved("config", SSH_CONFIG)).complete("a", {})["port"] == 2222


@pytest.mark.parametrize("scrap", ODD, ids=lambda scrap: ascii(scrap[:10]))
def test_each_scrap_as_the_whole_value_of_each_setting(scrap):
    for key in HOST_KEYS:
        for value in (scrap, [scrap], {"file": scrap}):
            loads_or_is_refused(from_file, "d.json", json.dumps({"servers": {"a": {key: value}}}))
    for line in SSH_CONFIG.splitlines():
        saved("odd", f"{re.split('[ =]', line.strip())[0]} {scrap}\n{SSH_CONFIG}")
        loads_or_is_refused(from_flags, {"--host": "a", "--ssh-config-file": "odd"})
    for load, sample in [(from_variables, VARIABLES), (from_flags, FLAGS), (from_ansibles_answer, HOST_VARIABLES)]:
        for name in sample if "\0" not in scrap else ():
            loads_or_is_refused(load, sample | {name: scrap})


@fuzz(damaged_files({"d.yaml": YAML, "d.json": JSON}))
def test_a_config_file_loads_or_is_refused(file):
    loads_or_is_refused(from_file, *file)


@fuzz(damaged_values(VARIABLES))
def test_variables_load_or_are_refused(variables):
    loads_or_is_refused(from_variables, variables)


@fuzz(damaged([ENV_FILE]), st.booleans())
def test_an_env_file_loads_or_is_refused(text, named):
    loads_or_is_refused(from_env_file, text, named)


@fuzz(damaged_values(FLAGS))
def test_flags_load_or_are_refused(flags):
    loads_or_is_refused(from_flags, flags)


@fuzz(damaged(ENTRIES, scraps_of_argv))
def test_an_ssh_flag_loads_or_is_refused(entry):
    loads_or_is_refused(from_flags, {"--ssh": entry})


not_text = st.sampled_from(
    [None, True, 0, 83, 1.5, [], ["a"], {}, {"__ansible_vault": "x"}, {"__ansible_unsafe": "{{"}]
)


@fuzz(damaged_values(HOST_VARIABLES, not_text | st.just("\0")), *[st.just("a") | damaged(["web"])] * 2)
def test_ansibles_answer_loads_or_is_refused(variables, host, group):
    loads_or_is_refused(from_ansibles_answer, variables, host, group)


@fuzz(damaged_files(INVENTORIES), share=0.01)
def test_an_inventory_loads_or_is_refused(file):
    loads_or_is_refused(from_inventory, *file)


@fuzz(damaged([SSH_CONFIG]))
def test_ssh_config_loads_or_is_refused(text):
    with suppress(ConfigError):
        config = SshConfig(saved("config", text))
        for alias in ["a", *config.aliases()]:
            config.complete(alias, {})


FLEET = SimpleNamespace(hosts={name: SimpleNamespace(name=name, tags=["web"]) for name in ("web1", "web2", "db")})


@fuzz(soup("web", "1", "db", "tag:", "*", "[", "]", "[z-a]", "-", "^", *ODD))
def test_a_selector_names_only_registered_hosts_and_each_once(selector):
    with suppress(HostNotFound, InvalidArgument):
        names = [host.name for host in select(FLEET, selector)]
        assert 0 < len(names) == len(set(names) & FLEET.hosts.keys())


long_names = soup(b"1", b" ", b"\xff", b"9" * 5000).map(lambda links: string(b"-rw-r--r-- " + links + b" u g 1 Jan f"))
fields = st.sampled_from([u32(0), u32(1), u32(15), u32(1 << 31), b"\xff" * 4, attributes(size=1, mode=0o644)])


@fuzz(st.sampled_from([b"", u32(1) + string(b"f")]), st.lists(long_names | fields | st.binary(max_size=9), max_size=8))
def test_an_sftp_packet_is_read_or_is_called_malformed(start, pieces):
    for read in (Packet.entries, Packet.stat, Packet.first_name, Packet.numbers):
        with suppress(struct.error):
            read(Packet(memoryview(start + b"".join(pieces))))
