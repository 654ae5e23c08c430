"""Listing and reading files, and how the results of all file tools read."""

import base64
import stat
import time
from typing import Annotated

from mcp import types

from longline.core.text import size
from longline.service.files import MAX_IMAGE_BYTES, Binary, FileInfo, Image, ListDir, Listing, ReadFile, Text, Written
from longline.service.runs import Run
from longline.tools.call import Call
from longline.tools.render import lines, note, render
from longline.tools.tool import READS, Arg, HostArg, tool

_SCAN_BYTES = 1 << 20  # finding a line means fetching all before it, so further in, a byte is the better bookmark


@tool(title="List a directory", hints=READS)
async def ssh_list_dir(
    call: Call, path: str = ".", host: HostArg = None, limit: int = 200, offset: int = 0, sudo: bool = False
) -> str:
    """List a remote directory in sorted pages, or show one file's details."""
    return await call.reply(host, ListDir(path, offset, limit, sudo=sudo))


@tool(title="Read a file", hints=READS)
async def ssh_read_file(
    call: Call,
    path: str,
    host: HostArg = None,
    offset: Annotated[int | None, Arg("First line, from 1")] = None,
    limit: Annotated[int | None, Arg("Lines")] = None,
    tail: Annotated[int | None, Arg("Last N lines")] = None,
    from_byte: int | None = None,
    sudo: bool = False,
) -> str | types.CallToolResult:
    """Read a remote text file, 16 KB at a time, or view a PNG or JPEG."""
    runs: list[Run] = []
    text = await call.reply(host, ReadFile(path, offset, limit, tail, from_byte, sudo=sudo), watch=runs.append)
    image = runs[0].parts[0].result
    if not isinstance(image, Image) or image.data is None:
        return text
    caption = types.TextContent(text=f"{image.path} ({size(image.size)})")
    picture = types.ImageContent(data=base64.b64encode(image.data).decode(), mime_type=image.media_type)
    return types.CallToolResult(content=[caption, picture])


@render.register
def _listing(result: Listing) -> str:
    end = result.offset + len(result.entries)
    heading = f"{result.path}: {_count(result.total, 'entry', 'entries')}"
    if not result.entries:
        return heading + (f", none at offset {result.offset}" if result.total else "")
    if len(result.entries) < result.total:
        heading += f", showing {result.offset + 1}-{end}"
    more = note(f"{result.total - end} more: continue with offset={end}") if end < result.total else ""
    return lines(f"{heading} (times in UTC)", *map(_row, result.entries), more)


@render.register
def _details(result: FileInfo) -> str:
    return (
        f"{result.name}: {result.kind}, {result.size} bytes, mode {stat.S_IMODE(result.mode):04o}, "
        f"owner {result.owner or 'unknown'}, modified {_when(result.mtime)} UTC"
    )


@render.register
def _text(result: Text) -> str:
    """A whole file is its content and nothing else, so that it can be copied as it is."""
    remarks = [_extent(result)] if result.start or result.more or not result.text else []
    if result.escaped:
        remarks.append(r"control characters and bytes that are not UTF-8 are shown escaped, as in \xe9")
    if not remarks:
        return result.text
    return result.text + ("\n" if result.text and not result.text.endswith("\n") else "") + lines(*map(note, remarks))


@render.register
def _binary(result: Binary) -> str:
    return note(f"{result.path} is a binary file of {size(result.size)}; fetch it with ssh_download")


@render.register
def _image(result: Image) -> str:
    return note(
        f"{result.path} is an image of {size(result.size)}. ssh_read_file shows one of up to "
        f"{MAX_IMAGE_BYTES >> 20} MiB, from one host at a time; ssh_download fetches any"
    )


@render.register
def _written(result: Written) -> str:
    return lines(result.summary, result.diff, *remarks_on(result))


def remarks_on(result: Written) -> list[str]:
    remarks = [f"made the directory {result.made_directory}"] if result.made_directory else []
    if result.in_place:
        remarks.append(f"rewritten in place from a complete copy on the host, since {result.in_place}")
    if result.change:
        remarks.append(f"ssh_undo reverts this as {result.change}")
    if result.not_kept:
        remarks.append(f"this can't be undone, since {result.not_kept}")
    return [note(remark) for remark in remarks]


def _extent(result: Text) -> str:
    of_size = f" of {size(result.size)}" if result.size else ""
    if not result.text:
        if result.first_line is None:
            return f"nothing at byte {result.start}" + (f": the file has {result.size} bytes" if result.size else "")
        total = result.first_line - 1
        return f"the file has only {_count(total, 'line', 'lines')}" if total else "the file is empty"
    where = f"bytes {result.start}-{result.end}{of_size}"
    if result.cut:
        where = f"part of a long line, {where}"
    elif result.first_line:
        where = f"lines {result.first_line}-{result.first_line + result.lines - 1}, {where}"
    if result.tail_short:
        return f"{where}; no more fits, so read earlier parts with a lower from_byte"
    if not result.more:
        return f"{where}; end of file"
    by_line = result.first_line and not result.cut and result.end < _SCAN_BYTES
    step = f"offset={(result.first_line or 0) + result.lines}" if by_line else f"from_byte={result.end}"
    return f"{where}; continue with {step}"


def _row(entry: FileInfo) -> str:
    name = entry.name + ("/" if stat.S_ISDIR(entry.mode) else f" -> {entry.target}" if entry.target else "")
    return f"{stat.filemode(entry.mode)} {entry.owner or '-'} {entry.size} {_when(entry.mtime)} {name}"


def _when(mtime: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.gmtime(mtime))


def _count(number: int, one: str, many: str) -> str:
    return f"{number} {one if number == 1 else many}"


TOOLS = [ssh_list_dir, ssh_read_file]
