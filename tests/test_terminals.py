"""Terminals, driven as a model would. What must be refused goes only to a server that runs nothing."""

import os
import random
import re
import sys
import time
from contextlib import suppress
from pathlib import Path
from unittest.mock import AsyncMock

import asyncssh
import pytest
from mcp import types

from longline.commands.terminal import Terminal
from longline.service.terminals import TerminalHandle
from longline.shell.screen import MAX_BACKLOG_CHARS, Screen
from longline.shell.screen_grid import KEPT_ROWS, MAX_CELL_CHARS
from longline.shell.screen_text import read_lines
from longline.shell.terminal_foreground import takes_text
from tests.rig import Recorder, alive, connect, hold_expiry, need, until, write_config

SECRET = "Kettle41-on-the-hob"
AT_PROMPT = r"[$#]\Z"


class Keyboard:
    def __init__(self, agent, first):
        self.agent, self.first, self.id = agent, first, re.match(r"running (term-\w+)", first)[1]

    async def __call__(self, text="", **arguments):
        reply = await self.agent.call("ssh_terminal", terminal=self.id, text=text, **arguments)
        assert "until has not matched" not in reply
        return reply

    async def shows(self, pattern):
        """Look again and again. Unlike `until`, this sees the whole reply, old screen and echo included."""

        async def look():
            reply = await self(wait=0)
            return re.search(pattern, reply) and reply

        return await until(look)

    async def last(self, text="", **arguments):
        """Type, and wait for the program's end."""
        reply = await self.agent.call("ssh_terminal", terminal=self.id, text=text, until="never shown", **arguments)
        return reply.removesuffix("\n[longline: until has not matched]")

    async def error(self, text="", **arguments):
        return await self.agent.error("ssh_terminal", terminal=self.id, text=text, **arguments)


async def opened(agent, command=None, **arguments):
    return Keyboard(agent, await agent.call("ssh_terminal", command=command, **arguments))


class Listener(Recorder):
    """Shows a prompt, echoes and records keys, and runs nothing."""

    async def handle(self, session):
        session.stdout.write(b"$ ")
        with suppress(asyncssh.Error):
            while data := await session.stdin.read(65536):
                self.input += data
                session.stdout.write(data.replace(b"\r", b"\r\nok\r\n$ "))
        session.exit(0)

    def entry(self, **extra):
        return super().entry(transport="plain", **extra)


@pytest.fixture
def listener(make_embedded):
    return make_embedded(Listener)


async def test_prompts_and_a_password_that_stays_out_of_the_audit(host):
    script = """bash -c 'read -p "Name: " n; read -sp "Password: " p; echo; echo "$n has ${#p} in $PWD"; exit 3'"""
    async with connect({"web": host.entry()}) as agent:
        type_ = await opened(agent, script, cwd="/usr", until="Name: $")
        assert "Enter was not pressed" in await type_("Ada")
        await type_(keys="enter", until="Password")
        assert await type_.last("plum-tart-9\n") == "exit 3\nName: Ada\nPassword:\nAda has 11 in /usr"
        assert (await type_.error("x"))["code"] == "SESSION_LOST"
        stored = b"".join(path.read_bytes() for path in Path(os.environ["LONGLINE_HOME"]).rglob("*") if path.is_file())
        assert b"Ada" in stored
        assert b"plum-tart" not in stored + agent.log().encode()


async def test_until_ignores_the_old_screen_and_the_echo(sshd):
    async with connect({"web": sshd.entry()}) as agent:
        type_ = await opened(agent, until="[$#] $")
        for count in (1, 2):
            assert (await type_("sleep 0.5; echo done\n", until="done")).split("\n").count("done") == count
            await type_.shows(AT_PROMPT)
        assert "not matched" in await agent.call("ssh_terminal", terminal=type_.id, until="done", wait=0.1)
        assert "late" in (await type_("sleep 0.6; echo late\n", wait=30)).split("\n")
        await type_.shows(AT_PROMPT)
        reply = await type_("seq 100\n", until="^100$")
        assert re.findall(r"(?m)^\d+$", reply) == [str(number) for number in range(1, 101)]
        assert "scrolled off" in reply
        assert "scrolled off" not in await type_()


