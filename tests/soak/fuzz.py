"""`make fuzz`: each parser gets generated input for SECONDS. Commands are data for the guard: none is ever run."""

import os
import struct
from contextlib import suppress
from itertools import count
from pathlib import Path
from time import monotonic
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from longline.config.load import Sources, load_config
from longline.config.ssh_config import SshConfig
from longline.core.errors import CommandRefused, ConfigError, HostNotFound, InvalidArgument
from longline.guard.classify import classify
from longline.service.selection import select
from longline.shell.cleaning import Cleaner, clean
from longline.shell.framing import Fence, Gate
from longline.shell.screen import Screen
from longline.ssh.sftp_wire import Packet, attributes, string, u32
from tests.commands.test_text import awkward, chunked
from tests.guard.test_cases import COMMANDS
from tests.guard.test_parser import INVALID, RUNS

SECONDS = float(os.environ.get("FUZZ_SECONDS", "10"))
SEED = int(os.environ.get("SEED", "1"))
BATCH = 100

cuts = st.lists(st.integers(0, 500), max_size=6)
ODD = ["", " ", "\t", "\n", "\r\n", "\0", "\ufeff", "²", "é", "-1", "0", "9" * 5000, "1e999", "nan", "~", "~no/"]
ODD += [*"\"'\\[]{}:,#%*?!=&|<>@/", "${", "%h", "null", "true", "[]", "{}", "[" * 2000, "&a ", "*a", "!!binary "]


def fuzz(*strategies):
    """Turns a property into a test that tries it until the time is up. One input may take two seconds."""

    def decorate(holds):
        def test():
            give_up = monotonic() + SECONDS
            for batch in count(1):

                @seed(f"{SEED} {batch}")
                @settings(max_examples=BATCH, deadline=2000, database=None, suppress_health_check=list(HealthCheck))
                @given(st.tuples(*strategies))
                def attempt(arguments):
                    holds(*arguments)

                attempt()
                if monotonic() > give_up:
                    break
            print(f"\n{holds.__name__}: {batch * BATCH} inputs")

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
            screen.draw(5)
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


def saved(name, text):
    path = Path(name).absolute()
    path.write_bytes(text.encode())
    path.chmod(0o600)
    return path


@pytest.mark.parametrize(("name", "text"), [("c.yaml", YAML), ("c.json", JSON)], ids=["yaml", "json"])
def test_the_samples_load_undamaged(name, text):
    assert "a" in load_config(Sources(saved(name, text))).hosts
    assert SshConfig(saved("config", SSH_CONFIG)).complete("a", {})["port"] == 2222


@fuzz(st.tuples(st.just("c.yaml"), damaged([YAML])) | st.tuples(st.just("c.json"), damaged([JSON])))
def test_a_config_file_loads_or_is_refused(file):
    with suppress(ConfigError):
        load_config(Sources(saved(*file)))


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
