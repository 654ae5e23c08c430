"""Copying files between this machine and a host."""

from longline.core.text import duration, size
from longline.service.door import Options
from longline.service.transfers import Download, Downloaded, Upload, Uploaded
from longline.tools.call import Call
from longline.tools.files import remarks_on
from longline.tools.render import lines, note, render
from longline.tools.tool import REPLACES, HostArg, can_change, tool


@tool(title="Upload", hints=REPLACES, offered=can_change)
async def ssh_upload(call: Call, local_path: str, remote_path: str, host: HostArg = None) -> str:
    """Copy a local file to a host, atomically."""
    return await call.reply(host, Upload(local_path, remote_path))


@tool(title="Download", hints=REPLACES)
async def ssh_download(call: Call, remote_path: str, local_path: str, host: HostArg = None) -> str:
    """Copy a remote file to this machine, atomically."""
    return await call.reply(host, Download(remote_path, local_path), Options(one_host=True))


@render.register
def _uploaded(result: Uploaded) -> str:
    written = result.written
    facts = _facts(written.size, result.seconds, written.how == "replaced")
    return lines(f"Uploaded {result.local_path} to {written.path} {facts}", *remarks_on(written))


@render.register
def _downloaded(result: Downloaded) -> str:
    facts = _facts(result.size, result.seconds, result.replaced)
    grew = note("the remote file grew meanwhile; the copy ends where it ended at the start") if result.grew else ""
    return lines(f"Downloaded {result.remote_path} to {result.local_path} {facts}", grew)


def _facts(count: int, seconds: float, replaced: bool) -> str:
    return f"({size(count)} in {duration(seconds)}{', replacing the file there' if replaced else ''})"


TOOLS = [ssh_upload, ssh_download]