async def test_a_python_repl(sshd):
    async with connect({"web": sshd.entry()}) as agent:
        type_ = await opened(agent, f"LC_ALL=C.UTF-8 {sys.executable} -q", until=">>> ")
        await type_("su = 6 * 7\n", until=">>> ")
        assert "\n漢字 42\n" in await type_("print('漢字', su)\n", until="42\n>>>")
        assert (await type_(keys="up enter", until="42\n>>>")).count("漢字 42") == 2
        assert (await type_.last(keys="ctrl-d")).startswith("exit 0")


async def test_top_and_less(sshd):
    need("top"), need("less")
    (sshd.home / "long").write_text("".join(f"row {number}\n" for number in range(500)))
    async with connect({"web": sshd.entry()}) as agent:
        top = await opened(agent, "top", until="PID +USER")
        assert "load average" in top.first
        assert (await top.last("q")).startswith("exit 0")
        type_ = await opened(agent, until="[$#] $")
        assert "less long" not in await type_("less long\n", until="row 48")
        assert (await type_(keys="down down", until="row 50")).split("\n")[1] == "row 2"
        assert "row 499" in await type_("G", until="row 499")
        back = await type_("q", until="[$#] $")
        assert "less long" in back
        assert "row" not in back


async def test_prose_in_vi_is_not_taken_for_commands(sshd):
    need("vi")
    prose = "Notes\nsudo is what we don't use here.\nsu is no better.\n"  # harmless even if a shell were to get it
    async with connect({"web": sshd.entry(allow_sudo=False)}) as agent:
        type_ = await opened(agent, until="[$#] $")
        await type_("vi -u NONE -N notes\n", until="New")
        await type_(f"i{prose}end")
        await type_.shows("cursor at line 4, column 4")
        await type_(keys="esc")
        await type_(":wq\n", until="[$#] $")
    assert (sshd.home / "notes").read_text() == f"{prose}end\n"


async def test_secrets_are_masked_across_rows(sshd):
    (sshd.home / "wrapped").write_text(f"{'x' * 190}{SECRET}\n")
    (sshd.home / "cut").write_text(f"{'x' * 190}{SECRET[:10]}\n{SECRET[10:]}\n")
    async with connect({"web": sshd.entry(sudo_password=SECRET)}) as agent:
        for command in ("cat wrapped", "cat cut", "cat wrapped; seq 48", "less wrapped", "vi -u NONE wrapped"):
            reply = await agent.call("ssh_terminal", command=command, until="masked")
            assert "x[longline-masked:secret]" in reply
            assert "Kettle" not in reply
            assert "hob" not in reply


async def test_a_flood_can_be_watched_and_stopped(sshd):
    async with connect({"web": sshd.entry()}) as agent:
        type_ = await opened(agent, until="[$#] $")
        await type_("yes\n", until="^y$")
        assert len(await type_(wait=1)) < 8000
        assert len(await type_.shows("scrolled away")) < 8000
        assert (await agent.run("echo here")).stdout == "here"
        await type_(keys="ctrl-c", until="[$#] $")
        await type_("seq 200000\n", until="^100000$")
        one_line = await agent.call("ssh_terminal", command="seq 30000 | tr '\\n' ,", until="30000,")
        assert one_line.endswith("29999,30000,")
        assert len(one_line) < 17_000


@pytest.mark.parametrize(("kind", "expire"), [("sshd", False), ("dropbear", False), ("sshd", True)])
async def test_its_processes_end_with_it(request, kind, expire, monkeypatch):
    allow_expiry = hold_expiry(monkeypatch, TerminalHandle, 0.2)
    async with connect({"web": request.getfixturevalue(kind).entry()}) as agent:
        type_ = await opened(agent, "sh", until="[$#] $")
        reply = await type_("(trap '' HUP; sleep 300) & echo pids $$ $!; sleep 300\n", until=r"pids \d+ \d+")
        pids = re.search(r"pids (\d+) (\d+)", reply).groups()
        assert all(map(alive, pids))
        if expire:
            allow_expiry()
        else:
            assert "It was stopped" in await agent.call("ssh_close", id=type_.id)
        await until(lambda: not any(map(alive, pids)))


