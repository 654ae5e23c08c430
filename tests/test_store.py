"""The state file: shared by processes, bounded, and honest about its failures."""

import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace

import pytest

from longline.core.errors import InvalidArgument, LimitReached, StoreFailed
from longline.store import approvals, connection, retention
from longline.store.approvals import Claim, Request
from longline.store.audit import Entry, Query
from longline.store.database import FILE_NAME, Store

ENTRY = Entry("client", "local", "web", "ssh_exec", "touch f", "write", "touch", "allowed")
REQUEST = Request("digest", "local", "client", ("web", "db"), "ssh_exec", "touch f", "it writes")
PRELUDE = f"""
import pathlib, sys
from longline.store import connection
from longline.store.audit import Entry
from longline.store.database import Store
connection.PATIENCE_S = 60  # on a busy machine, one that holds the lock may get no turn for a while
store, entry = Store(pathlib.Path(sys.argv[1])), {ENTRY!r}
print("ready", flush=True)
input()
"""


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path)) as store:
        yield store


def rows(store):
    return store.audit.read(Query(), 0, store.audit.last_id(), 100_000)


def at_once(folder, count, code):
    command = [sys.executable, "-c", PRELUDE + code, folder]
    children = [subprocess.Popen(command, stdin=-1, stdout=-1, text=True) for _ in range(count)]
    for child in children:
        assert child.stdout.readline() == "ready\n"
    for child in children:
        print(file=child.stdin, flush=True)
    return children


def pruned(store, folder):
    store.close()
    with closing(connection.Connection(folder / FILE_NAME)) as other:
        retention.prune(other)
    return rows(store)


def test_the_file_is_made_on_first_use_and_is_private(store, tmp_path):
    assert not list(tmp_path.iterdir())
    first, _ = store.audit.record([ENTRY, replace(ENTRY, host="db", sudo=True, stdin="nul\0 \udc80")])
    store.audit.conclude(first, "exit", 3, 0.5)
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}
    assert [(row.entry, row.outcome, row.exit, row.seconds) for row in rows(store)] == [
        (ENTRY, "exit", 3, 0.5),
        (replace(ENTRY, host="db", sudo=True, stdin="nul\0 \\udc80"), None, None, None),
    ]


def test_processes_that_create_it_at_once_lose_nothing(store, tmp_path):
    code = "for _ in range(100): store.audit.conclude(*store.audit.record([entry]), 'done', None, 1)"
    for child in at_once(tmp_path, 6, code):
        child.communicate()
        assert child.returncode == 0
    assert [row.outcome for row in rows(store)] == ["done"] * 600


def test_what_was_recorded_survives_a_kill(store, tmp_path):
    (child,) = at_once(tmp_path, 1, "while True: print(store.audit.record([entry] * 3)[-1], flush=True)")
    confirmed = [int(child.stdout.readline()) for _ in range(200)][-1]
    child.kill()
    child.communicate()
    assert len(rows(store)) >= confirmed
    assert len(rows(store)) % 3 == 0
    assert store.audit.record([ENTRY])[0] > confirmed


def test_one_process_gets_an_approval(store, tmp_path):
    assert store.approvals.decide(store.approvals.ask(REQUEST), True)
    children = at_once(tmp_path, 4, "print(bool(store.approvals.claim('digest')))")
    assert sorted(child.communicate()[0].strip() for child in children) == ["False", "False", "False", "True"]


@pytest.mark.parametrize("approved", [True, False])
def test_an_approval_is_decided_once_and_used_once(store, approved):
    id_ = store.approvals.ask(REQUEST)
    assert store.approvals.ask(REQUEST) == id_
    assert [(pending.id, pending.request) for pending in store.approvals.pending()] == [(id_, REQUEST)]
    assert store.approvals.claim("digest") is None
    assert store.approvals.decide(id_, approved)
    assert not store.approvals.decide(id_, not approved)
    assert store.approvals.pending() == []
    assert [store.approvals.claim(digest) for digest in ("other", "digest", "digest")] == [
        None,
        Claim(id_, approved),
        None,
    ]
    assert store.approvals.ask(REQUEST) != id_


