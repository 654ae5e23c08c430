"""Writing and editing files, and undoing that."""

from typing import Annotated

from longline.tools.call import Call
from longline.tools.tool import CHANGES, Arg, HostArg, can_change, tool

LISTED = 30

Verbatim = Annotated[str, Arg(verbatim=True)]
Validate = Annotated[str | None, Arg("Check command; if it fails the old file stays. %s = the candidate")]


@tool(title="Write a file", hints=CHANGES, offered=can_change)
async def ssh_write_file(
    call: Call,
    path: str,
    content: Verbatim,
    host: HostArg = None,
    append: bool = False,
    mode: Annotated[str | None, Arg("Octal, e.g. 644")] = None,
    sudo: bool = False,
    validate: Validate = None,
) -> str:
    """Create or replace a remote file atomically, keeping its mode, owner and links. Makes missing directories."""
    from longline.service.writing import WriteFile

    return await call.reply(host, WriteFile(path, content, append, mode, sudo=sudo, validate=validate))


@tool(title="Edit a file", hints=CHANGES, offered=can_change)
async def ssh_edit_file(
    call: Call,
    path: str,
    old: Verbatim,
    new: Verbatim,
    host: HostArg = None,
    all: bool = False,  # noqa: A002
    sudo: bool = False,
    validate: Validate = None,
) -> str:
    """Replace exact text in a remote file, atomically. old must be unique unless all. Returns the diff."""
    from longline.service.writing import EditFile

    return await call.reply(host, EditFile(path, old, new, all, sudo=sudo, validate=validate))


@tool(title="Undo a file change", hints=CHANGES, offered=can_change)
async def ssh_undo(call: Call, change: str | None = None, host: HostArg = None) -> str:
    """Revert a write, edit or file upload by its chg- id. Without one, list them."""
    from longline.service.undo import Undo, history

    if change is None:
        return history(call.service, call.caller, host, LISTED)
    undo = Undo.of(call.service, call.caller, change, host)
    return await call.reply(undo.hosts, undo)


TOOLS = [ssh_write_file, ssh_edit_file, ssh_undo]
