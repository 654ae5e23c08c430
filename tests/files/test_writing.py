import asyncio
import os
import random
import shutil
import stat
import subprocess

import asyncssh
import pytest

from tests.rig import EmbeddedHost, connect, need, until


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def litter(folder):
    return list(folder.rglob(".longline-*"))


def acl(path):
    return subprocess.run([need("getfacl"), "-cp", path], capture_output=True, text=True, check=True).stdout


def serving(**methods):
    """An embedded host whose SFTP server has some methods replaced."""

    class Host(EmbeddedHost):
        def open_sftp(self, channel):
            server = super().open_sftp(channel)
            for name, method in methods.items():
                setattr(server, name, method.__get__(server))
            return server

    return Host


async def test_create_replace_and_append(host):
    file = host.home / "new" / "deep" / "f"
    async with connect({"web": host.entry()}) as agent:
        reply = await agent.call("ssh_write_file", path="new/deep/f", content="één\r\n")
        assert reply.startswith(f"Created {file}")
        assert "made the directory" in reply
        await agent.call("ssh_write_file", path=file, content="\0two", append=True)
        assert file.read_bytes() == "één\r\n\0two".encode()
        assert (await agent.call("ssh_write_file", path=file, content="")).startswith("Replaced")
        assert file.read_bytes() == b""
        await agent.call("ssh_write_file", path="other", content="x", append=True)
    assert (host.home / "other").read_text() == "x"
    assert not litter(host.home)


async def test_modes(host):
    file = host.home / "f"
    async with connect({"web": host.entry()}) as agent:
        for given, expected in (("600", 0o600), (None, 0o600), (775, 0o775), ("4755", 0o4755), (None, 0o4755)):
            await agent.call("ssh_write_file", path="f", content="x", mode=given)
            assert mode(file) == expected
        await agent.call("ssh_write_file", path="f", content="y", mode="0640", append=True)
        assert mode(file) == 0o640
        for bad in ("999", "rwx", "7"):
            assert (await agent.error("ssh_write_file", path="f", content="", mode=bad))["code"] == "INVALID_ARGUMENT"
    assert file.read_text() == "xy"


async def test_bad_paths_change_nothing(host):
    (host.home / "f").write_text("old")
    before = set(host.home.iterdir())
    async with connect({"web": host.entry()}) as agent:
        for path in ("f/", "f/below", "dir/", "gone/../f", "a/b/" + "x" * 300, "~no-such-user/f"):
            assert (await agent.error("ssh_write_file", path=path, content="new"))["code"] != "INTERNAL_ERROR"
    assert set(host.home.iterdir()) == before
    assert (host.home / "f").read_text() == "old"


async def test_writes_go_through_links(host):
    (host.home / "real").write_text("old")
    (host.home / "link").symlink_to("real")
    (host.home / "dangling").symlink_to("later")
    async with connect({"web": host.entry()}) as agent:
        for link, target in (("link", "real"), ("dangling", "later")):
            await agent.call("ssh_write_file", path=link, content="new")
            assert (host.home / link).is_symlink()
            assert (host.home / target).read_text() == "new"


async def test_hard_links_stay_one_file(host):
    (host.home / "a").write_text("the old content")
    os.link(host.home / "a", host.home / "b")
    async with connect({"web": host.entry()}) as agent:
        for content in ("short", "much longer than it ever was", ""):
            assert "2 hard links" in await agent.call("ssh_write_file", path="a", content=content)
            assert (host.home / "b").read_text() == content
    assert not litter(host.home)


async def test_acls_are_neither_lost_nor_gained(host):
    folder = host.home / "d"
    folder.mkdir()
    for name in ("with", "without"):
        (folder / name).write_text("old")
        (folder / name).chmod(0o640)
    subprocess.run([need("setfacl"), "-m", "u:12345:rw", folder / "with"], check=True)
    subprocess.run([need("setfacl"), "-dm", "u:23456:rw", folder], check=True)
    async with connect({"web": host.entry()}) as agent:
        for file in (folder / "with", folder / "without"):
            before = acl(file)
            await agent.call("ssh_write_file", path=file, content="new")
            assert (file.read_text(), acl(file)) == ("new", before)
    assert not litter(folder)


