import asyncio
import os
import random
import re
import stat
import subprocess
from functools import partial
from pathlib import Path

import pytest

from longline.config.folders import make_state_folder
from longline.files import sync_plan
from longline.files.backend import Stat
from longline.files.sync import Sync
from longline.files.sync_plan import Survey
from longline.files.tree import Node
from longline.service.records import Records
from tests.files.trees import LONG_AGO, drafts, picture, plant
from tests.rig import connect, need, until
from tests.rig.daemons import SFTP_SERVERS

both_ways = pytest.mark.parametrize("direction", ["upload", "download"])


def ends(direction, host):
    """The source, the target, and a function that makes the call."""
    here, there = Path("site").absolute(), host.home / "site"

    def sync(method, **arguments):
        return method(f"ssh_{direction}", local_path="site", remote_path="site", **arguments)

    return (here, there, sync) if direction == "upload" else (there, here, sync)


@both_ways
async def test_a_directory_arrives_as_it_is(host, direction):
    source, target, sync = ends(direction, host)
    awkward = ["-rf", "a b", "new\nline", "$(touch x)", "back\\slash", "*", "'", os.fsdecode(b"caf\xe9"), "上海"]
    plant(source, dict.fromkeys(awkward, "x") | {"bin/run": "#!", "empty": "", "none/": None, "shut/in": "y"})
    plant(source, {"a/b/mid": "m" * 300_000, "a/large": "l" * 1_500_000, "a/up": Path("../bin"), "lost": Path("no")})
    for name, mode in {"bin/run": 0o755, "empty": 0o400, "shut": 0o555, "a": 0o750}.items():
        (source / name).chmod(mode)
    async with connect({"web": host.entry()}) as agent:
        assert "16 new" in await sync(agent.call)
        assert picture(target) == picture(source)
        stamps = [path.lstat().st_ctime_ns for path in target.rglob("*")]
        assert "16 unchanged, 0 B" in await sync(agent.call)
        assert stamps == [path.lstat().st_ctime_ns for path in target.rglob("*")]
        plant(source, {"bin/run": "#?", "new\nline": "y", "a/large": "short", "a/up": Path("b")})
        (source / "a b").chmod(0o600)
        assert "4 replaced, 1 with a new mode" in await sync(agent.call)
        assert picture(target) == picture(source)


@both_ways
async def test_delete_spares_what_exclude_matches(either, direction):
    source, target, sync = ends(direction, either)
    plant(source, {"index": "new", "a.log": "x", "keep.log": "x", "node_modules/m": "x", "cache": "a file"})
    plant(target, {"stale": "x", "gone/deep/f": "x", "logs/b.log": "x", "logs/c": "x", "cache/c": "x"})
    exclude = "# junk\r\n*.log\r\n!keep.log\r\nnode_modules/\r\n/cache/"
    async with connect({"web": either.entry()}) as agent:
        before = picture(target)
        planned = await sync(agent.call, exclude=exclude, delete=True, dry_run=True)
        assert "Delete: gone/, gone/deep/, gone/deep/f, logs/c, stale" in planned
        assert picture(target) == before
        await sync(agent.call, exclude=exclude)
        assert (target / "stale").exists()
        assert "5 deleted" in await sync(agent.call, exclude=exclude, delete=True)
    assert set(picture(target)) == {"index", "keep.log", "logs", "logs/b.log", "cache", "cache/c"}


