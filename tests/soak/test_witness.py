"""Each check of the soak fails when it is shown the fault that it is for."""

import os
import socket
import sqlite3
import subprocess
from contextlib import closing

import pytest

from longline.commands.command import NOT_STARTED, STOPPED
from tests.rig import until
from tests.rig.machine import started_through
from tests.soak.witness import Witness


@pytest.fixture
def witness(tmp_path):
    return Witness(tmp_path / "ledger", "hush-hush")


def found(witness):
    witness.close()
    return {kind for kind, _ in witness.faults}


def error(message):
    return {"message": message, "retriable": False}


@pytest.mark.parametrize(
    ("ledger", "claim", "faults"),
    [
        ("t\n", lambda w: w.exited("t", "exit 3\nout", 3, "out"), set()),
        ("t\nt\n", lambda w: w.failed("t", error("The command may have run.")), {"twice"}),
        ("", lambda w: w.exited("t", "exit 3\nout", 3, "out"), {"ran"}),
        ("t\n", lambda w: w.exited("t", "exit 0\nout", 3, "out"), {"output"}),
        ("t\n", lambda w: w.exited("t", "exit 3\nou", 3, "out"), {"output"}),
        ("t\n", lambda w: w.failed("t", error(NOT_STARTED)), {"not started"}),
        ("t {pid}\n", lambda w: w.failed("t", error(STOPPED)), {"stopped"}),
        ("", lambda w: w.took(15, 4, "a call"), {"deadline"}),
        ("", lambda w: w.text("it is hush-hush", "a reply"), {"secret"}),
        ("", lambda w: w.text("Traceback (most recent call last)", "the log"), {"bug"}),
    ],
)
def test_a_false_claim_is_caught(witness, ledger, claim, faults):
    witness.ledger.write_text(ledger.format(pid=os.getpid()))
    claim(witness)
    assert found(witness) == faults


def test_half_a_file_is_caught(witness, tmp_path):
    (tmp_path / "f").write_bytes(b"who")
    witness.may_hold(tmp_path / "f", b"whole")
    witness.wrote(tmp_path / "f", b"whole")
    assert found(witness) == {"torn", "written"}


def test_a_damaged_or_telling_store_is_caught(witness, tmp_path):
    with closing(sqlite3.connect(tmp_path / "db")) as connection:
        connection.execute("CREATE TABLE t AS SELECT 'hush-hush'")
    witness.store(tmp_path)
    assert found(witness) == {"secret"}
    os.truncate(tmp_path / "db", 200)
    witness.store(tmp_path)
    assert "store" in found(witness)


async def test_leaks_are_caught(witness):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        await witness.nothing_left("web", os.getpid(), [port])
        assert not found(witness)
        login = os.environ | {"SSH_CONNECTION": f"127.0.0.1 1 127.0.0.1 {port}"}
        with (
            socket.create_connection(("127.0.0.1", port)),
            subprocess.Popen(["cat"], stdin=subprocess.PIPE, env=login),
        ):
            await until(lambda: started_through(port))
            await witness.nothing_left("web\nterm-1a2b", os.getpid(), [port], seconds=0)
    assert found(witness) == {"handle", "socket", "process"}
