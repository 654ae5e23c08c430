"""`longline audit` and `longline approve`, as a person runs them."""

import json
import os
import pty
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest

from longline.config.folders import make_state_folder
from longline.store.approvals import Claim, Request
from longline.store.audit import Entry
from longline.store.database import Store
from tests.rig import LONGLINE, connect

ENTRY = Entry("editor", "local", "web", "ssh_exec", "uptime", "read", "uptime", "allowed")
REQUEST = Request("digest", "local", "editor", ("web",), "ssh_exec", "touch f", "it writes")
TRICKS = "ls\x1b[2J\r\x9b\u202e\U000e0041[red]x[/red]\n2027-01-01 forged" + " " * 500 + "\n" * 99 + "y" * 900 + " END"


@pytest.fixture
def store():
    with closing(Store(make_state_folder())) as store:
        yield store


def longline(*args, stdin=""):
    return subprocess.run([LONGLINE, *args], input=stdin, capture_output=True, text=True)


def audited(*args):
    done = longline("audit", "--json", *args)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@contextmanager
def running(*args, stdin=subprocess.DEVNULL):
    with subprocess.Popen([LONGLINE, *args], stdin=stdin, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def approve_in_terminal(answers, *args, typed_ahead=""):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed_ahead.encode())
    screen = ""
    with running("approve", *args, stdin=terminal) as process:
        for number, answer in enumerate(answers, 1):
            while screen.count("[skip]:") < number:
                screen += (char := process.stdout.read(1))
                assert char, screen
            os.write(keyboard, f"{answer}\n".encode())
        screen += process.stdout.read()
        assert process.wait() == 0
    os.close(keyboard)
    os.close(terminal)
    return screen


def test_an_empty_store_needs_no_config():
    assert "Nothing" in longline("audit").stdout
    assert "Nothing" in longline("approve").stdout
    assert audited() == []


def test_filters(store):
    changes = ({}, {"host": "db1"}, {"tool": "ssh_upload"}, {"caller": "ci"}, {"decision": "refused"})
    store.audit.record([replace(ENTRY, **change) for change in (*changes, {"request": "x" * 900 + "100%" + "x" * 900})])
    store.audit.conclude(3, "REMOTE_PATH_NOT_ALLOWED", None, 0.1)
    for args, ids in {
        "--host db*": [2],
        "--tool ssh_upload": [3],
        "--caller ci": [4],
        "--refused": [3, 5],
        "--text %": [6],
        "--host web -n 2": [5, 6],
        "--since 1h": [1, 2, 3, 4, 5, 6],
        "--since 2999-01-01": [],
    }.items():
        assert [row["id"] for row in audited(*args.split())] == ids, args
    assert "such as 30m" in longline("audit", "--since", "lately").stderr


def test_follow_shows_a_request_and_then_its_outcome(store):
    store.audit.record([ENTRY])
    with running("audit", "--follow", "--json") as process:

        def next_row():
            row = json.loads(process.stdout.readline())
            return row["id"], row["outcome"]

        assert next_row() == (1, None)
        store.audit.record([ENTRY])
        assert next_row() == (2, None)
        store.audit.conclude(1, "signal KILL", None, 2)
        assert next_row() == (1, "signal KILL")


@pytest.mark.parametrize("args", [["audit"], ["approve", "--list"]])
def test_the_models_text_stays_text(store, args):
    store.audit.record([replace(ENTRY, request=TRICKS, stdin=TRICKS, client="a\nb\x1b")])
    store.approvals.ask(replace(REQUEST, shown=TRICKS, reason=TRICKS, client="a\nb\x1b"))
    screen = longline(*args).stdout
    assert all(char.isprintable() for char in screen.replace("\n", ""))
    assert all(words in screen for words in ("[red]x[/red]", "| 2027-01-01 forged [500 spaces]", "98 blank", " END"))
    assert max(map(len, screen.splitlines())) <= 120


def test_approving_needs_a_terminal_and_denying_does_not(store):
    id_ = store.approvals.ask(REQUEST)
    refused = longline("approve", id_, stdin="y\n")
    assert (refused.returncode, "not a terminal" in refused.stderr) == (1, True)
    assert longline("approve", "--deny", id_).returncode == 0
    assert store.approvals.claim("digest") == Claim(id_, False)
    assert "is not waiting" in longline("approve", "--deny", id_).stderr
    assert [(row["decision"], row["rule"]) for row in audited()] == [("denied", id_)]


def test_each_request_is_asked_about_after_it_is_shown(store):
    ids = [store.approvals.ask(replace(REQUEST, digest=name, shown=f"touch {name}")) for name in "abc"]
    screen = approve_in_terminal(["n", "y", ""], typed_ahead="y\n")
    assert all(f"| touch {name}\n" in screen for name in "abc")
    assert [store.approvals.claim(name) for name in "abc"] == [Claim(ids[0], False), Claim(ids[1], True), None]


async def test_a_session_is_on_record(host):
    async with connect({"web": host.entry(), "db": host.entry(mode="ask"), "ro": host.entry(mode="strict")}) as agent:
        await agent.run("exit 3", host="web")
        await agent.error("ssh_read_file", host="web", path="absent")
        await agent.error("ssh_exec", host="ro", command="touch f")
        await agent.error("ssh_exec", host="db", command="touch f")
        assert "touch f" in approve_in_terminal(["y"])
        await agent.run("touch f", host="db")
    assert [(row["host"], row["decision"], row["outcome"], row["exit"]) for row in audited()] == [
        ("web", "allowed", "exit", 3),
        ("web", "allowed", "FILE_NOT_FOUND", None),
        ("ro", "refused", None, None),
        ("db", "asked", None, None),
        ("db", "approved", "decided", None),
        ("db", "approved", "exit", 0),
    ]
    assert "exit 3" in longline("audit").stdout


async def test_calls_that_start_nothing_are_on_record_too(embedded):
    async with connect({"web": embedded.entry()}) as agent:
        run = (await agent.run("seq 20000")).id
        await agent.call("ssh_hosts")
        await agent.call("ssh_output", run=run, grep="^7$")
        await agent.error("ssh_output", run="run-0")
        await agent.error("ssh_terminal", terminal="term-0", text="plum-tart-9")
        await agent.call("ssh_close", id="web")
    assert [(row["tool"], row["request"], row["decision"], row["outcome"]) for row in audited()][1:] == [
        ("ssh_hosts", "", "allowed", "done"),
        ("ssh_output", f"run={run} grep=^7$", "allowed", "done"),
        ("ssh_output", "run=run-0", "allowed", "ID_NOT_FOUND"),
        ("ssh_terminal", "terminal=... text=...", "refused", None),
        ("ssh_close", "disconnect", "allowed", "done"),
    ]


async def test_what_cannot_be_recorded_is_not_sent(recorder):
    (make_state_folder() / "longline.db").write_text("damaged" * 100)
    async with connect({"web": recorder.entry()}) as agent:
        assert (await agent.error("ssh_exec", command="touch f"))["code"] == "STORE_FAILED"
    assert recorder.logins() == 0


async def test_closing_needs_no_store(embedded):
    async with connect({"web": embedded.entry()}) as agent:
        session = (await agent.call("ssh_session")).split()[0]
        with closing(sqlite3.connect(make_state_folder() / "longline.db")) as other:
            other.execute("BEGIN IMMEDIATE")
            assert "Closed" in await agent.call("ssh_close", id=session)
        assert "is not in the audit" in agent.log()
