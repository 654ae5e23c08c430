"""An MCP client that uses Longline as a model would."""

import asyncio
import json
import logging
import os
import re
import sys
import tempfile
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import psutil
import pytest
import yaml
from mcp import Client
from mcp.client.stdio import StdioServerParameters, stdio_client

LONGLINE = str(Path(sys.executable).with_name("longline"))

STATUS = re.compile(r"exit (-?\d+)|signal \w+|running")
NOTE = re.compile(r"\[longline: .*\]")

_open_in_process = []


@dataclass(frozen=True)
class Reply:
    text: str
    status: str
    exit: int | None
    id: str | None
    stdout: str
    stderr: str
    notes: list[str]

    @classmethod
    def parse(cls, text):
        first, *lines = text.split("\n")
        status = STATUS.match(first)
        assert status, f"no status line in {text!r}"
        notes = [line for line in lines if NOTE.fullmatch(line)]
        lines = [line for line in lines if line not in notes]
        divide = lines.index("--- stderr ---") if "--- stderr ---" in lines else len(lines)
        run = re.search(r"\b[a-z]{3,4}-[A-Za-z0-9]{6,}\b", first)
        stdout, stderr = "\n".join(lines[:divide]), "\n".join(lines[divide + 1 :])
        return cls(text, status[0], status[1] and int(status[1]), run and run[0], stdout, stderr, notes)


@dataclass
class Agent:
    client: Client
    config_file: Path
    local: Path
    pid: int

    async def call(self, tool, /, **arguments):
        failed, text = await self._call(tool, arguments)
        assert not failed, f"{tool} failed: {text}"
        return text

    async def error(self, tool, /, **arguments):
        failed, text = await self._call(tool, arguments)
        assert failed, f"{tool} should have failed, but said: {text}"
        return json.loads(text)

    async def run(self, command, **arguments):
        return Reply.parse(await self.call("ssh_exec", command=command, **arguments))

    def reply_after(self, seconds):
        """Change that setting, so that a short one binds only the call that is to outlast it."""
        config = yaml.safe_load(self.config_file.read_text())
        config.pop("reply_after", None)
        write_config(self.config_file, **{"reply_after": seconds} | config)

    async def leave_running(self, command, **arguments):
        """Start a command that goes on, and give its run's id. It may not have reached the host yet."""
        self.reply_after(0.05)
        reply = await self.run(command, **arguments)
        self.reply_after(45)
        assert reply.status == "running"
        return reply.id

    def log(self):
        return self.config_file.with_name("log").read_text()

    async def _call(self, tool, arguments):
        plain = {key: str(value) if isinstance(value, Path) else value for key, value in arguments.items()}
        result = await self.client.call_tool(tool, plain)
        return result.is_error, "\n".join(block.text for block in result.content)


def write_config(path, servers, **settings):
    """Write a servers.yaml. Paths and tuples may stand for strings and lists."""
    plain = json.loads(json.dumps({"servers": servers, **settings}, default=str))
    path.write_text(yaml.safe_dump(plain, sort_keys=False))
    path.chmod(0o600)
    return path


@asynccontextmanager
async def connect(
    servers, *, settings=None, args=(), env=None, mode="auto", stdio=False, elicitation_callback=None, tools=None
):
    folder = Path(tempfile.mkdtemp(prefix="agent-", dir=Path.home().parent))
    local = folder / "local"
    local.mkdir()
    (folder / "config").mkdir()
    settings = dict(settings or {})
    settings["local_paths"] = [local, *settings.get("local_paths", [])]
    config_file = write_config(folder / "config" / "servers.yaml", servers, **settings)
    as_process = stdio or args
    args = (*args, "--tools", tools) if tools else args
    env = {key: str(value) for key, value in (env or {}).items()}
    failure = None
    async with (
        _process(config_file, args, env) if as_process else _in_process(config_file, env, tools) as server,
        Client(server, mode=mode, elicitation_callback=elicitation_callback) as client,
    ):
        try:
            yield Agent(client, config_file, local, _pid_serving(config_file) if as_process else os.getpid())
        except (Exception, pytest.fail.Exception, pytest.skip.Exception) as error:
            failure = error  # raised out here, where the client's task groups can't wrap it
    if failure:
        raise failure
    if not _open_in_process:
        await _check_for_leaks()


@asynccontextmanager
async def _process(config_file, args, env):
    arguments = ["--config-file", str(config_file), *map(str, args)]
    with config_file.with_name("log").open("w") as log:
        yield stdio_client(StdioServerParameters(command=LONGLINE, args=arguments, env=os.environ | env), log)


@asynccontextmanager
async def _in_process(config_file, env, tools):
    from longline.config.load import Sources, load_config
    from longline.server.app import open_server

    logger = logging.getLogger("longline")
    logger.setLevel(logging.DEBUG)
    with patch.dict(os.environ, env), closing(logging.FileHandler(config_file.with_name("log"))) as handler:
        logger.addHandler(handler)
        _open_in_process.append(config_file)
        try:
            async with open_server(load_config(Sources(config_file, dialect=tools))) as server:
                yield server
        finally:
            _open_in_process.remove(config_file)
            logger.removeHandler(handler)


def _pid_serving(config_file):
    def serves(child):
        with suppress(psutil.Error):  # another child may end meanwhile
            return str(config_file) in child.cmdline()

    return next(child.pid for child in psutil.Process().children() if serves(child))


async def _check_for_leaks():
    def module(task):
        frame = getattr(task.get_coro(), "cr_frame", None)
        return frame.f_globals["__name__"] if frame else ""

    if tasks := [task for task in asyncio.all_tasks() if module(task).startswith(("longline.", "asyncssh."))]:
        _, leaked = await asyncio.wait(tasks, timeout=5)
        assert not leaked, f"tasks outlived the server: {leaked}"