async def test_delete_refuses_an_empty_source_and_a_home(embedded, scratch_home):
    plant(Path("site"), {"a": "x"})
    plant(Path("hollow"), {"d/": None})
    plant(embedded.home, {"site/b": "x"})
    async with connect({"web": embedded.entry()}, settings={"local_paths": [scratch_home]}) as agent:
        for source, exclude in (("hollow", ""), ("site", "*")):
            error = await agent.error("ssh_upload", local_path=source, remote_path="site", exclude=exclude, delete=True)
            assert "no file to copy" in error["message"]
        # Dry runs, so that a fault in the guard would cost nothing.
        for target in ("~", "site/..", "..", "/etc", "/", "/home/someone", "/tmp", "/var/log", "~/.ssh"):
            error = await agent.error("ssh_upload", local_path="site", remote_path=target, delete=True, dry_run=True)
            assert error["code"] == "COMMAND_REFUSED", target
        error = await agent.error("ssh_download", remote_path="site", local_path="~", delete=True, dry_run=True)
        assert error["code"] == "COMMAND_REFUSED"
        error = await agent.error("ssh_upload", local_path="site/a", remote_path="site", delete=True)
        assert error["code"] == "INVALID_ARGUMENT"
    assert (embedded.home / "site" / "b").exists()


@both_ways
async def test_links_in_the_target_are_never_followed(either, direction, tmp_path):
    source, target, sync = ends(direction, either)
    plant(tmp_path / "outside", {"f": "precious"})
    plant(source, {"d/f": "new", "f": "new"})
    plant(target, {"d": tmp_path / "outside", "f": tmp_path / "outside" / "f", "extra": tmp_path / "outside"})
    async with connect({"web": either.entry(allowed_paths=[str(either.home / "site")])}) as agent:
        assert "d is a directory in the source and a symbolic link" in (await sync(agent.error))["message"]
        await sync(agent.call, delete=True)
    assert picture(target) == picture(source)
    assert [path.read_text() for path in (tmp_path / "outside").iterdir()] == ["precious"]


async def test_allowed_paths_bind_the_root_as_resolved(embedded):
    plant(Path("site"), {"a": "x"})
    plant(embedded.home, {"other/b": "x", "site/door": embedded.home / "other"})
    async with connect({"web": embedded.entry(allowed_paths=[str(embedded.home / "site")])}) as agent:
        for tool in ("ssh_upload", "ssh_download"):
            for path in ("other", "site/door", "."):
                error = await agent.error(tool, local_path="site", remote_path=path)
                assert error["code"] == "REMOTE_PATH_NOT_ALLOWED"
    assert os.listdir(embedded.home / "other") == ["b"]


async def test_a_host_cannot_lead_a_download_astray(either):
    links = {"abs": "/etc", "up": "..", "d/up": "../..", "twisted": "here/..", "via": "mine/x", ".vscode": "d"}
    links |= {"keys": ".ssh", "here": ".", "d/fine": "../plain"}
    files = {"plain": "x", ".bashrc": "x", ".git/hooks/pre-commit": "x", "d/.MCP.json": "x", "d/tasks.json": "x"}
    plant(either.home / "site", files | {name: Path(to) for name, to in links.items()})
    os.mkfifo(either.home / "site" / "pipe")
    plant(Path("site"), {"mine": Path("/usr"), ".git/config": "mine", "old/.netrc": "mine"})
    async with connect({"web": either.entry()}) as agent:
        reply = await agent.call("ssh_download", remote_path="site", local_path="site", delete=True, exclude="/mine")
    mine = {"mine", ".git", ".git/config", "old", "old/.netrc"}
    assert set(picture(Path("site"))) == {"plain", "d", "d/tasks.json", "d/fine", "here"} | mine
    for name in (".bashrc", ".git", "d/.MCP.json", "abs", "twisted", "via", ".vscode", "pipe", "old/.netrc"):
        assert re.search(rf"^Skipped .* {re.escape(name)}(,|$)", reply, re.MULTILINE), name


