import os
import random
import subprocess
from pathlib import Path

from longline.config.folders import make_state_folder
from longline.service.records import Query, Records
from tests.files.trees import drafts, picture, plant
from tests.rig import LONGLINE, connect, write_config

LARGE = random.Random(1).randbytes(20_000_001)


def records():
    return Records(make_state_folder())


async def test_files_and_directories_go_from_host_to_host(either, make_host):
    other = make_host("sftp")
    plant(either.home / "app", {"large": LARGE, "d/small": "x", "empty": "", "link": Path("/etc")})
    async with connect({"a": either.entry(), "b": other.entry()}) as agent:
        await agent.call("ssh_copy", host="a", path="app", to_host="b", to_path="srv/app")
        assert picture(other.home / "srv" / "app") == picture(either.home / "app")
        for name in ("large", "d/small", "empty"):
            await agent.call("ssh_copy", host="b", path=f"srv/app/{name}", to_host="a", to_path="back/")
            assert (either.home / "back" / Path(name).name).read_bytes() == (either.home / "app" / name).read_bytes()
        assert "unchanged" in await agent.call("ssh_copy", host="b", path="srv/app/large", to_host="a", to_path="back")
        assert not os.listdir(agent.local)
    assert not os.listdir()


async def test_both_hosts_policies_bind_and_both_are_audited(make_embedded):
    a, b = make_embedded(), make_embedded()
    plant(a.home, {"open/f": "x", "closed/f": "x"})
    servers = {
        "a": a.entry(mode="readonly", allowed_paths=[str(a.home / "open")]),
        "b": b.entry(mode="ask", allowed_paths=[str(b.home / "in")]),
    }
    async with connect(servers) as agent:
        for (host, path, to_host, to_path), code in {
            ("a", "closed/f", "b", "in/f"): "REMOTE_PATH_NOT_ALLOWED",
            ("a", "open/f", "b", "out/f"): "REMOTE_PATH_NOT_ALLOWED",
            ("b", "in", "a", "open/g"): "COMMAND_REFUSED",
            ("a,b", "open/f", "b", "in/f"): "INVALID_ARGUMENT",
            ("a", "open/f", "nowhere", "in/f"): "HOST_NOT_FOUND",
            ("a", "open/f", "b", "in/f"): "APPROVAL_REQUIRED",
        }.items():
            error = await agent.error("ssh_copy", host=host, path=path, to_host=to_host, to_path=to_path)
            assert error["code"] == code, error
        assert not (b.home / "in").exists()
        store = records()
        (pending,) = store.pending()
        assert pending.request.hosts == ("b", "a")
        store.decide(pending, True)
        await agent.call("ssh_copy", host="a", path="open/f", to_host="b", to_path="in/f")
    assert (b.home / "in" / "f").read_text() == "x"
    assert [(row.entry.host, row.outcome) for row in store.history(Query(), 2)] == [("b", "done"), ("a", "done")]
    store.close()


async def test_losing_the_source_leaves_the_target_as_it_was(sshd, make_sshd, make_relay):
    other, relay = make_sshd(), make_relay(sshd)
    plant(sshd.home, {"f": LARGE})
    plant(other.home, {"f": "old"})
    async with connect({"a": relay.entry(), "b": other.entry()}) as agent:
        relay.cut_after(len(LARGE) // 4, "down")  # too early for the draft to be worth keeping
        error = await agent.error("ssh_copy", host="a", path="f", to_host="b", to_path="f")
    assert (error["code"], (other.home / "f").read_text()) == ("CONNECTION_FAILED", "old")
    assert not drafts(other.home)


def test_longline_cp(sshd, make_relay, tmp_path):
    relay = make_relay(sshd)
    config = write_config(tmp_path / "servers.yaml", {"a": relay.entry(), "b": sshd.entry()})

    def cp(*arguments):
        return subprocess.run([LONGLINE, "cp", "--config-file", config, *arguments], capture_output=True, text=True)

    plant(Path("site"), {"large": LARGE, "x.log": "x"})
    relay.cut_after(len(LARGE) * 3 // 4)
    sent = cp("site", "a:one", "--exclude", "*.log")
    assert (sent.returncode, "going on" in sent.stderr) == (0, True), sent.stderr
    assert cp("a:one", "b:two").returncode == cp("b:two", "./back").returncode == 0
    assert picture(Path("back")) == {"large": picture(Path("site"))["large"]}
    assert not drafts(sshd.home)
    missing = cp("b:none", ".")
    assert (missing.returncode, "does not exist" in missing.stderr) == (1, True)


def test_a_person_may_name_any_local_path_but_credentials(embedded, scratch_home, tmp_path):
    config = write_config(tmp_path / "servers.yaml", {"a": embedded.entry()})

    def cp(*arguments):
        command = [LONGLINE, "cp", "--config-file", config, *arguments]
        return subprocess.run(command, cwd=scratch_home, capture_output=True, text=True).stderr

    plant(scratch_home, {"file": "mine", ".aws/credentials": "secret"})
    plant(embedded.home, {"d/plain": "x", "d/.bashrc": "x", "d/sub/f": "x"})
    assert cp("./file", "a:") == cp("a:d", ".") == ""
    assert (embedded.home / "file").read_text() == "mine"
    assert [(scratch_home / name).exists() for name in ("plain", ".bashrc")] == [True, False]
    assert "holds credentials" in cp(".aws/credentials", "a:")
    assert "remove the source itself" in cp("a:d/sub", "a:d", "--delete")
