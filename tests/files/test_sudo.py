import asyncio
import os
import shutil
import stat

import pytest
from mcp.types import ElicitResult

from tests.rig import connect


def identity(path):
    found = path.stat()
    return found.st_mode, found.st_uid, found.st_gid


def vault(account):
    folder = account.home / "vault"
    folder.mkdir(0o700)
    (folder / "f").write_text("kept from others")
    return folder


@pytest.mark.parametrize(("shell", "sudo"), [("bash", "password"), ("dash", "nopasswd"), ("fish", "password")])
async def test_root_lists_reads_and_writes_from_the_logins_home(sshd, make_account, shell, sudo):
    account = make_account(shell, sudo=sudo)
    folder = vault(account)
    async with connect({"web": account.entry(sshd, sudo_password=account.password)}) as agent:
        for path in ("vault/f", "~/vault/f", f"~{account.name}/vault/f", folder / "f"):
            assert await agent.call("ssh_read_file", path=path, sudo=True) == "kept from others"
        assert "1 entry" in await agent.call("ssh_list_dir", path="vault", sudo=True)
        await agent.call("ssh_write_file", path="vault/new/it's $'\\xe9'", content="één\0", sudo=True)
        await agent.call("ssh_write_file", path="vault/f", content="!", append=True, sudo=True)
    [new] = (folder / "new").iterdir()
    assert (new.read_text(), identity(new)) == ("één\0", (stat.S_IFREG | 0o644, 0, 0))
    assert (folder / "f").read_text() == "kept from others!"
    assert sorted(os.listdir(folder)) == ["f", "new"]


async def test_mode_owner_group_and_links_are_kept(sshd, make_account):
    account = make_account(sudo="nopasswd")
    plain, linked, link = (account.home / name for name in ("app.conf", "linked", "link"))
    for file, mode in ((plain, 0o664), (linked, 0o4750)):
        file.write_text("old content")
        shutil.chown(file, 12345, 23456)
        file.chmod(mode)
    os.link(linked, account.home / "twin")
    link.symlink_to(plain)
    async with connect({"web": account.entry(sshd)}) as agent:
        for file in (plain, linked, link):
            before = identity(file)
            reply = await agent.call("ssh_write_file", path=file, content=file.name, sudo=True)
            assert (file.read_text(), identity(file), "in place" in reply) == (file.name, before, file == linked)
    assert (link.is_symlink(), (account.home / "twin").read_text()) == (True, "linked")


async def test_a_denial_suggests_sudo_only_where_policy_allows_it(sshd, make_account):
    account = make_account()
    vault(account)
    async with connect({"open": account.entry(sshd), "shut": account.entry(sshd, allow_sudo=False)}) as agent:
        for tool, more in {"ssh_list_dir": {}, "ssh_read_file": {}, "ssh_write_file": {"content": "x"}}.items():
            for host in ("open", "shut"):
                error = await agent.error(tool, host=host, path="vault/f", **more)
                assert (error["code"], "sudo" in error["suggestion"]) == ("PERMISSION_DENIED", host == "open")
            assert (await agent.error(tool, host="shut", path="vault/f", sudo=True, **more))[
                "code"
            ] == "COMMAND_REFUSED"


async def test_in_ask_mode_sudo_waits_for_the_person(sshd, make_account):
    account, questions = make_account(sudo="nopasswd"), []
    folder = vault(account)

    async def agree(context, params):
        questions.append(params.message)
        return ElicitResult(action="accept", content={})

    entry = account.entry(sshd, mode="ask", allowed_paths=[folder])
    async with connect({"web": entry}, elicitation_callback=agree) as agent:
        assert await agent.call("ssh_read_file", path="vault/f", sudo=True) == "kept from others"
        await agent.call("ssh_write_file", path="vault/f", content="new", sudo=True)
    assert ["With sudo" in question and "kept from" not in question for question in questions] == [True, True]
    assert (folder / "f").read_text() == "new"


async def test_allowed_paths_are_resolved_as_root_sees_them(sshd, make_account):
    account = make_account(sudo="nopasswd")
    folder = vault(account)
    (folder / "release").mkdir()
    (folder / "current").symlink_to("release")
    (folder / "release" / "out").symlink_to("../f")
    async with connect({"web": account.entry(sshd, allowed_paths=[folder / "current"])}) as agent:
        await agent.call("ssh_write_file", path="vault/current/a", content="x", sudo=True)
        for path in ("vault/f", "vault/current/out"):
            assert (await agent.error("ssh_read_file", path=path, sudo=True))["code"] == "REMOTE_PATH_NOT_ALLOWED"
    assert (folder / "release" / "a").read_text() == "x"


async def test_changes_with_and_without_sudo_take_turns(sshd, make_account):
    account = make_account(sudo="nopasswd")
    async with connect({"web": account.entry(sshd)}) as agent:
        await asyncio.gather(
            *(
                agent.call("ssh_write_file", path="log", content=f"{n}\n", append=True, mode="666", sudo=True)
                if n % 2
                else agent.call("ssh_write_file", path="log", content=f"{n}\n", append=True)
                for n in range(12)
            )
        )
    assert sorted(map(int, (account.home / "log").read_text().split())) == list(range(12))
