"""`--tools akms`."""

import re

from tests.dialects.test_promises import said
from tests.rig import connect, limit_held_until

TOOLS = "akms"


def timeless(reply):
    return re.sub(r" \| duration: \d+ms", "", reply)


async def test_commands_and_limits_that_a_call_can_only_lower(sshd):
    env = {"SSH_EXEC_TIMEOUT_MS": 5000, "SSH_MAX_OUTPUT": 5}
    async with connect({"web": sshd.entry()}, tools=TOOLS, env=env) as agent:
        reply = await agent.call("ssh_exec", command="echo o; echo e >&2; exit 3")
        assert timeless(reply) == "exit code: 3\n--- stdout ---\no\n--- stderr ---\ne"
        reply = await agent.call("ssh_exec", command="echo ééééééé; echo 1234567 >&2")
        assert "\n[truncated]" in reply
        assert reply.endswith("\nééééé\n--- stderr ---\n12345")
        for asked, limit in [(300, "0.3 s"), (90_000, "5 s")]:
            with limit_held_until("go"):
                reply = await agent.call("ssh_exec", command="echo go; sleep 60", timeoutMs=asked)
            assert timeless(reply).startswith(f"exit code: none (killed)\n[timeout] The limit of {limit}")
        assert reply.endswith("--- stdout ---\ngo")


async def test_sessions(sshd):
    (sshd.home / "app/lib").mkdir(parents=True)
    async with connect({"web": sshd.entry()}, tools=TOOLS) as agent:

        async def run(command, **more):
            return timeless(await agent.call("ssh_exec", command=command, session="web#1", **more))

        failed, text = await said(agent, "ssh_connect", {"cwd": "absent"})
        assert failed
        assert "absent" in text
        assert await agent.call("ssh_connect", cwd="app") == f"session: web#1\ncwd: {sshd.home}/app"
        assert "web#2" in await agent.call("ssh_connect")
        reply = await run("printf o; printf e >&2", cwd="lib")
        assert reply == f"exit code: 0 | cwd: {sshd.home}/app/lib\n--- stdout ---\no\n--- stderr ---\ne"
        assert (await run("exit 3")).startswith("exit code: 3")
        assert (await run("true", cwd="absent")).startswith("exit code: 1")
        assert (await run("cd ..")).startswith(f"exit code: 0 | cwd: {sshd.home}/app\n")
        first, _ = (await agent.call("ssh_list_sessions")).split("\n")
        assert first.startswith(f"web#1 | {sshd.username}@127.0.0.1 | cwd: {sshd.home}/app | commands: 4 | idle: ")
        await agent.call("ssh_disconnect", session="web#1")
        failed, text = await said(agent, "ssh_disconnect", {"session": "web#1"})
        assert failed
        assert text.endswith("Open another with ssh_connect.")


async def test_files(host):
    (host.home / "data/z").mkdir(parents=True)
    for number in range(1001):
        (host.home / f"data/{number:04}").touch()
    (host.home / "long").write_text("é" * 150_000)
    (host.home / "env").write_text("a=s3cret-words\n")
    async with connect({"web": host.entry(sudo_password="s3cret-words")}, tools=TOOLS) as agent:
        assert await agent.call("ssh_write_file", path="f", content="é\n") == f"Wrote 3 bytes to {host.home}/f"
        await agent.call("ssh_write_file", path="f", content="two", append=True)
        assert await agent.call("ssh_read_file", path="f") == f"{host.home}/f (6 bytes)\n\né\ntwo"
        for asked, shown in [(5, 2), (999_999, 100_000)]:
            header, text = (await agent.call("ssh_read_file", path="long", maxBytes=asked)).split("\n\n")
            assert "300000 bytes; truncated" in header
            assert text == "é" * shown
        assert "s3c" not in await agent.call("ssh_read_file", path="env", maxBytes=7)
        assert "MemTotal" in await agent.call("ssh_read_file", path="/proc/meminfo")
        heading, *rows = (await agent.call("ssh_list_dir", path="data")).split("\n")
        assert heading.endswith("1002 entries, of which the first 1000 are shown")
        assert re.fullmatch(r"dir 0\d{3} \d+ \S+Z z", rows[0])
        assert rows[-1].endswith(" 0998")
        copy = agent.local / "new/copy"
        assert f"{copy} (6 bytes)" in await agent.call("ssh_download", remotePath="f", localPath=copy)
        assert f"{host.home}/g (6 bytes)" in await agent.call("ssh_upload", localPath=copy, remotePath="g")


async def test_a_refusal_and_the_host_list(recorder):
    async with connect({"web": recorder.entry()}, tools=TOOLS, env={"SSH_READONLY": "true"}) as agent:
        assert "read-only: yes" in await agent.call("ssh_list_hosts")
        failed, text = await said(agent, "ssh_exec", {"command": "ls; touch made"})
    assert failed
    assert all(words in text for words in ("by rule", "'touch made'", "Nothing was sent", "Request: ls; touch made"))
    assert not recorder.commands


async def test_it_never_guesses_among_hosts(recorder):
    async with connect({"web": recorder.entry(), "db": recorder.entry()}, tools=TOOLS) as agent:
        failed, text = await said(agent, "ssh_exec", {"command": "ls"})
    assert failed
    assert "one host, and 2 are registered: web, db" in text
    assert not recorder.commands
