"""Secrets are fetched when needed, and no error shows one."""

import asyncio
import os
from pathlib import Path

import pytest

from longline.core.errors import ConfigError
from longline.core.secret import Secret
from tests.rig import alive, until


async def test_variable_and_file_are_read_each_time(monkeypatch):
    variable, file = Secret("env", "WEB_PW"), Secret("file", "pw")
    assert (variable.known(), file.known()) == (None, None)
    for value in (" pé ", "second"):
        monkeypatch.setenv("WEB_PW", value)
        Path("pw").write_bytes(f"{value}\r\n".encode("utf-8-sig"))
        assert {await variable.reveal(), await file.reveal(), variable.known(), file.known()} == {value}


async def test_callers_share_a_run_of_a_command_that_gets_no_stream_of_ours(capfd):
    secret = Secret("command", "cat; echo run >> runs; echo noise >&2; echo Kettle41")
    assert secret.known() is None
    assert set(await asyncio.gather(*(secret.reveal() for _ in range(20)))) == {"Kettle41"}
    assert (secret.known(), Path("runs").read_text()) == ("Kettle41", "run\n")
    await secret.reveal()
    assert Path("runs").read_text() == "run\nrun\n"
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("kind", "source", "cause"),
    [
        ("env", "ABSENT_PW", "ABSENT_PW is not set"),
        ("file", "absent", "no regular file at absent"),
        ("file", "pipe", "no regular file at pipe"),
        ("command", "echo Kettle41; echo Kettle41 >&2; exit 3", "status 3"),
        ("command", "no-such-program Kettle41", "not found"),
        ("command", "true", "is empty"),
        ("command", "yes Kettle41", "longer than"),
        ("command", r"printf 'Kettle41\377'", "not UTF-8"),
    ],
)
async def test_errors_name_the_source(kind, source, cause):
    os.mkfifo("pipe")
    with pytest.raises(ConfigError, match=f"^a.yaml:3: password: .*{cause}") as caught:
        await Secret(kind, source, "a.yaml:3: password").reveal()
    assert "Kettle" not in caught.value.message


@pytest.mark.parametrize("cancel", [False, True])
async def test_slow_command_is_ended_with_its_children(cancel):
    secret = Secret("command", "sleep 60 & echo $! > draft; mv draft pid; wait", limit_s=30 if cancel else 3)
    fetching = asyncio.create_task(secret.reveal())
    await until(Path("pid").exists)
    if cancel:
        fetching.cancel()
    with pytest.raises(asyncio.CancelledError if cancel else ConfigError):
        await fetching
    await until(lambda: not alive(Path("pid").read_text()))
