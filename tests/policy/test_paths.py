"""Policy on the file tools."""

import pytest

from longline.config.model import Host
from longline.core.errors import CommandRefused
from longline.guard.policy import Decision
from longline.service.demand import Demand
from longline.service.judging import check_resolved, judge
from tests.rig import connect


async def test_allowed_paths_bind_where_links_lead(host):
    site, other = host.home / "site", host.home / "site-other"
    (host.home / "release").mkdir()
    site.symlink_to("release")
    other.mkdir()
    (other / "private").write_text("private")
    (site / "out").symlink_to(other)
    (site / "dangling").symlink_to(other / "new")
    async with connect({"web": host.entry(allowed_paths=[str(site)])}) as agent:
        (agent.local / "a").write_text("a")
        await agent.call("ssh_upload", local_path=agent.local / "a", remote_path=site / "a")
        assert await agent.call("ssh_read_file", path=site / "a") == "a"
        for path in (other / "a", f"{site}/../site-other/a", site / "out" / "a", site / "dangling"):
            errors = [
                await agent.error("ssh_upload", local_path=agent.local / "a", remote_path=path),
                await agent.error("ssh_write_file", path=path, content="x"),
                await agent.error("ssh_list_dir", path=path),
            ]
            assert {error["code"] for error in errors} == {"REMOTE_PATH_NOT_ALLOWED"}, path
        errors = [
            await agent.error("ssh_read_file", path=site / "out" / "private"),
            await agent.error("ssh_download", remote_path=site / "out" / "private", local_path=agent.local / "p"),
        ]
        assert {error["code"] for error in errors} == {"REMOTE_PATH_NOT_ALLOWED"}
    assert [path.name for path in other.iterdir()] == ["private"]


@pytest.mark.parametrize(("path", "content"), [("/dev/sda", "x"), ("/proc/sysrq-trigger", "b"), ("/etc/passwd", "")])
def test_file_catastrophes_are_refused_as_named_and_as_resolved(path, content):
    host = Host("web", "unused")
    assert judge(host, Demand("write", writes=(path,), content=content)).decision is Decision.REFUSE
    through_link = Demand("write", writes=("link",), content=content)
    assert judge(host, through_link).decision is Decision.ALLOW
    with pytest.raises(CommandRefused):
        check_resolved(host, through_link, (), path, write=True)