async def test_an_upload_leaves_credentials_behind_and_says_so(embedded, tmp_path):
    (tmp_path / "secret").write_text("secret")
    plant(Path("site"), {"a": "x", ".ssh/config": "x", "d/id_rsa": "x", ".aws/c": "x", "link": tmp_path / "secret"})
    Path("site/deploy.pem").write_bytes(embedded.key_file.read_bytes())
    Path("site/deploy.pem").chmod(0o600)
    async with connect({"web": embedded.entry(key_file=Path("site/deploy.pem").absolute())}) as agent:
        reply = await agent.call("ssh_upload", local_path="site", remote_path="new/site")
    assert set(picture(embedded.home / "new" / "site")) == {"a", "d", "link"}
    assert (embedded.home / "new" / "site" / "link").is_symlink()
    assert "holds credentials): .aws, .ssh, d/id_rsa" in reply
    assert "deploy.pem" in reply


@both_ways
async def test_a_replaced_file_keeps_its_ties_and_the_root_its_mode(either, direction):
    source, target, sync = ends(direction, either)
    plant(source, {"linked": "new!", "owned": "new!", "setuid": "x"})
    plant(target, {"linked": "old", "owned": "old"})
    os.link(target / "linked", target / "twin")
    owner = (1234, 1234) if os.geteuid() == 0 else (os.getuid(), os.getgid())
    os.chown(target / "owned", *owner)
    source.chmod(0o700)
    target.chmod(0o755)
    (source / "setuid").chmod(0o4755)
    async with connect({"web": either.entry()}) as agent:
        await sync(agent.call)
    assert (target / "twin").read_text() == (target / "owned").read_text() == "new!"
    assert ((target / "owned").stat().st_uid, (target / "owned").stat().st_gid) == owner
    assert stat.S_IMODE(target.stat().st_mode) == stat.S_IMODE((target / "setuid").stat().st_mode) == 0o755


@both_ways
async def test_a_replaced_file_keeps_its_acl_and_gains_none(either, direction):
    source, target, sync = ends(direction, either)
    names = ["shared", "large", "handing/private"]
    plant(source, dict.fromkeys(names, "new!") | {"large": "l" * 1_500_000})
    plant(target, dict.fromkeys(names, "old"))
    subprocess.run([need("setfacl"), "-m", "u:1234:r", target / "shared", target / "large"], check=True)
    subprocess.run([need("setfacl"), "-dm", "u:1234:rw", target / "handing"], check=True)
    acls = partial(subprocess.check_output, [need("getfacl"), "-n", *names], cwd=target)
    before = acls()
    async with connect({"web": either.entry()}) as agent:
        assert "3 replaced" in await sync(agent.call)
    assert (acls(), picture(target)) == (before, picture(source))


async def test_a_replaced_program_keeps_its_set_id_bit(either):
    source, target, sync = ends("upload", either)
    for root, content in ((source, "new!"), (target, "old")):
        plant(root, {"run": content})
        (root / "run").chmod(0o4755)
    async with connect({"web": either.entry()}) as agent:
        await sync(agent.call)
    assert picture(target) == picture(source)


@both_ways
async def test_the_same_size_and_time_do_not_hide_other_bytes(embedded, direction):
    source, target, sync = ends(direction, embedded)
    plant(target, {"build": "a" * 1_500_000})
    async with connect({"web": embedded.entry()}) as agent:
        for path, last in (("site", "b"), ("site/build", "c")):
            plant(source, {"build": "a" * 1_499_999 + last})
            await agent.call(f"ssh_{direction}", local_path=path, remote_path=path)
            assert picture(target) == picture(source)
        assert "1 unchanged" in await sync(agent.call)


async def test_a_directory_that_cannot_be_entered_is_not_taken_for_empty(make_sshd):
    unprivileged = f"{need('setpriv')} --bounding-set=-dac_override,-dac_read_search" if os.geteuid() == 0 else ""
    sshd = make_sshd(Subsystem=f"sftp {unprivileged} {next(filter(os.path.exists, SFTP_SERVERS))}")
    source, target, sync = ends("download", sshd)
    for root in (source, target):
        plant(root, {"a": "x", "shut/only-copy": "x"})
    (source / "shut").chmod(0o644)
    async with connect({"web": sshd.entry()}) as agent:
        assert "could not be listed): shut" in await sync(agent.call, delete=True)
        assert (await agent.error("ssh_list_dir", path="site/shut"))["code"] == "PERMISSION_DENIED"
    assert (target / "shut" / "only-copy").exists()