async def test_output_keeps_it_open_but_not_for_ever(sshd, monkeypatch):
    monkeypatch.setattr(TerminalHandle, "idle_limit_s", 3)
    monkeypatch.setattr("longline.service.terminals.MAX_UNWATCHED_S", 5)
    async with connect({"web": sshd.entry()}) as agent:
        script = "echo pid $$.; while echo more; do sleep 0.1; done"
        await agent.run("true")
        began = time.monotonic()
        pid = re.search(r"pid (\d+)", await agent.call("ssh_terminal", command=script, until=r"pid \d+\."))[1]
        await until(lambda: not alive(pid))
        assert time.monotonic() - began > 5


async def test_sudo(sshd, make_account):
    account = make_account(password=SECRET, sudo="password")
    async with connect({"web": account.entry(sshd, sudo_password=SECRET)}) as agent:
        type_ = await opened(agent, sudo=True, until="# $")
        pid = re.search(r"root (\d+)", await type_("echo $(id -un) $$\n", until=r"root \d+"))[1]
        await agent.call("ssh_close", id=type_.id)
        assert not alive(pid)


async def test_a_lost_connection_is_told(sshd, make_relay):
    relay = make_relay(sshd)
    async with connect({"web": relay.entry()}) as agent:
        type_ = await opened(agent, "echo last words; cat", until="words")
        relay.cut()
        error = await type_.error(until="never shown")
        assert (error["code"], error["output"]) == ("SESSION_LOST", "last words")


async def test_what_the_guard_refuses_is_not_typed(listener):
    cases = [
        ["rm -rf /\n"],
        ["rm -r", "f /", "\n"],
        ["rm -rf \\\n", "/\n"],
        ["rm -rf /x\x7f\n"],
        ["echo \x15reboot\n"],
        ["cat <<E\n\x03reboot\n"],
        ["m -rf /\x01r\n"],
        ["cd /\n", "rm -rf *\n"],
        ["sudo id\n"],
        ["drop ta", "ble users;\n"],
    ]
    async with connect({"web": listener.entry(allow_sudo=False, deny_patterns=["drop table"])}) as agent:
        for *earlier, last in cases:
            type_, before = await opened(agent, until=r"\$"), len(listener.input)
            for text in earlier:
                await type_(text, wait=0)
            assert (await type_.error(last))["code"] == "COMMAND_REFUSED", last
            await type_(".", wait=0)  # arrives after anything that was sent
            await until(lambda before=before: listener.input[before:].endswith(b"."))
            assert listener.input[before:].decode() == "".join(earlier).replace("\n", "\r") + "."


async def test_an_editor_takes_prose_but_not_what_leaves_it(listener, monkeypatch):
    monkeypatch.setattr(Terminal, "takes_text", AsyncMock(return_value=True))
    async with connect({"web": listener.entry()}) as agent:
        type_ = await opened(agent, until=r"\$")
        await type_("iSteps\nreboot the host\nend", keys="esc")
        for text in (":wq\nreboot\n", ":!reboot\n", "\x1areboot\n", "\nexit()\nreboot\n"):
            assert (await type_.error(text))["code"] == "COMMAND_REFUSED"
        await until(lambda: listener.input.endswith(b"\x1b"))
    assert listener.input.count(b"reboot") == 1


async def test_ordinary_shell_work_is_typed(listener):
    async with connect({"web": listener.entry()}) as agent:
        type_ = await opened(agent, until=r"\$")
        await type_("echo ", wait=0)
        await type_.shows(r"\$ echo")  # until the screen confirms it, the guard doubts the start of the line
        for text in ("reboot\n", "D=/tmp/build\n", "rm -rf $D/\n", "cat >f <<E\nreboot\nE\n"):
            await type_(text, wait=0)
            await type_.shows(re.escape(text.split("\n")[-2]) + r"\nok\n\$\Z")
        assert "history" in (await type_.error(keys="up enter"))["message"]
        assert "no key" in (await type_.error(keys="hello"))["message"]
        assert (await agent.error("ssh_terminal", command="reboot"))["code"] == "COMMAND_REFUSED"


async def test_a_tighter_policy_binds_new_and_open_terminals(listener):
    limits = [{"mode": "readonly"}, {"mode": "strict"}, {"allow_commands": ["ls"]}, {"allow_patterns": ["^ls"]}]
    async with connect({"web": listener.entry()}) as agent:
        type_ = await opened(agent, until=r"\$")
        for limit in limits:
            write_config(agent.config_file, {"web": listener.entry(**limit)})
            for error in (await type_.error("ls\n"), await agent.error("ssh_terminal", command="ls")):
                assert error["code"] == "COMMAND_REFUSED"
                assert limit.get("mode", next(iter(limit))) in error["message"]
        assert (await type_()).endswith("$")
        assert not listener.input


