"""What every row needs: a clock, a time limit, and a check of each result, so that a fast failure can't score."""

import signal
import time
from contextlib import contextmanager


class TooSlow(Exception):
    pass


def expect(got, wanted):
    if got != wanted:
        raise RuntimeError(f"wrong result: wanted {wanted!r:.200}, got {got!r:.200}")


def expect_in(text, wanted):
    if wanted not in text:
        raise RuntimeError(f"wrong result: {wanted!r:.200} is not in {text!r:.500}")


def timed(work, /, *args, **arguments):
    start = time.perf_counter()
    result = work(*args, **arguments)
    return time.perf_counter() - start, result


@contextmanager
def limited(seconds):
    def give_up(*_):
        raise TooSlow(f"over {seconds:g} s")

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
