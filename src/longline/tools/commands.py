"""Running commands."""

from typing import Annotated

from longline.service.commands import Execute
from longline.service.door import Options
from longline.tools.call import Call
from longline.tools.tool import CHANGES, READS, Arg, HostArg, can_run_unknown, tool

Timeout = Annotated[float | None, Arg("Seconds until it is killed", minimum=0.001)]


@tool(title="Inspect", hints=READS)
async def ssh_inspect(
    call: Call, command: str, host: HostArg = None, cwd: str | None = None, timeout: Timeout = None, sudo: bool = False
) -> str:
    """Run a shell command that only reads (ls, grep, ps, journalctl, docker logs, git status...); anything else is
    refused. Prefer it to ssh_exec: users let it run without a prompt."""
    return await call.reply(host, Execute(command, cwd, sudo=sudo, inspecting=True), Options(timeout))


@tool(title="Run a command", hints=CHANGES, offered=can_run_unknown)
async def ssh_exec(
    call: Call,
    command: str,
    host: HostArg = None,
    cwd: str | None = None,
    timeout: Timeout = None,
    sudo: Annotated[bool, Arg("Run all of it as root")] = False,
    stdin: Annotated[str, Arg(verbatim=True)] = "",
    pty: Annotated[bool | None, Arg("For programs that insist on a terminal")] = None,
) -> str:
    """Run a shell command or multi-line script on a host, in a fresh shell."""
    return await call.reply(host, Execute(command, cwd, stdin or None, pty, sudo), Options(timeout))


TOOLS = [ssh_inspect, ssh_exec]
