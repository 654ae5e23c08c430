"""A running server follows its files, and a bad save changes nothing."""

import asyncio
import os
from pathlib import Path

import psutil
import pytest
from mcp import Client, types

from longline.config.load import Sources, load_config
from longline.server.app import open_server
from longline.service import reload
from tests.config.starting import refused, start
from tests.rig import connect, until, write_config

GUARDED = """\
servers:
  web:
    port: 22
    mode: readonly
  db:
    allowed_paths:
      - /var/log
    deny_patterns:
      - drop
      - truncate
"""


def open_to(agent, server):
    connections = psutil.Process(agent.pid).net_connections()
    return sum(each.status == "ESTABLISHED" and each.raddr.port == server.port for each in connections)


async def test_an_ssh_config_that_is_written_later_is_read(embedded, scratch_home):
    async with connect({"web": embedded.entry(port=None)}) as agent:
        (scratch_home / ".ssh").mkdir(exist_ok=True)
        (scratch_home / ".ssh" / "config").write_text(f"Port {embedded.port}\n")
        assert f":{embedded.port}" in await agent.call("ssh_hosts")


async def test_policy_changes_at_once_on_the_same_connection(sshd):
    async with connect({"web": sshd.entry()}, stdio=True) as agent:
        assert (await agent.run("touch a")).exit == 0
        spare = sshd.entry(password="Kettle41-new")
        write_config(agent.config_file, {"web": sshd.entry(mode="readonly", description="Shop"), "spare": spare})
        assert await refused(agent, "touch b", host="web")
        assert "Kettle41" not in (await agent.run("echo Kettle41-new", host="web")).stdout
        assert await refused(agent, "touch Kettle41-new", host="web")
        assert "Kettle41" not in agent.log()
        assert "connected | Shop" in await agent.call("ssh_hosts")
        write_config(agent.config_file, {"web": sshd.entry(mode="full")})
        assert (await agent.run("touch b")).exit == 0
        assert sshd.logins() == 1


async def test_runs_finish_on_changed_and_removed_hosts(sshd, make_sshd):
    other = make_sshd()
    async with connect({"a": sshd.entry(), "b": sshd.entry()}, settings={"reply_after": 1}, stdio=True) as agent:
        waiting = "until [ -e go ]; do sleep .02; done; echo finished"
        runs = await asyncio.gather(*(agent.run(waiting, host=name) for name in "ab"))
        write_config(agent.config_file, {"a": other.entry()})
        assert (await agent.run("pwd", host="a")).stdout == str(other.home)
        assert (await agent.error("ssh_exec", command="pwd", host="b"))["code"] == "HOST_NOT_FOUND"
        (sshd.home / "go").touch()
        for run in runs:
            assert "finished" in await agent.call("ssh_output", run=run.id, wait=20)
        await until(lambda: not open_to(agent, sshd))
        write_config(agent.config_file, {})
        assert "No host is registered" in await agent.call("ssh_hosts")
        await until(lambda: not open_to(agent, other))


async def test_a_corrected_user_is_tried_at_once(sshd):
    async with connect({"web": sshd.entry(username="no-such-user")}) as agent:
        assert (await agent.error("ssh_exec", command="true"))["code"] == "AUTH_FAILED"
        write_config(agent.config_file, {"web": sshd.entry()})
        assert (await agent.run("true")).exit == 0


async def test_bad_saves_keep_the_last_good_one(sshd):
    async with connect({"web": sshd.entry(mode="readonly")}, stdio=True) as agent:
        file, good = agent.config_file, agent.config_file.read_text()
        for bad, words in [
            (good + "oops: 1\n", "unknown key"),
            ("", "empty"),
            (good.split("    mode")[0], "cut short"),
        ]:
            file.write_text(bad)
            assert await refused(agent, "touch a")
            assert words in (await agent.call("ssh_hosts")).splitlines()[0]
            assert words in agent.log().splitlines()[-2]
        file.unlink()
        assert await refused(agent, "touch a")
        file.write_text(good.split("    mode")[0] + "# end\n")
        assert (await agent.run("touch a")).exit == 0
        assert "last good" not in await agent.call("ssh_hosts")


