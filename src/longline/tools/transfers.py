"""Copying files and directories between this machine and hosts."""

from typing import Annotated

from longline.service.door import Options
from longline.service.transferred import Copied, Synced
from longline.tools.call import Call
from longline.tools.files import remarks_on
from longline.tools.render import lines, note, render
from longline.tools.tool import REPLACES, Arg, HostArg, can_change, tool


@tool(title="Upload", hints=REPLACES, offered=can_change)
async def ssh_upload(
    call: Call,
    local_path: str,
    remote_path: str,
    host: HostArg = None,
    exclude: Annotated[str, Arg("gitignore lines")] = "",
    delete: Annotated[bool, Arg("Remove what the source lacks")] = False,
    dry_run: bool = False,
) -> str:
    """Copy a file, or a directory as remote_path itself, to a host. Skips what is unchanged."""
    from longline.service.transfers import Upload

    return await call.reply(host, Upload(local_path, remote_path, exclude=exclude, delete=delete, dry_run=dry_run))


@tool(title="Download", hints=REPLACES)
async def ssh_download(
    call: Call,
    remote_path: str,
    local_path: str,
    host: HostArg = None,
    exclude: str = "",
    delete: bool = False,
    dry_run: bool = False,
) -> str:
    """As ssh_upload, from a host to this machine."""
    from longline.service.transfers import Download

    action = Download(remote_path, local_path, exclude=exclude, delete=delete, dry_run=dry_run)
    return await call.reply(host, action, Options(one_host=True))


@tool(title="Copy", hints=REPLACES, offered=can_change)
async def ssh_copy(call: Call, path: str, to_host: str, to_path: str, host: HostArg = None) -> str:
    """Stream a file or directory from host to to_host."""
    from longline.service.transfers import Copy

    return await call.reply(to_host, Copy(host, path, to_host, to_path), Options(one_host=True))


@render.register
def _copied(result: Copied) -> str:
    grew = note("the remote file grew meanwhile; the copy ends where it ended at the start") if result.grew else ""
    return lines(result.text, grew, *(remarks_on(result.written) if result.written else ()))


@render.register
def _synced(result: Synced) -> str:
    return result.text


TOOLS = [ssh_upload, ssh_download, ssh_copy]
