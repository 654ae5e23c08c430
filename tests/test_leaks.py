"""After hundreds of mixed opens, timeouts and closes, Longline and the host hold no more than they did before."""

import asyncio
import gc
import os
import random
import re
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import asyncssh
import psutil
import pytest

from longline.ssh.link import Link
from tests.rig import connect, until
from tests.rig.machine import started_through

OPERATIONS = 500
WORKERS = 6
KEPT_CHANNELS = 3  # on a connection, after a change: SFTP, a blank channel and a warm shell
KEPT_TASKS = 5
SLOW = "sleep 987"


def _id(kind, reply):
    return re.search(rf"{kind}-\w+", reply)[0]


class Mix:
    """Each operation ends whatever it began, as a tidy agent would."""

    def __init__(self, agent, port):
        self.agent, self.port = agent, port
        self.random = random.Random(5)
        self.tunnelling = asyncio.Lock()

    def moment(self):
        """From before a channel is open until well after the command has started."""
        return self.random.choice([0.001, 0.003, 0.01, 0.03, 0.1])

    async def command(self, host):
        assert (await self.agent.run("cat; exit 3", host=host, stdin="in")).stdout == "in"

    async def long_output(self, host):
        assert (await self.agent.run("seq 30000", host=host)).stdout.endswith("30000")

    async def fan_out(self, _):
        assert "2 exit 0" in await self.agent.call("ssh_inspect", host="*", command="pwd")

    async def timeout(self, host):
        error = await self.agent.error("ssh_exec", host=host, command=f"{SLOW} & {SLOW}", timeout=self.moment())
        assert error["code"] == "COMMAND_TIMEOUT"

    async def cancellation(self, host):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(self.agent.run(f"{SLOW} | cat", host=host), self.moment())

    async def session(self, host):
        session = _id("ses", await self.agent.call("ssh_session", host=host))
        await self.agent.run(f"{SLOW} &", session=session)
        if self.random.random() < 0.5:
            await self.agent.error("ssh_exec", session=session, command=SLOW, timeout=self.moment())
        await self.agent.call("ssh_close", id=session)

    async def file(self, host):
        path = uuid4().hex
        await self.agent.call("ssh_write_file", host=host, path=path, content=path)
        assert path in await self.agent.call("ssh_read_file", host=host, path=path)
        await self.agent.error("ssh_read_file", host=host, path="missing")

    async def cancelled_download(self, host):
        call = self.agent.call("ssh_download", host=host, remote_path="big", local_path=self.agent.local / uuid4().hex)
        with suppress(TimeoutError):
            await asyncio.wait_for(call, self.moment() / 3)

    async def terminal(self, host):
        reply = await self.agent.call("ssh_terminal", host=host, command=f"echo up; {SLOW}", until="up")
        await self.agent.call("ssh_close", id=_id("term", reply))

    async def tunnel(self, host):
        async with self.tunnelling:  # two calls for one port would share a tunnel
            reply = await self.agent.call("ssh_tunnel", host=host, port=self.port)
            port = int(re.search(r"127\.0\.0\.1:(\d+)", reply)[1])
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            assert await reader.readline() == b"hello\n"
            await self.agent.call("ssh_close", id=_id("tun", reply))
            writer.close()

    async def run(self, count):
        kinds = [self.command, self.fan_out, self.timeout, self.cancellation, self.session, self.file] * 2
        kinds += [self.long_output, self.cancelled_download, self.terminal, self.tunnel]
        plan = (kinds * count)[:count]
        self.random.shuffle(plan)

        async def work():
            while plan:
                await plan.pop()(self.random.choice("ab"))

        await asyncio.gather(*(work() for _ in range(WORKERS)))


@pytest.fixture
async def greeter():
    async def greet(reader, writer):
        writer.write(b"hello\n")
        with suppress(OSError):
            await reader.read()
        writer.close()

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
        yield server.sockets[0].getsockname()[1]


async def settles(measure, expected):
    with suppress(AssertionError):
        await until(lambda: measure() == expected)
    assert measure() == expected


def tasks():
    return Counter(task.get_coro().__qualname__ for task in asyncio.all_tasks())


def descriptors():
    """Less the state file's, and the spools of the latest runs, which are kept to be paged."""
    process = psutil.Process()
    return process.num_fds() - sum(is_state(fd) for fd in Path("/proc/self/fd").iterdir())


def is_state(fd):
    with suppress(OSError):
        return fd.readlink().is_relative_to(os.environ["LONGLINE_HOME"])
    return False


def instances(kind):
    return [each for each in gc.get_objects() if type(each) is kind]


def open_channels():
    """On each live connection. These two look inside, since no reply tells of a leaked channel."""
    return [len(conn._channels) for conn in instances(asyncssh.SSHClientConnection) if not conn.is_closed()]


def slots_taken():
    return sum(connection.used for link in instances(Link) for connection in link._connections)


def programs(sshd):
    """What runs on the host, apart from shells that wait for a command."""
    names = Counter()
    for process in started_through(sshd.port):
        with suppress(psutil.Error):
            line = " ".join(process.cmdline())
            if line and "read -r _ll" not in line and process.name() != "sftp-server":
                names[line] += 1
    return names


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
async def test_nothing_is_left(sshd, greeter):
    (sshd.home / "big").write_bytes(bytes(4 << 20))
    async with connect({name: sshd.entry(tunnels=[greeter]) for name in "ab"}) as agent:
        await agent.call("ssh_hosts")
        await until(lambda: "to_thread" not in tasks())
        tasks_before, descriptors_before = tasks(), descriptors()
        await Mix(agent, greeter).run(OPERATIONS)

        # While still connected, since a disconnect would sweep up what had leaked.
        await settles(lambda: programs(sshd), {})

        async def nothing_is_open():
            return not re.search(r"\b(ses|term|tun)-|running", await agent.call("ssh_hosts"))

        await until(nothing_is_open)
        assert "2 exit 0" in await agent.call("ssh_exec", host="*", command="touch changed")
        await settles(lambda: [count for count in open_channels() if count > KEPT_CHANNELS], [])
        await settles(lambda: slots_taken() - sum(open_channels()), 0)
        assert (tasks() - tasks_before).total() <= KEPT_TASKS * len(open_channels()), tasks()

        await agent.call("ssh_close", id="a")
        await agent.call("ssh_close", id="b")
        await settles(lambda: tasks() - tasks_before, {})
        await settles(descriptors, descriptors_before)
        await settles(lambda: started_through(sshd.port), [])
        assert list(agent.local.glob(".*")) == []
