"""Reading files and directories over SFTP, asking ahead by more the longer it goes on."""

from collections import deque
from collections.abc import AsyncGenerator

from longline.files.backend import Entry
from longline.ssh.sftp import Sftp

_FIRST_BLOCK_BYTES = 80 << 10  # a page, with its context on both sides
_MAX_BLOCKS_AHEAD = 16
_FIRST_BATCHES_AHEAD = 4
_MAX_BATCHES_AHEAD = 32


class Block:
    """A range of a file, asked for on creation."""

    def __init__(self, sftp: Sftp, handle: bytes, offset: int, length: int) -> None:
        self.offset = offset
        self.length = length
        self._sftp = sftp
        self._handle = handle
        self._reply = sftp.read(handle, offset, length)

    async def data(self) -> memoryview:
        """Shorter than `length` only at the end of the file: a server may answer with less, and is asked again."""
        data = await self._reply or memoryview(b"")
        while 0 < len(data) < self.length:
            rest = await self._sftp.read(self._handle, self.offset + len(data), self.length - len(data))
            if not rest:
                break
            data = memoryview(b"".join((data, rest)))
        return data[: self.length]


async def stream(sftp: Sftp, handle: bytes, start: int, size: int) -> AsyncGenerator[bytes]:
    if size == 0:
        # The kernel makes these up as they are read, so they are read strictly in order.
        while piece := await sftp.read(handle, start, sftp.block_bytes):
            start += len(piece)
            yield bytes(piece)
        return
    ahead: deque[Block] = deque()
    depth, block_bytes = 1, min(_FIRST_BLOCK_BYTES, sftp.block_bytes)
    while ahead or start < size:
        while start < size and len(ahead) < depth:
            ahead.append(Block(sftp, handle, start, min(block_bytes, size - start)))
            start += ahead[-1].length
        block = ahead.popleft()
        data = await block.data()
        if data:
            yield bytes(data)
        if len(data) < block.length:
            return
        depth, block_bytes = min(depth + 1, _MAX_BLOCKS_AHEAD), sftp.block_bytes


async def entries(sftp: Sftp, directory: bytes) -> AsyncGenerator[list[Entry]]:
    with sftp.opendir(directory) as listing:
        handle = await listing.opened()
        ahead = deque(sftp.readdir(handle) for _ in range(_FIRST_BATCHES_AHEAD))
        if await ahead[0] is None:
            # OpenSSH leaves out what it may not look at: a directory that can't be entered would pass for empty.
            await sftp.stat(directory.rstrip(b"/") + b"/.")
        while (batch := await ahead.popleft()) is not None:
            ahead.extend(sftp.readdir(handle) for _ in range(min(2, _MAX_BATCHES_AHEAD - len(ahead))))
            yield [entry for entry in batch if entry.name not in (b".", b"..")]
