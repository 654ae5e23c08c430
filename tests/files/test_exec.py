"""What is particular to files over exec: its drafts, and files that are replaced while it works."""

import os
import shutil
import stat

import pytest

from longline.files import exec_writing, remote
from tests.rig import connect


@pytest.fixture(params=["exec", "busybox", "bash"])
def host(request, make_host):
    return make_host(request.param)


def before_commit(monkeypatch, act):
    commit = exec_writing._Draft.commit
    monkeypatch.setattr(exec_writing._Draft, "commit", lambda draft: (act(draft), commit(draft))[1])


def folders(host):
    for name in ("site", "other"):
        (host.home / name).mkdir()
        (host.home / name / "f").write_text(name)
    return host.home / "site", host.home / "other"


async def test_the_draft_is_whole_and_out_of_others_reach(host, monkeypatch):
    seen = []

    def look(draft):
        with open(draft.path) as file:
            seen.append((file.read(), stat.S_IMODE(os.stat(os.path.dirname(draft.path)).st_mode)))

    before_commit(monkeypatch, look)
    async with connect({"web": host.entry()}) as agent:
        for content in ("one", "two"):
            await agent.call("ssh_write_file", path="x" * 255, content=content)
    assert seen == [("one", 0o700), ("two", 0o700)]


@pytest.mark.parametrize("what", ["file", "directory"])
async def test_a_link_that_appears_after_the_check_is_not_followed(host, monkeypatch, what):
    site, other = folders(host)
    locate = remote.RemoteFiles._locate

    async def then_swap(*arguments):
        found = await locate(*arguments)
        old, new = (site / "f", other / "f") if what == "file" else (site, other)
        old.rename(host.home / "aside")
        old.symlink_to(new)
        return found

    monkeypatch.setattr(remote.RemoteFiles, "_locate", then_swap)
    async with connect({"web": host.entry()}) as agent:
        for tool, more in (("read", {}), ("write", {"content": "x"}), ("write", {"content": "x", "append": True})):
            assert (await agent.error(f"ssh_{tool}_file", path="site/f", **more))["code"] == "FILE_CHANGED"
            swapped = site / "f" if what == "file" else site
            swapped.unlink()
            (host.home / "aside").rename(swapped)
    assert (os.listdir(other), (other / "f").read_text()) == (["f"], "other")


@pytest.mark.parametrize("in_place", [False, True])
async def test_a_link_that_appears_before_the_last_step_is_not_followed(host, monkeypatch, in_place):
    site, other = folders(host)
    if in_place:
        os.link(site / "f", host.home / "twin")
    before_commit(
        monkeypatch, lambda _: ((site / "f").unlink(), (site / "f").symlink_to(other / "f" if in_place else other))
    )
    async with connect({"web": host.entry()}) as agent:
        result = await agent.client.call_tool("ssh_write_file", {"path": "site/f", "content": "new"})
    assert result.is_error == in_place
    assert (os.listdir(other), (other / "f").read_text(), os.listdir(site)) == (["f"], "other", ["f"])


async def test_a_draft_that_cannot_be_filled_changes_nothing(host):
    with (host.home / ".bashrc").open("a") as rc:
        rc.write("ulimit -f 8\n")
    site, _ = folders(host)
    async with connect({"web": host.entry()}) as agent:
        for path, append in (("site/f", False), ("site/f", True), ("site/new/deep/f", False)):
            error = await agent.error("ssh_write_file", path=path, content="x" * 5_000_000, append=append)
            assert error["code"] == "FILE_OPERATION_FAILED"
    assert (os.listdir(site), (site / "f").read_text()) == (["f"], "site")


async def test_a_refused_rename_falls_back_to_writing_in_place(make_host, tmp_path):
    host = make_host("exec")
    shutil.copy(shutil.which("false"), tmp_path / "mv")
    with (host.home / ".bashrc").open("a") as rc:
        rc.write(f"PATH={tmp_path}:$PATH\n")
    (host.home / "old").write_text("old content")
    async with connect({"web": host.entry()}) as agent:
        assert "mount point" in await agent.call("ssh_write_file", path="old", content="new")
    assert (host.home / "old").read_text() == "new"


async def test_reading_deep_into_a_large_file_and_through_proc_self(host):
    (host.home / "f").write_text("".join(f"{n}\n" for n in range(1, 500_001)))
    async with connect({"web": host.entry()}) as agent:
        for line in (1, 9_000, 499_999):
            assert (await agent.call("ssh_read_file", path="f", offset=line, limit=1)).startswith(f"{line}\n[")
        assert " /proc " in await agent.call("ssh_read_file", path="/proc/mounts")


async def test_a_greeting_stays_out_of_a_file_on_a_plain_transport(host):
    with (host.home / ".bashrc").open("a") as rc:
        rc.write("printf Welcome\n")
    async with connect({"web": host.entry(transport="plain")}) as agent:
        await agent.call("ssh_write_file", path="f", content="x")
        assert await agent.call("ssh_read_file", path="f") == "x"
