"""SFTP version 3 as bytes and values (draft-ietf-secsh-filexfer-02). No I/O."""

import re
import struct
import sys
from enum import IntEnum, IntFlag
from typing import NamedTuple

from longline.core.errors import ConnectionFailed


class Kind(IntEnum):
    OPEN = 3
    CLOSE = 4
    READ = 5
    WRITE = 6
    LSTAT = 7
    FSTAT = 8
    SETSTAT = 9
    FSETSTAT = 10
    OPENDIR = 11
    READDIR = 12
    REMOVE = 13
    MKDIR = 14
    RMDIR = 15
    REALPATH = 16
    STAT = 17
    RENAME = 18
    READLINK = 19
    SYMLINK = 20
    STATUS = 101
    HANDLE = 102
    DATA = 103
    NAME = 104
    ATTRS = 105
    EXTENDED = 200
    EXTENDED_REPLY = 201


class Status(IntEnum):
    OK = 0
    EOF = 1
    NO_SUCH_FILE = 2
    PERMISSION_DENIED = 3


class Open(IntFlag):
    READ = 1
    WRITE = 2
    APPEND = 4
    CREATE = 8
    EXCLUSIVE = 32


class Stalled(ConnectionFailed):
    """Requests are waiting and the host has gone quiet."""


class Refused(Exception):
    """The server answered a request with an error. Whoever knows the path and the aim words it for the reader."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.missing = status == Status.NO_SUCH_FILE
        self.denied = status == Status.PERMISSION_DENIED


class Stat(NamedTuple):
    """A tuple, since a listing holds tens of thousands. Owner and group are names only in a listing."""

    mode: int = 0
    size: int = 0
    mtime: int = 0
    uid: int | None = None
    gid: int | None = None
    owner: str = ""
    links: int = 1


class Entry(NamedTuple):
    name: bytes
    stat: Stat


INIT = struct.pack(">IBI", 5, 1, 3)
VERSION_START = re.compile(rb"\0\0..\x02\0\0\0\x03", re.DOTALL)

_SIZE, _OWNER, _MODE, _TIMES, _EXTENDED = 1, 2, 4, 8, 1 << 31
_U32, _U64 = struct.Struct(">I"), struct.Struct(">Q")
u32, u64 = _U32.pack, _U64.pack


def string(data: bytes) -> bytes:
    return u32(len(data)) + data


def attributes(
    *, size: int | None = None, owner: tuple[int, int] | None = None, mode: int | None = None, mtime: int | None = None
) -> bytes:
    flags, fields = 0, b""
    if size is not None:
        flags, fields = flags | _SIZE, fields + u64(size)
    if owner is not None:
        flags, fields = flags | _OWNER, fields + u32(owner[0]) + u32(owner[1])
    if mode is not None:
        flags, fields = flags | _MODE, fields + u32(mode)
    if mtime is not None:
        flags, fields = flags | _TIMES, fields + 2 * u32(min(max(mtime, 0), 0xFFFFFFFF))
    return u32(flags) + fields


class Packet:
    """Reads the fields of one packet in turn. Raises `struct.error` past its end."""

    def __init__(self, data: memoryview) -> None:
        self._data = data
        self._at = 0

    def more(self) -> bool:
        return self._at < len(self._data)

    def u32(self) -> int:
        self._at += 4
        return int(_U32.unpack_from(self._data, self._at - 4)[0])

    def u64(self) -> int:
        self._at += 8
        return int(_U64.unpack_from(self._data, self._at - 8)[0])

    def view(self) -> memoryview:
        length = self.u32()
        self._at += length
        if self._at > len(self._data):
            raise struct.error("a string runs past the end of its packet")
        return self._data[self._at - length : self._at]

    def string(self) -> bytes:
        return bytes(self.view())

    def numbers(self) -> list[int]:
        return [self.u64() for _ in range((len(self._data) - self._at) // 8)]

    def stat(self, owner: str = "", links: int = 1) -> Stat:
        flags = self.u32()
        size = self.u64() if flags & _SIZE else 0
        uid, gid = (self.u32(), self.u32()) if flags & _OWNER else (None, None)
        mode = self.u32() if flags & _MODE else 0
        mtime = self.u64() & 0xFFFFFFFF if flags & _TIMES else 0
        for _ in range(2 * self.u32() if flags & _EXTENDED else 0):
            self.view()
        return Stat(mode, size, mtime, uid, gid, owner, links)

    def entries(self) -> list[Entry]:
        return [Entry(self.string(), self.stat(*_owner_and_links(self.string()))) for _ in range(self.u32())]

    def first_name(self) -> bytes:
        self.u32()
        return self.string()


def _owner_and_links(long_name: bytes) -> tuple[str, int]:
    """Version 3 gives these only in a line that imitates `ls -l`."""
    fields = long_name.split(None, 4)
    if len(fields) < 5 or len(fields[0]) not in (10, 11):
        return "", 1
    owner = sys.intern(b":".join(fields[2:4]).decode("utf-8", "backslashreplace"))
    return owner, int(fields[1]) if fields[1].isdigit() and len(fields[1]) <= 20 else 1
