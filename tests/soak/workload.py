"""The mix of calls. Each job makes a few, and tells the witness what the replies claimed."""

import asyncio
import json
import re
import shutil
from collections import Counter
from contextlib import asynccontextmanager, closing, suppress
from itertools import count
from pathlib import Path
from time import monotonic

from tests.files.trees import picture
from tests.rig import Reply

HOSTS = ("openssh", "dropbear")
DEADLINE_S = 4
REPLY_AFTER_S = 45
"""What bounds the calls that only wait for a run."""


class Failed(Exception):
    """A call gave an error, which ends its job."""


def _id(kind, text):
    return re.search(rf"\b{kind}-\w+", text)[0]


class Workload:
    """`sudoers` names the hosts that need a password for sudo. What is sent to `echo_port` comes back."""

    def __init__(self, witness, homes, sources, remote, local, sudoers, echo_port):
        self.witness, self.sources, self.remote, self.local = witness, sources, remote, local
        self.homes, self.sudoers, self.echo_port = homes, sudoers, echo_port
        self.agent = None
        self.handles = set()
        self.outcomes, self.served = Counter(), Counter()
        self.tokens = (f"t{number}" for number in count())
        self.blobs = sorted(sources.glob("blob*"))
        self.contents = {blob: blob.read_bytes() for blob in self.blobs}
        self.jobs = [self.command] * 8 + [self.session, self.files, self.timeout, self.fan_out] * 2
        self.jobs += [self.detached, self.upload, self.download, self.copy, self.secret, self.cancelled]
        self.jobs += [self.hurried, self.terminal, self.tunnel, self.directory, *[self.sudo] * bool(sudoers)]

    async def work(self, chance, calls):
        while self.outcomes.total() < calls:
            try:
                await chance.choice(self.jobs)(chance, chance.choice(HOSTS))
            except Failed:
                await asyncio.sleep(0.1)  # or quick refusals would make up most of the run

    async def call(self, tool, token=None, **arguments):
        began = monotonic()
        try:
            async with asyncio.timeout(2 * REPLY_AFTER_S):
                failed, text = await self.agent._call(tool, arguments)
        except asyncio.CancelledError:
            self.outcomes["abandoned"] += 1
            raise
        deadline = REPLY_AFTER_S if tool in ("ssh_output", "ssh_close") else arguments.get("timeout", DEADLINE_S)
        self.witness.took(monotonic() - began, deadline, (tool, text), in_session="session" in arguments)
        self.witness.text(text, tool)
        self.outcomes[json.loads(text)["code"] if failed else "ok"] += 1
        if not failed:
            self.served[tool + " with sudo" * ("sudo" in arguments)] += 1
            return text
        if token:
            self.witness.failed(token, json.loads(text))
        raise Failed

    def noted(self, token):
        return f"echo {token} >> {self.witness.ledger}"

    async def command(self, chance, host=None, **how):
        token, code, lines = next(self.tokens), chance.randrange(4), chance.choice([0, 1, 900])
        command = f"{self.noted(token)}; echo {token}; seq {lines}; (exit {code})"
        text = await self.call("ssh_exec", token, command=command, host=host, **how)
        self.witness.exited(token, text, code, "\n".join([token, *map(str, range(1, lines + 1))]))

    async def hurried(self, chance, host=None, **how):
        """Its stop races its end."""
        await self.command(chance, host, timeout=chance.choice([0.002, 0.005, 0.02]), **how)

    async def timeout(self, chance, host=None, **how):
        token, limit = next(self.tokens), chance.choice([0.002, 0.01, 0.05, 0.2])
        command = f"sleep 5 & echo {token} $! >> {self.witness.ledger}; wait"
        text = await self.call("ssh_exec", token, command=command, timeout=limit, host=host, **how)
        self.witness.expect("output", False, text)

    async def cancelled(self, chance, host):
        job = chance.choice([self.command, self.timeout, self.files, self.upload, self.download])
        with suppress(TimeoutError):
            await asyncio.wait_for(job(chance, host), chance.choice([0.002, 0.01, 0.04]))

    async def sudo(self, chance, _):
        await chance.choice([self.command] * 3 + [self.timeout])(chance, sudo=True, host=chance.choice(self.sudoers))

    @asynccontextmanager
    async def holding(self, kind, reply):
        handle = _id(kind, reply)
        self.handles.add(handle)
        with suppress(Failed):
            yield handle
        await self.call("ssh_close", id=handle)
        self.handles.discard(handle)

    async def session(self, chance, host):
        async with self.holding("ses", await self.call("ssh_session", host=host)) as session:
            for _ in range(6):
                await chance.choice([self.command] * 6 + [self.hurried] * 3 + [self.timeout])(chance, session=session)

    async def terminal(self, chance, host):
        token = next(self.tokens)
        command = f"echo ready; while read -r word; do {self.noted('$word')}; echo noted; done"
        reply = await self.call("ssh_terminal", host=host, command=command, until="ready", wait=1)
        if not reply.startswith("running"):
            raise Failed
        async with self.holding("term", reply) as terminal:
            text = await self.call("ssh_terminal", token, terminal=terminal, text=f"{token}\n", until="noted", wait=1)
            if "noted" in text:
                self.witness.ran(token, text)

    async def tunnel(self, chance, host):
        reply, sent = await self.call("ssh_tunnel", host=host, port=self.echo_port), chance.randbytes(40_000)
        async with self.holding("tun", reply):
            with suppress(OSError, TimeoutError):
                reader, writer = await asyncio.open_connection("127.0.0.1", re.search(r"\.1:(\d+)", reply)[1])
                with closing(writer):
                    writer.write(sent)
                    writer.write_eof()
                    self.witness.expect("tunnel", sent.startswith(await asyncio.wait_for(reader.read(), 2)), reply)

    async def fan_out(self, chance, host):
        token = next(self.tokens)
        text = await self.call("ssh_exec", host=",".join(HOSTS), command=self.noted(f"{token}@$PWD"))
        if "2 exit 0" in text:
            for home in self.homes:
                self.witness.ran(f"{token}@{home}", text)

    async def detached(self, chance, host):
        token = next(self.tokens)
        command = f"{self.noted(token)}; echo {token}; exit 3"
        run = _id("run", await self.call("ssh_exec", token, host=host, command=command, background=True))
        text = await self.call("ssh_output", run=run, wait=2, offset=0)
        if Reply.parse(text).status != "running":
            self.witness.exited(token, text, 3, token)
        await self.call("ssh_close", id=run)

    async def secret(self, chance, host):
        await self.call("ssh_exec", host=host, command=f"cat {self.sources}/note; cat {self.sources}/note >&2")
        await self.call("ssh_read_file", host=host, path=self.sources / "note")

    async def change(self, target, content, tool, /, **arguments):
        self.witness.may_hold(target, content)
        try:
            text = await self.call(tool, **arguments)
        finally:
            self.witness.whole(target)
        self.witness.wrote(target, content)
        return text

    async def files(self, chance, host):
        path = self.remote / next(self.tokens)
        old = f"first {path.name}\n" + "filler\n" * chance.choice([1, 1500]) + "last"
        new, place = old.replace("first", "second"), {"host": host, "path": path}
        await self.change(path, old.encode(), "ssh_write_file", content=old, **place)
        self.witness.expect("output", await self.call("ssh_read_file", **place) == old, path)
        text = await self.change(path, new.encode(), "ssh_edit_file", old="first", new="second", **place)
        if "chg-" in text:
            await self.change(path, old.encode(), "ssh_undo", change=_id("chg", text))
        self.witness.remove(path)

    async def transfer(self, chance, folder, tool, source, target, **hosts):
        """Twice, so that the second replaces a file."""
        path = folder / next(self.tokens)
        for blob in chance.sample(self.blobs, 2):
            await self.change(path, self.contents[blob], tool, **{source: blob, target: path}, **hosts)
        self.witness.remove(path)

    async def upload(self, chance, host):
        await self.transfer(chance, self.remote, "ssh_upload", "local_path", "remote_path", host=host)

    async def download(self, chance, host):
        await self.transfer(chance, self.local, "ssh_download", "remote_path", "local_path", host=host)

    async def directory(self, chance, host):
        """Two trees in turn, so that the second replaces some files and deletes others."""
        tool, source, target, folder = chance.choice(
            [
                ("ssh_upload", "local_path", "remote_path", self.remote),
                ("ssh_download", "remote_path", "local_path", self.local),
            ]
        )
        root = folder / next(self.tokens)
        for tree in chance.sample(sorted(self.sources.glob("tree*")), 2):
            for file in filter(Path.is_file, tree.rglob("*")):
                self.witness.may_hold(root / file.relative_to(tree), file.read_bytes())
            await self.call(tool, host=host, delete=True, **{source: tree, target: root})
            self.witness.expect("written", picture(root) == picture(tree), root)
        shutil.rmtree(root)

    async def copy(self, chance, host):
        other = HOSTS[host == HOSTS[0]]
        await self.transfer(chance, self.remote, "ssh_copy", "path", "to_path", host=host, to_host=other)
