"""The tour: a real MCP client calls the real server, and each call and reply is shown as it happens."""

import json
import re
from contextlib import chdir
from functools import partial

from mcp import Client
from mcp.types import TextContent
from rich.console import Console
from rich.text import Text

from longline.core.errors import LonglineError
from longline.demo.stage import Stage, open_stage
from longline.server.app import open_server

_EDGE_LINES = 2


class TourFailed(LonglineError):
    code = "DEMO_FAILED"


async def run_tour(console: Console) -> None:
    with open_stage(webs=3) as stage, chdir(stage.local):
        console.print(Text("Longline: a tour", "bold"))
        console.print("An MCP client calls the real server, against a throwaway host on this machine.")
        failure = None
        async with open_server(stage.config) as server, Client(server) as client:
            try:
                await _walk(_Guide(client, console), stage)
            except TourFailed as error:
                failure = error  # raised out here, where the client's task group can't wrap it
        if failure:
            raise failure
    console.print("\nTo try it from your own MCP client, use the command: longline demo --serve")


async def _walk(guide: "_Guide", stage: Stage) -> None:
    on_demo = partial(guide.call, host="demo")
    guide.say("The agent knows hosts by name. It never sees a credential.")
    await guide.call("ssh_hosts", expect="demo")

    guide.say("One call reaches many hosts. Equal answers fold; the odd one comes first.")
    await guide.call("ssh_inspect", expect="== web3: exit 0", host="tag:web", command="grep db_pool shop.conf")

    guide.say("A session keeps its state. Replies have the true exit code, and stderr apart.")
    session = _id("ses", await on_demo("ssh_session", expect="ses-"))
    await guide.call("ssh_exec", session=session, command="cd shop; CONF=shop.conf")
    await guide.call("ssh_exec", expect="--- stderr ---", session=session, command="ls $CONF missing")

    guide.say("The guard reads each command as shell, and stops a mistake unsent.")
    await on_demo("ssh_inspect", fails="COMMAND_REFUSED", command="sort notes > notes")

    guide.say("Long output comes as its head and tail. The rest can be paged or searched.")
    reply = await on_demo("ssh_exec", expect="run-", command="cat shop/access.log")
    await guide.call("ssh_output", expect="db_pool = 2", run=_id("run", reply), grep=" 500 ")

    guide.say("An edit lands atomically, shows its diff, and can be undone.")
    reply = await on_demo("ssh_edit_file", expect="+db_pool = 20", path="shop/shop.conf", old="= 2", new="= 20")
    await guide.call("ssh_undo", expect="Restored", change=_id("chg", reply))

    guide.say("Slow is not failed: after 45 s (here 1 s) a call answers, and work goes on.")
    stage.set_reply_after(1)
    reply = await on_demo("ssh_exec", expect="running", command="echo migrating; sleep 1.3; echo done")
    stage.set_reply_after(45)
    await guide.call("ssh_output", expect="done", run=_id("run", reply), wait=10)

    guide.say("A timeout ends the command and its children, and keeps the output so far.")
    await on_demo("ssh_exec", fails="COMMAND_TIMEOUT", command="echo waiting; sleep 600", timeout=0.3)

    guide.say("Transfers use only the local folders that you allow, and never touch a key.")
    await on_demo("ssh_upload", fails="LOCAL_PATH_NOT_ALLOWED", local_path="../host/client_key", remote_path="key")

    guide.say("The host comes back with another key, and is sent no credential.")
    await guide.call("ssh_close", id="demo")
    stage.host.rekey()
    await on_demo("ssh_exec", fails="HOST_KEY_CHANGED", command="uptime")


class _Guide:
    def __init__(self, client: Client, console: Console) -> None:
        self._client = client
        self._console = console
        self._steps = 0

    def say(self, caption: str) -> None:
        self._steps += 1
        self._console.print(Text(f"\n{self._steps}. {caption}", "bold"))

    async def call(self, tool: str, *, expect: str = "", fails: str = "", **arguments: object) -> str:
        """Show one call. The tour stops if the reply isn't what the caption promised."""
        shown = " ".join(f"{name}={json.dumps(value)}" for name, value in arguments.items())
        self._show(3, Text.assemble((f"> {tool} ", "bold cyan"), (shown, "cyan")))
        result = await self._client.call_tool(tool, arguments)
        reply = "\n".join(block.text for block in result.content if isinstance(block, TextContent))
        self._show(5, Text(_describe_error(reply), "yellow") if result.is_error else _shorten(reply))
        if result.is_error != bool(fails) or (fails or expect) not in reply:
            raise TourFailed(f"The tour stopped: {tool} did not answer as step {self._steps} says it should.")
        return reply

    def _show(self, indent: int, text: Text) -> None:
        for line in text.wrap(self._console, self._console.width - indent):
            line.rstrip()
            self._console.print(" " * indent, line, sep="")


def _id(kind: str, reply: str) -> str:
    return str(re.findall(rf"{kind}-\w+", reply)[0])


def _describe_error(reply: str) -> str:
    error = json.loads(reply)
    lines = [f"{error['code']}: {error['message']}", error["suggestion"]]
    if error.get("output"):
        lines.append(f"Output so far: {error['output']}")
    return "\n".join(filter(None, lines))


def _shorten(reply: str) -> Text:
    """A reply that fits a screen: its first and last lines, and Longline's own notes."""
    lines = reply.splitlines()
    if len(lines) <= 4 * _EDGE_LINES:
        return Text(reply.rstrip())
    gap = Text("...", "dim")
    notes = [part for line in lines[_EDGE_LINES:-_EDGE_LINES] if line.startswith("[longline:") for part in (line, gap)]
    parts = [*lines[:_EDGE_LINES], gap, *notes, *lines[-_EDGE_LINES:]]
    return Text("\n").join(Text.assemble(part) for part in parts)
