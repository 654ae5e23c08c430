"""What every row needs: a clock, and a check of each result, so that a fast failure can't score."""

import time


def expect(got, wanted):
    if got != wanted:
        raise RuntimeError(f"wrong result: wanted {wanted!r}, got {got!r}")


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result
