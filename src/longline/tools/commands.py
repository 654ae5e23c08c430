"""Running commands."""

from typing import Annotated

from longline.core.errors import InvalidArgument
from longline.core.results import Launched
from longline.service.commands import Execute
from longline.service.detached_start import Detach
from longline.service.door import Options
from longline.service.rollback import GRACE_S, GuardedChange
from longline.service.sessions import Opened, OpenSession, SessionHandle
from longline.tools.call import Call
from longline.tools.render import note, render
from longline.tools.tool import CHANGES, READS, Arg, Hints, HostArg, can_run_unknown, tool

Timeout = Annotated[float | None, Arg("Seconds until it is killed", minimum=0.001)]


@tool(title="Inspect", hints=READS)
async def ssh_inspect(
    call: Call,
    command: str,
    host: HostArg = None,
    session: str | None = None,
    cwd: str | None = None,
    timeout: Timeout = None,
    sudo: bool = False,
    retry_for: Annotated[float, Arg("Seconds to repeat it until exit 0, across reconnects", minimum=0)] = 0,
) -> str:
    """Run a shell command that only reads (ls, grep, ps, journalctl, docker logs, git status...); anything else is
    refused. Prefer it to ssh_exec: users let it run without a prompt."""
    held, host = find_session(call, session, host)
    action = Execute(command, cwd, sudo=sudo, inspecting=True, session=held, retry_for_s=retry_for)
    return await call.reply(host, action, Options(timeout))


@tool(title="Run a command", hints=CHANGES, offered=can_run_unknown)
async def ssh_exec(
    call: Call,
    command: str,
    host: HostArg = None,
    session: str | None = None,
    cwd: str | None = None,
    timeout: Timeout = None,
    sudo: Annotated[bool, Arg("Run all of it as root")] = False,
    stdin: Annotated[str, Arg(verbatim=True)] = "",
    pty: Annotated[bool | None, Arg("For programs that insist on a terminal")] = None,
    batch: Annotated[int | None, Arg("Hosts at a time; halts at the first failing batch", minimum=0)] = None,
    background: Annotated[bool, Arg("Detach on the host: survives disconnects and restarts")] = False,
    rollback: Annotated[
        str | None, Arg("For firewall, network or sshd changes: undo command, run unless this and a new login succeed")
    ] = None,
) -> str:
    """Run a shell command or multi-line script, in a fresh shell or in a session."""
    if background:
        _refuse_beside("background", session=session, pty=pty, batch=batch, rollback=rollback)
        return await call.reply(host, Detach(command, cwd, stdin or None, sudo, timeout))
    if rollback:
        _refuse_beside("rollback", session=session, pty=pty)
        change = GuardedChange(command, rollback, cwd, stdin or None, sudo)
        return await call.reply(host, change, Options(timeout, grace_s=GRACE_S, batch=batch))
    held, host = find_session(call, session, host)
    action = Execute(command, cwd, stdin or None, pty, sudo, session=held)
    return await call.reply(host, action, Options(timeout, batch=batch))


@tool(title="Open a session", hints=Hints(), offered=can_run_unknown)
async def ssh_session(call: Call, host: HostArg = None, cwd: str | None = None) -> str:
    """Open a shell that keeps its directory, variables, functions and venv between ssh_exec calls."""
    return await call.reply(host, OpenSession(cwd), Options(one_host=True))


def find_session(call: Call, id_: str | None, host: str | None) -> tuple[SessionHandle | None, str | None]:
    """The session, if there is one, and the host to use."""
    if id_ is None:
        return None, host
    session = call.service.registry.handle(call.caller, id_, SessionHandle)
    if host not in (None, session.host):
        raise InvalidArgument(f"{id_} is on {session.host}, not on {host!r}.", "Leave host out.")
    return session, session.host


def _refuse_beside(option: str, **others: object) -> None:
    if other := next((name for name, value in others.items() if value), None):
        advice = "Give cwd, and set variables in the command." if other == "session" else "Leave one of them out."
        raise InvalidArgument(f"{option} can't be combined with {other}. Nothing was run.", advice)


@render.register
def _launched(result: Launched) -> str:
    return f"running (detached) {result.run}\n{note('Follow it with ssh_output, or stop it with ssh_close')}"


@render.register
def _opened(result: Opened) -> str:
    return (
        f"{result.id} is open on {result.host}, in {result.cwd}. Pass it as session. It closes after 15 idle minutes."
        + " On this host it keeps only its directory and exported variables." * result.only_exports
    )


TOOLS = [ssh_inspect, ssh_exec, ssh_session]