async def test_first_file_and_ssh_config_are_picked_up(sshd):
    (Path.home() / ".ssh").mkdir()
    ssh_config = Path.home() / ".ssh/config"
    ssh_config.write_text("Host web\n HostName 127.0.0.1\n Port 1\n")
    async with start() as agent:
        assert "No host is registered" in await agent.call("ssh_hosts")
        write_config(Path(os.environ["LONGLINE_HOME"], "servers.yaml"), {"web": sshd.entry(host=None, port=None)})
        assert "127.0.0.1:1" in await agent.call("ssh_hosts")
        ssh_config.write_text(f"Host web\n HostName 127.0.0.1\n Port {sshd.port}\n")
        assert (await agent.run("true")).exit == 0


@pytest.mark.parametrize("edited", [False, True])
async def test_no_start_of_a_file_lifts_a_limit(monkeypatch, edited):
    monkeypatch.setattr(reload, "QUIET_S", 0)
    file = Path("servers.yaml")
    file.write_text(GUARDED)
    first = load_config(Sources(file))
    whole = GUARDED.replace("servers:\n", "reply_after: 9\nservers:\n") if edited else GUARDED
    growing = reload.Reloader(first)
    for length in range(len(whole) + 1):
        file.write_text(whole[:length])
        for reloader in (growing, reload.Reloader(first)):
            await reloader.refresh()
            for name, host in reloader.config.hosts.items():
                assert name in first.hosts, whole[:length]
                assert host.policies == first.hosts[name].policies, whole[:length]
    assert (list(growing.config.hosts), growing.problem) == (["web", "db"], None)


async def test_one_save_may_drop_the_last_host_and_change_another():
    file = Path("servers.yaml")
    file.write_text(GUARDED)
    reloader = reload.Reloader(load_config(Sources(file)))
    file.write_text(GUARDED.replace("port: 22", "allow_sudo: no").partition("  db:")[0])
    await reloader.refresh()
    assert [host.policies[0].allow_sudo for host in reloader.config.hosts.values()] == [False]


async def test_a_shorter_last_line_is_no_cut():
    file = write_config(Path("servers.yaml"), {"web": {"timeout": 600}})
    reloader = reload.Reloader(load_config(Sources(file)))
    write_config(file, {"web": {"timeout": 60}})
    await reloader.refresh()
    assert reloader.config.hosts["web"].timeout_s == 60


@pytest.mark.parametrize("harm", [Path.unlink, lambda file: file.write_text("")])
async def test_a_lost_env_file_lifts_nothing(harm):
    Path("ssh_servers.yaml").write_text("servers: {web: }")
    Path(".env").write_text("SSH_READONLY=1\n")
    reloader = reload.Reloader(first := load_config(Sources(dialect="mcp-ssh-multi")))
    harm(Path(".env"))
    await reloader.refresh()
    assert reloader.config is first
    assert ".env: is gone, empty" in reloader.problem.message


async def test_clients_hear_that_the_tools_changed():
    async with connect({"web": {}}, stdio=True) as agent, agent.client.listen(tools_list_changed=True) as events:
        write_config(agent.config_file, {"web": {"mode": "strict"}})
        await agent.call("ssh_hosts")
        await asyncio.wait_for(anext(aiter(events)), 20)
        assert "ssh_exec" not in [tool.name for tool in (await agent.client.list_tools()).tools]


async def test_clients_of_the_older_protocol_hear_it_too():
    heard = []

    async def hear(message):
        heard.append(type(message))

    file = write_config(Path("servers.yaml"), {"web": {}})
    async with (
        open_server(load_config(Sources(file))) as server,
        Client(server, mode="legacy", message_handler=hear) as client,
    ):
        write_config(file, {"web": {"mode": "strict"}})
        await client.call_tool("ssh_hosts", {})
        await until(lambda: types.ToolListChangedNotification in heard)