async def test_in_ask_mode_each_typing_is_approved(listener):
    asked = []

    async def person(context, params):
        asked.append(params.message)
        return types.ElicitResult(action="accept" if len(asked) < 3 else "decline")

    async with connect({"web": listener.entry(mode="ask")}, elicitation_callback=person) as agent:
        type_ = await opened(agent, until=r"\$")
        await type_("touch a")
        await type_.shows("touch a")
        assert (await type_.error(keys="enter"))["code"] == "APPROVAL_REQUIRED"
    assert listener.input == b"touch a"
    assert all(words in asked[2] for words in ("<enter>", "touch a"))


def test_only_an_innermost_editor_or_repl_takes_prose():
    shell = "10 1 10 20 bash\n"
    assert takes_text(shell + "20 10 20 20 sudo\n21 20 21 21 vim.basic\n30 10 30 20 sleep", 10)
    for rest in ("20 10 20 20 ssh", "20 10 20 20 vim\n21 20 20 20 sh", "30 10 30 20 vim", ""):
        assert not takes_text(shell + rest, 10)


def shown(screen):
    while not screen.draw(1):
        pass
    return "\n".join(line.text for line in read_lines(screen.rows(), str)).rstrip()


def test_queries_wide_characters_and_sequences_cut_anywhere():
    data = "\x1b]0;title\x07\x1b[?4m\x1b[38:5:1m漢字e\u0301\x1b[6n\x1b[c\x1bP+q\x1b\\\r\n\x1b(0q\x1b(B123456漢".encode()
    for cut in range(len(data)):
        answers = []
        screen = Screen(8, 4, answers.append)
        screen.feed(data[:cut])
        shown(screen)
        screen.feed(data[cut:])
        assert shown(screen) == "漢字e\u0301\n─123456漢"
        assert answers == ["\x1b[1;6R", "\x1b[?1;2c"]


@pytest.mark.parametrize("seed", range(8))
def test_no_output_breaks_or_grows_the_screen(seed):
    chance = random.Random(seed)

    def piece():
        numbers = ";".join(chance.choices(["", "0", "1", "2", "4", "6", "7", "1049", "9" * 30], k=chance.randrange(4)))
        sequence = f"\x1b[{chance.choice(['', '', '?', '>'])}{numbers}{chr(chance.randrange(64, 127))}"
        text = chance.choice(["漢", "\u0301" * 20, "word " * 5, "\r\n", "\t", "\b", "\x1b]", "\x1b[" + "1" * 200])
        escape = f"\x1b{chr(chance.randrange(32, 127))}"
        return chance.choice(
            [sequence.encode(), sequence.encode(), text.encode(), escape.encode(), chance.randbytes(4)]
        )

    screen = Screen(20, 6, lambda answer: None)
    for _ in range(300):
        screen.feed(b"".join(piece() for _ in range(20)))
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", shown(screen) + screen.cursor_line())
        grid = screen.grid
        assert 0 <= grid.cursor.y < 6
        assert 0 <= grid.cursor.x <= 20
        assert len(grid.buffer) <= 8
        assert all(len(row) <= 22 for row in grid.buffer.values())
        assert all(len(cell.data) <= MAX_CELL_CHARS for row in grid.buffer.values() for cell in row.values())
        assert len(grid.history) <= KEPT_ROWS
        assert len(grid.savepoints) <= 1
    assert screen.feed(b"\x1b]" + b"x" * 4 * MAX_BACKLOG_CHARS)
    screen.feed(b"\x07\x1bcwell")
    assert shown(screen) == "well"


async def test_closing_does_not_let_a_shell_go_on_with_its_line(host):
    async with connect({"web": host.entry()}) as agent:
        type_ = await opened(agent, "bash --norc", until="[$#] ?$")
        await type_("sh -c 'echo be\"\"gun; sleep 60'; : > late\n", until="begun")
        await agent.call("ssh_close", id=type_.id)
    assert not (host.home / "late").exists()