@pytest.mark.parametrize("tool", ["ssh_download", "ssh_copy"])
async def test_a_file_that_is_longer_than_was_planned_is_not_cut_off(either, tool, monkeypatch):
    source, run = either.home / "site", Sync.run
    plant(source, {"conf": "short", "large": "l" * 1_500_000})

    def rewrite_and_run(self):
        plant(source, {"conf": "another, longer one", "large": "m" * 1_600_000})
        return run(self)

    monkeypatch.setattr(Sync, "run", rewrite_and_run)
    target = Path("copy").absolute()
    places = {"remote_path": source, "local_path": target}
    places = places if tool == "ssh_download" else {"path": source, "to_host": "web", "to_path": target}
    async with connect({"web": either.entry()}) as agent:
        await agent.call(tool, **places)
    assert picture(target) == picture(source)


async def test_an_exclude_written_as_a_list_deletes_nothing(embedded):
    source, target, sync = ends("upload", embedded)
    plant(source, {"a": "x"})
    plant(target, {".env": "x", "my uploads/f": "x"})
    async with connect({"web": embedded.entry()}) as agent:
        for exclude in (".env,*.log", '["*.log"]', ".env *.log", r".env\n*.log", "*.log\n  .env"):
            assert "one pattern a line" in (await sync(agent.error, exclude=exclude, delete=True))["suggestion"]
        await sync(agent.call, exclude="# mine, all\n.env\nmy uploads/", delete=True)
    assert set(picture(target)) == {"a", ".env", "my uploads", "my uploads/f"}


def test_a_name_that_may_be_the_new_files_own_is_removed_before_the_copy():
    root, file = {b"": Node(Stat(stat.S_IFDIR | 0o755))}, Node(Stat(stat.S_IFREG | 0o644))
    source = Survey(root | dict.fromkeys([b"Readme", "caf\xe9".encode()], file))
    target = Survey(root | dict.fromkeys([b"README", "cafe\u0301".encode(), b"other"], file))
    plan = sync_plan.plan(source, target, (), delete=True)
    assert ([step.path for step in plan.extra], len(plan.in_the_way)) == ([b"other"], 2)


async def test_an_approval_covers_only_the_plan_that_was_shown(embedded):
    source, target, sync = ends("upload", embedded)
    plant(source, {"a": "one"})
    plant(target, {"stale": "x"})
    records = Records(make_state_folder())
    async with connect({"web": embedded.entry(mode="ask")}) as agent:
        assert "1 deleted" in await sync(agent.call, delete=True, dry_run=True)
        for change in (lambda: plant(source, {"a": "two"}), lambda: plant(target, {"fresh": "x"}), lambda: None):
            assert (await sync(agent.error, delete=True))["code"] == "APPROVAL_REQUIRED"
            (pending,) = records.pending()
            assert re.search("Delete: .*stale", pending.request.shown)
            records.decide(pending, True)
            change()
        await sync(agent.call, delete=True)
    records.close()
    assert picture(target) == picture(source)


async def test_an_overlay_of_the_root_leaves_system_modes_alone(embedded):
    plant(Path("overlay"), {"etc/longline-example": "x"})
    Path("overlay/etc").chmod(0o700)
    async with connect({"web": embedded.entry(mode="readonly"), "other": embedded.entry()}) as agent:
        arguments = {"host": "web", "local_path": "overlay", "remote_path": "/", "dry_run": True}
        assert "Mode" not in await agent.call("ssh_upload", **arguments)
        plant(Path("overlay"), {"etc/passwd": ""})
        assert (await agent.error("ssh_upload", **arguments))["code"] == "COMMAND_REFUSED"


