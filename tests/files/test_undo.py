import os
import re
import shutil
import subprocess
from contextlib import closing

import asyncssh
import pytest

from longline.config.load import Sources, load_config
from longline.server import app
from longline.service import changes
from longline.service.demand import Caller
from longline.store import changes as kept
from longline.store.connection import Connection
from longline.store.database import FILE_NAME
from tests.files.test_writing import litter, serving
from tests.rig import LONGLINE, connect


def id_in(reply):
    [change] = set(re.findall(r"chg-\w+", str(reply)))
    return change


def state(file):
    found = file.exists() and file.stat()
    return found and (file.read_bytes(), found.st_mode, found.st_uid, found.st_gid)


async def there_and_back(agent, file, tool, **arguments):
    before = state(file)
    change = id_in(await agent.call(tool, **arguments))
    after = state(file)
    assert after != before
    for expected in (before, after, before):
        undone, change = change, id_in(await agent.call("ssh_undo", change=change))
        assert state(file) == expected
    assert "Nothing changed" in await agent.call("ssh_undo", change=undone)


@pytest.mark.parametrize("kind", ["sftp", "exec", "busybox"])
async def test_every_kind_of_change_is_undone_and_redone(make_host, kind):
    host = make_host(kind)
    (file := host.home / "f").write_bytes(b"caf\xe9\r\n\0old")
    file.chmod(0o640)
    async with connect({"web": host.entry()}) as agent:
        await there_and_back(agent, file, "ssh_write_file", path="f", content="new", mode="755")
        inode = file.stat().st_ino
        await there_and_back(agent, file, "ssh_write_file", path="f", content="more", append=True, mode="600")
        assert file.stat().st_ino == inode
        await there_and_back(agent, host.home / "a/b/new", "ssh_write_file", path="a/b/new", content="x")
    assert not (host.home / "a").exists()
    assert not litter(host.home)


async def test_under_sudo_the_owner_comes_back(sshd, make_account):
    account = make_account(sudo="nopasswd")
    (file := account.home / "f").write_text("old")
    shutil.chown(file, 12345, 23456)
    file.chmod(0o4750)
    async with connect({"web": account.entry(sshd)}) as agent:
        await there_and_back(agent, file, "ssh_edit_file", path="f", old="old", new="new", sudo=True)
        created = id_in(await agent.call("ssh_write_file", path="g", content="x", sudo=True))
        shutil.chown(file := account.home / "g", 12345, 23456)
        before = state(file)
        await agent.call("ssh_undo", change=id_in(await agent.call("ssh_undo", change=created)))
        assert state(file) == before


async def test_a_file_changed_since_is_left_alone(embedded):
    file, other = embedded.home / "f", embedded.home / "other"
    other.write_text("new")
    meddling = [
        lambda: file.write_text(file.read_text().upper()),
        lambda: file.write_text(file.read_text() + "!"),
        lambda: file.chmod(0o600),
        file.unlink,
        lambda: (file.unlink(), file.symlink_to(other)),
    ]
    async with connect({"web": embedded.entry()}) as agent:
        for append in (False, True):
            for meddle in meddling:
                file.unlink(missing_ok=True)
                file.write_text("old")
                change = id_in(await agent.call("ssh_write_file", path="f", content="new", append=append))
                meddle()
                theirs = state(file)
                assert (await agent.error("ssh_undo", change=change))["code"] == "FILE_CHANGED"
                assert state(file) == theirs


async def test_a_write_that_changes_nothing_says_so(either):
    (file := either.home / "f").write_text("same")
    os.utime(file, (0, 0))
    async with connect({"web": either.entry()}) as agent:
        assert "Nothing changed" in await agent.call("ssh_write_file", path="f", content="same")
        assert "no change" in await agent.call("ssh_undo")
    assert (file.stat().st_mtime, litter(either.home)) == (0, [])


async def test_uploads_and_the_size_cap(embedded, monkeypatch):
    monkeypatch.setattr(changes, "MAX_KEPT_BYTES", 100)
    (file := embedded.home / "f").write_text("old")
    async with connect({"web": embedded.entry()}) as agent:
        (agent.local / "small").write_text("uploaded")
        (agent.local / "large").write_text("x" * 101)
        await there_and_back(agent, file, "ssh_upload", local_path=agent.local / "small", remote_path="f")
        change = id_in(await agent.call("ssh_upload", local_path=agent.local / "large", remote_path="f"))
        assert "can't be undone" in await agent.call("ssh_undo", change=change)
        assert file.read_text() == "old"
        file.write_text("y" * 101)
        await there_and_back(agent, file, "ssh_write_file", path="f", content="line", append=True)
        assert "can't be undone" in await agent.call("ssh_write_file", path="f", content="new")