def test_approvals_expire(store, monkeypatch):
    def at(minutes, start=time.time()):  # noqa: B008
        monkeypatch.setattr(time, "time", lambda: start + minutes * 60)

    at(0)
    ignored, used, late = (store.approvals.ask(replace(REQUEST, digest=digest)) for digest in "abc")
    at(9)
    assert all(store.approvals.decide(id_, True) for id_ in (used, late))
    at(18)
    assert not store.approvals.decide(ignored, True)
    assert store.approvals.pending() == []
    assert store.approvals.claim("b")
    at(20)
    assert not store.approvals.claim("c")


def test_approvals_are_capped(store):
    for number in range(approvals.MAX_PENDING):
        store.approvals.ask(replace(REQUEST, digest=str(number)))
    with pytest.raises(LimitReached):
        store.approvals.ask(REQUEST)
    with pytest.raises(InvalidArgument, match="too long to review"):
        store.approvals.ask(replace(REQUEST, shown="x" * (approvals.MAX_SHOWN_CHARS + 1)))
    assert store.approvals.ask(replace(REQUEST, caller="another")).startswith("apr-")


def test_a_migration_keeps_the_rows_and_an_older_longline_keeps_off(store, tmp_path, monkeypatch):
    store.audit.record([ENTRY])
    with monkeypatch.context() as patch, closing(Store(tmp_path)) as newer:
        patch.setattr(connection, "MIGRATIONS", (*connection.MIGRATIONS, ("CREATE TABLE later (id)",)))
        assert [row.entry for row in rows(newer)] == [ENTRY]
    with pytest.raises(StoreFailed, match="newer Longline"):
        store.audit.record([ENTRY])
    store.close()
    before = (tmp_path / FILE_NAME).read_bytes()
    with pytest.raises(StoreFailed, match="newer Longline"):
        store.audit.record([ENTRY])
    assert (tmp_path / FILE_NAME).read_bytes() == before


def test_a_damaged_file_is_named_and_kept(store, tmp_path):
    (tmp_path / FILE_NAME).write_text("not a database\n" * 100)
    with pytest.raises(StoreFailed, match=f"{FILE_NAME}: file is not a database"):
        store.audit.record([ENTRY])
    assert (tmp_path / FILE_NAME).read_text() == "not a database\n" * 100
    (tmp_path / FILE_NAME).unlink()
    assert store.audit.record([ENTRY]) == [1]


def test_a_full_disk_records_all_or_nothing(store):
    with store.together() as db:
        db.execute("PRAGMA max_page_count = 20")
    with pytest.raises(StoreFailed, match="disk is full"):
        store.audit.record([ENTRY, replace(ENTRY, request="x" * 200_000)])
    assert rows(store) == []


def test_a_held_lock_is_an_error_and_not_a_hang(store, tmp_path):
    assert rows(store) == []
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreFailed, match="locked"):
            store.audit.record([ENTRY])
    assert store.audit.record([ENTRY]) == [1]


def test_floods_of_reads_and_refusals_cost_no_change_its_row(store, tmp_path, monkeypatch):
    monkeypatch.setattr(retention, "MAX_ROWS", 10)
    store.audit.record([ENTRY])
    store.audit.record([replace(ENTRY, risk="read"), replace(ENTRY, decision="refused")] * 600)
    assert [row.id for row in pruned(store, tmp_path)] == [1, *range(1192, 1202)]


def test_long_commands_are_whole_until_room_runs_out_and_keep_their_ends(store, tmp_path, monkeypatch):
    monkeypatch.setattr(retention, "MAX_LONG_TEXT_BYTES", 300_000)
    entry = replace(ENTRY, request="start " + "é" * 100_000 + "; the end")
    store.audit.record([entry])
    store.audit.record([entry] * 5)
    old, *new = (row.entry.request for row in pruned(store, tmp_path))
    assert new == [entry.request] * 5
    assert old.startswith("start é")
    assert "bytes not kept" in old
    assert old.endswith("é; the end")


def test_old_rows_go_without_being_asked(store, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: 1e9)
        store.audit.record([ENTRY])
        store.close()
    with closing(Store(tmp_path)) as later:
        later.audit.record([ENTRY])
    assert [row.id for row in rows(store)] == [2]