async def test_extended_attributes_survive(host):
    need("getfattr")
    (file := host.home / "f").write_text("old")
    os.setxattr(file, "user.origin", b"here")
    async with connect({"web": host.entry()}) as agent:
        await agent.call("ssh_write_file", path="f", content="new")
    assert (file.read_text(), os.getxattr(file, "user.origin")) == ("new", b"here")


async def test_owners_and_permissions(either, make_account):
    account = make_account()
    shared, closed, locked, theirs = (account.home / name for name in ("shared", "etc/f", "locked", "theirs"))
    closed.parent.mkdir()
    for file, permissions in ((shared, 0o666), (closed, 0o600), (locked, 0o444), (theirs, 0o600)):
        file.write_text("old content")
        file.chmod(permissions)
    for file in (closed, locked):
        shutil.chown(file, account.name, account.name)
    async with connect({"user": account.entry(either), "root": either.entry()}) as agent:
        for host, file in (("user", shared), ("user", closed), ("root", closed), ("root", locked)):
            before = file.stat()
            reply = await agent.call("ssh_write_file", host=host, path=file, content=host)
            after = file.stat()
            assert file.read_text() == host
            assert (after.st_mode, after.st_uid, after.st_gid) == (before.st_mode, before.st_uid, before.st_gid)
            assert ("in place" in reply) == (host == "user")
        for file in (locked, theirs, closed.with_name("new"), closed.parent / "sub" / "new"):
            error = await agent.error("ssh_write_file", host="user", path=file, content="no")
            assert error["code"] == "PERMISSION_DENIED"
        assert (await agent.error("ssh_read_file", host="user", path=theirs))["code"] == "PERMISSION_DENIED"
        drafts = f"find /tmp -maxdepth 1 -name '.longline-*' -user {account.name}"
        assert (await agent.run(drafts, host="user")).stdout == ""
    assert (locked.read_text(), theirs.read_text()) == ("root", "old content")
    assert not litter(account.home)


async def test_a_mount_point_is_written_in_place(make_embedded):
    def posix_rename(self, old, new):
        raise asyncssh.SFTPFailure("Device or resource busy")

    host = make_embedded(serving(posix_rename=posix_rename))
    (host.home / "hosts").write_text("old")
    async with connect({"web": host.entry()}) as agent:
        assert "in place" in await agent.call("ssh_write_file", path="hosts", content="new")
    assert (host.home / "hosts").read_text() == "new"
    assert not litter(host.home)


async def test_the_draft_is_private_while_it_is_filled(make_embedded):
    seen = []

    def write(self, file, offset, data):
        seen.append(stat.S_IMODE(os.fstat(file.fileno()).st_mode))
        return asyncssh.SFTPServer.write(self, file, offset, data)

    host = make_embedded(serving(write=write))
    async with connect({"web": host.entry()}) as agent:
        await agent.call("ssh_write_file", path="key", content="secret", mode="640")
        await agent.call("ssh_write_file", path="key", content="another")
    assert seen == [0o600, 0o600]


async def test_a_full_disk_keeps_the_old_file(make_embedded):
    def write(self, file, offset, data):
        asyncssh.SFTPServer.write(self, file, offset, data[:2])
        file.flush()
        raise asyncssh.SFTPFailure("Failure")

    def statvfs(self, path):
        return asyncssh.SFTPVFSAttrs(bsize=4096, frsize=4096, blocks=9)

    host = make_embedded(serving(write=write, statvfs=statvfs))
    (host.home / "f").write_text("old")
    async with connect({"web": host.entry()}) as agent:
        for append in (False, True):
            error = await agent.error("ssh_write_file", path="f", content="new content", append=append)
            assert "no room" in error["message"]
            assert (host.home / "f").read_text() == "old"
    assert not litter(host.home)


async def test_a_failed_write_in_place_puts_the_old_content_back(sshd):
    with (sshd.home / ".bashrc").open("a") as rc:
        rc.write('case "$BASH_EXECUTION_STRING" in *sftp*) ;; *) ulimit -f 8 ;; esac\n')
    (sshd.home / "a").write_text("old")
    os.link(sshd.home / "a", sshd.home / "b")
    async with connect({"web": sshd.entry()}) as agent:
        for append in (False, True):
            error = await agent.error("ssh_write_file", path="a", content="x" * 300_000, append=append)
            assert "is as it was" in error["message"]
            assert (sshd.home / "b").read_text() == "old"
    assert not litter(sshd.home)