async def test_a_mask_is_not_uploaded(embedded):
    plant(Path("site"), {"conf": "token = [longline-masked:secret]\n"})
    plant(embedded.home / "site", {"conf": "token = real\n"})
    async with connect({"web": embedded.entry()}) as agent:
        for path in ("site", "site/conf"):
            assert "mask" in (await agent.error("ssh_upload", local_path=path, remote_path=path))["message"]
    assert (embedded.home / "site" / "conf").read_text() == "token = real\n"


async def test_a_failed_entry_is_named_and_nothing_is_deleted(sshd, make_valve):
    source, target, sync = ends("upload", sshd)
    plant(source, {"a": "x" * 120_000, "z": "x" * 200_000})  # smaller files go first
    plant(target, {"stale": "x"})
    (valve := make_valve(sshd)).hold_after(60_000, "up")
    async with connect({"web": valve.entry()}) as agent:
        call = asyncio.create_task(sync(agent.error, delete=True))
        await valve.held()
        plant(source, {"z": "changed"})
        valve.release()
        error = await call
    assert error["code"] == "FILE_CHANGED"
    assert "1 of 2 files were copied" in error["message"]
    assert set(picture(target)) == {"a", "stale"}


async def test_many_files_make_a_small_reply_and_cancelling_leaves_no_litter(sshd, make_valve):
    source, target, sync = ends("upload", sshd)
    plant(source, {f"file-{number}": "x" * 1000 for number in range(1500)})
    (valve := make_valve(sshd)).hold_after(700_000, "up")
    async with connect({"web": valve.entry()}) as agent:
        call = asyncio.create_task(sync(agent.call))
        await valve.held()
        await until(lambda: drafts(target))
        call.cancel()
        await asyncio.wait([call])
        await agent.call("ssh_hosts")
        valve.release()
        await until(lambda: not drafts(target))
        assert len(await sync(agent.call)) < 2000
    assert picture(target) == picture(source)


def test_a_plan_reaches_the_source_and_spares_what_is_hidden():
    chance = random.Random(6)

    def tree():
        found = Survey({b"": Node(Stat(stat.S_IFDIR | 0o755))})
        for _ in range(12):
            folder = chance.choice([path for path, node in found.nodes.items() if node.is_folder])
            path = (folder + b"/" + chance.choice([b"a", b"b", b"c"])).lstrip(b"/")
            if path in found.nodes or path in found.hidden:
                continue
            if chance.random() < 0.1:
                found.hidden[path] = ""
            else:
                kind = chance.choice([stat.S_IFDIR, stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK])
                found.nodes[path] = Node(Stat(kind | 0o755, chance.randrange(2), LONG_AGO), b"to")
        return found

    def under(path, tops):
        return any(path == top or path.startswith(top + b"/") for top in tops)

    for _ in range(500):
        source, target = tree(), tree()
        plan = sync_plan.plan(source, target, (), delete=True)
        removed = {step.path for step in plan.removals}
        assert not any(under(path, source.hidden) for path in removed)
        assert not any(under(path, removed) for path in target.hidden)
        assert not any(under(step.path, target.hidden) for step in plan.writes)
        if not (source.hidden or target.hidden):
            after = {path: node for path, node in target.nodes.items() if path not in removed}
            after |= {step.path: step.new for step in plan.writes}
            assert {p: n.kind for p, n in after.items()} == {p: n.kind for p, n in source.nodes.items()}


async def test_the_reply_says_when_files_are_replaced_for_good(sshd):
    async with connect({"web": sshd.entry()}) as agent:
        for content, replaces in [("one", False), ("another", True)]:
            plant(agent.local / "d", {"f": content})
            reply = await agent.call("ssh_upload", local_path=agent.local / "d", remote_path="d")
            assert ("can't be undone" in reply) == replaces
