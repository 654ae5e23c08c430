"""Showing a part of a file without the secrets that only the whole reveals."""

from collections.abc import Callable, Sequence

Mask = tuple[int, int, bytes]
"""Where a secret starts and ends, and what is shown for it, which has as many lines."""

FindMasks = Callable[[bytes], Sequence[Mask]]
"""Gives them in order and without overlaps."""


def apply(data: bytes, masks: Sequence[Mask], start: int = 0, end: int | None = None) -> bytes:
    """The bytes from `start` to `end`. A secret that reaches into them is masked on each line that is there."""
    end = len(data) if end is None else end
    pieces = []
    for first, last, shown in masks:
        if last > start and first < end:
            lines = data.count(b"\n", max(first, start), min(last, end)) + 1
            pieces += [data[start:first], b"\n".join(shown.split(b"\n")[:lines])]
            start = last
    return b"".join([*pieces, data[start:end]])