async def test_a_host_with_sftp_only(make_sshd):
    sshd = make_sshd(ForceCommand="internal-sftp")
    plain, linked = sshd.home / "plain", sshd.home / "linked"
    for file in (plain, linked):
        file.write_text("old")
    os.link(linked, sshd.home / "twin")
    async with connect({"web": sshd.entry()}) as agent:
        await agent.call("ssh_write_file", path=plain, content="new")
        assert "hard links" in (await agent.error("ssh_write_file", path=linked, content="new"))["message"]
    assert (plain.read_text(), linked.read_text()) == ("new", "old")
    assert not litter(sshd.home)


async def test_dropbear(dropbear):
    async with connect({"web": dropbear.entry()}) as agent:
        for content in ("one", "two"):
            await agent.call("ssh_write_file", path="f", content=content)
        assert await agent.call("ssh_read_file", path="~/f") == "two"


async def test_appends_keep_the_inode_and_all_land(either):
    log = either.home / "log"
    async with connect({"web": either.entry()}) as agent:
        await asyncio.gather(
            *(agent.call("ssh_write_file", path=log, content=f"{n}\n", append=True) for n in range(30))
        )
        inode = log.stat().st_ino
        await agent.call("ssh_write_file", path=log, content="7" * 400_000, append=True)
    *small, large = log.read_text().split("\n")
    assert (sorted(map(int, small)), large) == (list(range(30)), "7" * 400_000)
    assert log.stat().st_ino == inode
    assert not litter(either.home)


async def test_a_write_takes_one_channel_of_a_tight_budget(make_sshd):
    sshd = make_sshd(MaxSessions=1)
    (sshd.home / "f").write_text("old")
    async with connect({"web": sshd.entry()}) as agent:
        await agent.call("ssh_write_file", path="f", content="new")
        assert (await agent.run("cat f")).stdout == "new"


@pytest.mark.parametrize("how", ["swap", "in place", "append"])
async def test_a_cut_link_leaves_the_old_file_or_the_new_and_says_which_it_may_be(either, make_relay, how):
    relay, file, chance = make_relay(either), either.home / "f", random.Random(5)
    file.touch()
    if how == "in place":
        os.link(file, either.home / "twin")
    new = "old" * (how == "append") + "n" * 2000
    arguments = {"path": "f", "content": "n" * 2000, "append": how == "append"}
    outcomes = set()
    async with connect({"web": relay.entry()}) as agent:
        for turn in range(8):
            await agent.call("ssh_write_file", path="f", content="old")
            direction = "down" if turn % 2 else "up"
            relay.cut_after(
                chance.randrange(1, 1500 if turn % 2 else 5000 if either.kind == "sftp" else 13_000), direction
            )
            result = await agent.client.call_tool("ssh_write_file", arguments)
            relay.cut_after(1 << 40, direction)
            text = result.content[0].text
            if "OUTCOME_UNKNOWN" in text:
                await until(
                    lambda: not list(either.home.glob(".longline-*.old" if either.kind == "sftp" else ".longline-*"))
                )
                assert file.read_text() in ("old", new)
            elif result.is_error:
                assert "CONNECTION_FAILED" in text
                assert file.read_text() == "old"
            else:
                assert file.read_text() == new
            outcomes.add(result.is_error)
        await agent.call("ssh_list_dir")
    assert True in outcomes
    await until(lambda: not litter(either.home))


async def test_a_link_lost_during_the_rename_is_an_unknown_outcome(make_embedded):
    def posix_rename(self, old, new):
        asyncssh.SFTPServer.posix_rename(self, old, new)
        self.connection.abort()

    host = make_embedded(serving(posix_rename=posix_rename))
    async with connect({"web": host.entry()}) as agent:
        error = await agent.error("ssh_write_file", path="f", content="new")
        assert (error["code"], error["retriable"]) == ("OUTCOME_UNKNOWN", False)
        assert await agent.call("ssh_read_file", path="f") == "new"
