"""One sorted page of a directory of any size."""

from contextlib import aclosing

from longline.files.backend import Backend, Entry

_MAX_HELD = 25_000
_SLACK = 2_000


async def page(backend: Backend, directory: bytes, offset: int, limit: int) -> tuple[list[Entry], int]:
    """The entries and the directory's total. A host lists in no order, so deep pages trade scans for memory."""
    after, passed = b"", 0
    while offset + limit - passed > _MAX_HELD:
        step = min(offset - passed, _MAX_HELD)
        entries, total = await _first(backend, directory, after, step)
        if offset >= total or not entries:
            return [], total
        after, passed = entries.pop().name, passed + step
        entries.clear()
    entries, total = await _first(backend, directory, after, offset + limit - passed)
    return entries[offset - passed :], total


async def _first(backend: Backend, directory: bytes, after: bytes, count: int) -> tuple[list[Entry], int]:
    held: list[Entry] = []
    ceiling, total = None, 0
    async with aclosing(backend.scan(directory)) as batches:
        async for batch in batches:
            total += len(batch)
            held += (entry for entry in batch if entry.name > after and (ceiling is None or entry.name < ceiling))
            if len(held) > count + _SLACK:
                _keep_first(held, count)
                ceiling = held[-1].name
    _keep_first(held, count)
    return held, total


def _keep_first(entries: list[Entry], count: int) -> None:
    entries.sort(key=lambda entry: entry.name)
    del entries[count:]
