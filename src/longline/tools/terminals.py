"""Driving programs that need a terminal."""

from typing import Annotated

from longline.config.model import Config
from longline.core.errors import InvalidArgument
from longline.core.patterns import Pattern
from longline.guard.policy import permits
from longline.guard.verdict import Risk
from longline.service.door import Options
from longline.service.terminals import OpenTerminal, Shown, TerminalHandle, UseTerminal, Waiting
from longline.tools.call import Call
from longline.tools.render import lines, note, render
from longline.tools.tool import CHANGES, Arg, HostArg, tool

USUAL_WAIT_S = 3


def _can_type(config: Config) -> bool:
    return not config.hosts or any(
        permits(host.policies, Risk.WRITE)
        and not any(one.allow_commands or one.allow_patterns for one in host.policies)
        for host in config.hosts.values()
    )


@tool(title="Terminal", hints=CHANGES, offered=_can_type)
async def ssh_terminal(
    call: Call,
    host: HostArg = None,
    command: str | None = None,
    cwd: str | None = None,
    sudo: bool = False,
    terminal: str | None = None,
    text: Annotated[str, Arg("Only a newline presses Enter", verbatim=True)] = "",
    keys: Annotated[str, Arg("After text: enter ctrl-c esc up f5...")] = "",
    until: Annotated[str | None, Arg("Regex to await in new output")] = None,
    wait: Annotated[float | None, Arg(minimum=0)] = None,
) -> str:
    """For prompts, REPLs and full-screen programs. Opens command (default: a shell), or types in an open terminal.
    Returns the screen."""
    typing, patience_s = bool(text or keys), call.patience_s * 0.9
    usual_s = patience_s if until else USUAL_WAIT_S if typing or terminal is None else 0.3
    waiting = Waiting(usual_s if wait is None else wait, patience_s, Pattern(until) if until else None)
    if terminal is None:
        if typing:
            raise InvalidArgument("text and keys need terminal.", "Open one first, look at it, then pass its id.")
        opening = OpenTerminal(command, cwd, sudo, waiting, call.service.redactor.text)
        return await call.reply(host, opening, Options(one_host=True))
    if command or cwd or sudo:
        raise InvalidArgument("command, cwd and sudo open a new terminal.", "To type in this one, use text.")
    handle = call.service.registry.handle(call.caller, terminal, TerminalHandle)
    if host not in (None, handle.host):
        raise InvalidArgument(f"{terminal} is on {handle.host}, not on {host!r}.", "Leave host out.")
    action = await UseTerminal(handle, text, keys, waiting).informed(call.service.host_for(call.caller, handle.host))
    return await call.reply(handle.host, action)


@render.register
def _shown(result: Shown) -> str:
    view, ending = result.view, result.exit
    if ending:
        status = f"signal {ending.signal}" if ending.signal else f"exit {ending.code}"
    else:
        status = f"running {result.id}" + (", cursor at line {}, column {}".format(*view.cursor) if view.cursor else "")
    return lines(
        status,
        note("earlier output has scrolled away; ssh_exec keeps long output") if view.missed else "",
        view.scrolled and f"--- scrolled off ---\n{view.scrolled}\n--- screen ---",
        view.screen or note("the screen is blank"),
        *map(note, result.remarks),
    )


TOOLS = [ssh_terminal]
