"""Running commands."""

from typing import Annotated

from longline.service.commands import Execute
from longline.service.door import Options
from longline.tools.call import Call
from longline.tools.tool import CHANGES, Arg, HostArg, tool

Timeout = Annotated[float | None, Arg("Seconds until it is killed", minimum=0.001)]


@tool(title="Run a command", hints=CHANGES)
async def ssh_exec(
    call: Call,
    command: str,
    host: HostArg = None,
    cwd: str | None = None,
    timeout: Timeout = None,
    stdin: Annotated[str, Arg(verbatim=True)] = "",
    pty: Annotated[bool, Arg("For programs that insist on a terminal")] = False,
) -> str:
    """Run a shell command or multi-line script on a host, in a fresh shell."""
    return await call.reply(host, Execute(command, cwd, stdin or None, pty), Options(timeout))


TOOLS = [ssh_exec]
