import asyncio
import subprocess
from contextlib import suppress

from tests.files.test_undo import id_in
from tests.files.test_writing import litter
from tests.rig import LONGLINE, connect, until


async def test_a_candidate_is_checked_before_it_is_live(either):
    (folder := either.home / "it's $(touch made) é").mkdir()
    (file := folder / "f").write_text("good 1\n")
    async with connect({"web": either.entry()}) as agent:
        error = await agent.error("ssh_edit_file", path=file, old="good", new="bad", validate="cat %s; grep good %s")
        assert (error["code"], error["output"], file.read_text()) == ("VALIDATION_FAILED", "bad 1", "good 1\n")
        for spelling in ("%s", "'%s'", '"%s"'):
            check = f"grep -q 'good 1' {spelling} && grep -q more {spelling} && date +%%s"
            assert "validated" in await agent.call(
                "ssh_write_file", path=file, content="more", append=True, validate=check
            )
        error = await agent.error("ssh_write_file", path=file, content="x", validate='sh -c "cat %s"')
        assert error["code"] == "INVALID_ARGUMENT"
        await agent.error("ssh_write_file", path="new/f", content="x", validate="false %s")
        await agent.call("ssh_write_file", path=r"$'\xe9'/f", content="x", validate="grep x %s")
    assert file.read_text() == "good 1\nmoremoremore"
    assert not [*litter(either.home), *either.home.glob("made"), *either.home.glob("new")]


async def test_a_live_file_is_put_back_if_its_check_fails(either):
    (file := either.home / "f").write_text("good")
    async with connect({"web": either.entry()}) as agent:
        for path, append, seen in (("f", False, "bad"), ("f", True, "goodbad"), ("new", False, "bad")):
            check = f"cat {path}; exit 3"
            error = await agent.error("ssh_write_file", path=path, content="bad", append=append, validate=check)
            assert (error["code"], error["output"], file.read_text()) == ("VALIDATION_FAILED", seen, "good")
        assert not (either.home / "new").exists()
        assert "no change" in await agent.call("ssh_undo")
        await agent.call("ssh_write_file", path="f", content="better", validate="grep better f")
        assert "not validated" not in await agent.call("ssh_undo")
    assert file.read_text() == "better"


async def test_a_change_during_the_check_is_not_overwritten(embedded):
    (file := embedded.home / "f").write_text("old")
    async with connect({"web": embedded.entry()}) as agent:
        error = await agent.error("ssh_write_file", path="f", content="new", validate="printf one > f; true %s")
        assert (error["code"], file.read_text()) == ("FILE_CHANGED", "one")
        error = await agent.error("ssh_write_file", path="f", content="new", validate="printf two > f; false")
        assert ("STILL BE LIVE" in error["message"], file.read_text()) == (True, "two")
        assert "changed again since" in error["message"]


async def test_the_check_is_a_command_like_any_other(embedded):
    servers = {"web": embedded.entry(allow_commands=["grep"]), "db": embedded.entry(mode="ask")}
    async with connect(servers) as agent:
        write = {"path": "f", "content": "x", "validate": "touch made %s"}
        assert (await agent.error("ssh_write_file", host="web", **write))["code"] == "COMMAND_REFUSED"
        assert (await agent.error("ssh_write_file", host="db", **write))["code"] == "APPROVAL_REQUIRED"
        assert not [*embedded.home.glob("f"), *embedded.home.glob("made")]
        await agent.call("ssh_write_file", host="web", path="f", content="x", validate="grep x %s")
    assert "touch made %s" in subprocess.check_output([LONGLINE, "approve", "--list"], text=True)
    assert "grep x %s" in subprocess.check_output([LONGLINE, "audit", "--json"], text=True)


async def test_the_check_runs_under_sudo_if_the_write_does(sshd, make_account):
    account = make_account(sudo="password")
    async with connect({"web": account.entry(sshd, sudo_password=account.password)}) as agent:
        check = "id -u; cat %s; false"
        error = await agent.error("ssh_write_file", path="f", content="new", sudo=True, validate=check)
    assert error["output"] == "0\nnew"


async def test_an_interrupted_check_leaves_no_unchecked_file_in_silence(sshd, make_relay):
    relay, file, began = make_relay(sshd), sshd.home / "f", sshd.home / "began"
    file.write_text("old")
    write = {"host": "web", "path": "f", "content": "new", "validate": "touch began; sleep 100"}

    async def checking():
        began.unlink(missing_ok=True)
        call = asyncio.create_task(agent.error("ssh_write_file", **write))
        await until(began.exists)
        assert file.read_text() == "new"
        return call

    async with connect({"web": relay.entry(), "hasty": sshd.entry(timeout=5)}) as agent:
        (call := await checking()).cancel()
        with suppress(asyncio.CancelledError):
            await call
        await until(lambda: file.read_text() == "old")

        error = await agent.error("ssh_write_file", **write | {"host": "hasty"})
        assert (error["code"], "put back" in error["message"], file.read_text()) == ("COMMAND_TIMEOUT", True, "old")

        call = await checking()
        relay.cut()
        error = await call
        assert (error["code"], "put back" in error["message"], file.read_text()) == ("OUTCOME_UNKNOWN", True, "old")

        call = await checking()
        relay.refuse()
        relay.cut()
        error = await call
        assert "STILL BE LIVE" in error["message"]
        assert f"{file} (not validated)" in (await agent.call("ssh_undo")).partition(id_in(error))[2]