async def test_a_change_on_several_hosts_outlives_the_server(make_embedded):
    hosts = {name: make_embedded() for name in "abc"}
    servers = {name: host.entry() for name, host in hosts.items()}
    for name, host in hosts.items():
        (host.home / "f").write_text(f"old {name}")
    async with connect(servers) as agent:
        change = id_in(await agent.call("ssh_edit_file", host="*", path="f", old="old", new="new"))
    async with connect(servers) as agent:
        assert re.search(rf"^{change} .* a,b,c edited /", await agent.call("ssh_undo"), re.MULTILINE)
        await agent.call("ssh_undo", change=change, host="a")
    assert [(host.home / "f").read_text() for host in hosts.values()] == ["old a", "new b", "new c"]
    (hosts["c"].home / "f").write_text("theirs")
    command = [LONGLINE, "undo", "--config-file", agent.config_file]
    assert change in subprocess.check_output(command, text=True)
    result = subprocess.run([*command, change], capture_output=True, text=True)
    assert (result.returncode, "b: Restored" in result.stdout, "c: " in result.stderr) == (1, True, True)
    assert [(host.home / "f").read_text() for host in hosts.values()] == ["old a", "old b", "theirs"]


async def test_undo_minds_the_policy_the_machine_and_the_owner(make_embedded, monkeypatch):
    host, stranger = make_embedded(), make_embedded()
    (file := host.home / "f").write_text("old\n")
    async with connect({"web": host.entry()}) as agent:
        change = id_in(await agent.call("ssh_write_file", path="f", content="new\n"))
    for entry, code in (
        (host.entry(mode="readonly"), "COMMAND_REFUSED"),
        (host.entry(mode="ask"), "APPROVAL_REQUIRED"),
        (host.entry(allowed_paths=[host.home / "sub"]), "REMOTE_PATH_NOT_ALLOWED"),
        (stranger.entry(), "FILE_CHANGED"),
    ):
        async with connect({"web": entry}) as agent:
            assert (await agent.error("ssh_undo", change=change))["code"] == code
    assert "-new\n" in subprocess.check_output([LONGLINE, "approve", "--list"], text=True)
    monkeypatch.setattr(app, "_caller", lambda *_: Caller("ssh_undo", owner="another"))
    async with connect({"web": host.entry()}) as agent:
        assert (await agent.error("ssh_undo", change=change))["code"] == "ID_NOT_FOUND"
        assert change not in await agent.call("ssh_undo")
    assert file.read_text() == "new\n"


async def test_a_change_with_an_unknown_outcome_can_be_undone(make_embedded):
    cuts = [True]

    def posix_rename(self, old, new):
        asyncssh.SFTPServer.posix_rename(self, old, new)
        if cuts and cuts.pop():
            self.connection.abort()

    host = make_embedded(serving(posix_rename=posix_rename))
    (host.home / "f").write_text("old")
    async with connect({"web": host.entry()}) as agent:
        error = await agent.error("ssh_write_file", path="f", content="new", validate="true")
        assert (error["code"], "was not validated" in error["suggestion"]) == ("OUTCOME_UNKNOWN", True)
        assert "(outcome unknown, not validated)" in await agent.call("ssh_undo")
        await agent.call("ssh_undo", change=id_in(error))
    assert (host.home / "f").read_text() == "old"


@pytest.mark.parametrize(
    ("limit", "value", "left"), [("MAX_ROWS", 2, 2), ("MAX_TOTAL_BYTES", 1, 1), ("MAX_AGE_S", 0, 0)]
)
async def test_the_oldest_changes_are_let_go(embedded, monkeypatch, limit, value, left):
    async with connect({"web": embedded.entry()}) as agent:
        made = [id_in(await agent.call("ssh_write_file", path="f", content=text)) for text in "abcd"]
        with monkeypatch.context() as patch, closing(Connection(load_config(Sources()).state_dir / FILE_NAME)) as db:
            patch.setattr(kept, limit, value)
            kept.prune_changes(db)
        assert re.findall(r"chg-\w+", await agent.call("ssh_undo")) == made[::-1][:left]
