"""What is measured. A row prepares one peer, then gives samples in seconds, one burst for each turn.

Each sample's result is checked, so that a fast failure can't score.
"""

import secrets
import shlex
import time
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass

from bench.client import StdioClient

PAUSE_S = 0.25
WARM_UP_CALLS = 5  # enough to use up whatever a server prepared while it was another's turn


def expect(got, wanted):
    if got != wanted:
        raise RuntimeError(f"wrong result: wanted {wanted!r}, got {got!r}")


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def reading(run, file, token):
    file.write_text(token)
    seconds, result = timed(lambda: run(f"cat {shlex.quote(str(file))}"))
    expect(result, (0, token))
    return seconds


def writing(run, file, token):
    seconds, result = timed(lambda: run(f"echo {token} > {shlex.quote(str(file))}"))
    expect((result, file.read_text()), ((0, ""), f"{token}\n"))
    return seconds


@dataclass(frozen=True)
class Command:
    work: Callable
    round_trip_ms: int
    paused: bool
    target: float
    baseline = "mcp-ssh-multi"

    @property
    def name(self):
        link = f"{self.round_trip_ms} ms" if self.round_trip_ms else "loopback"
        return f"Command, {self.work.__name__}, {link}, {'with a pause' if self.paused else 'back to back'}"

    def suits(self, peer):
        return peer.run is not None

    @contextmanager
    def prepare(self, peer, argv, env, folder):
        with StdioClient(argv, env, folder) as client:

            def sample():
                if self.paused:
                    time.sleep(PAUSE_S)
                return self.work(lambda command: peer.run(client, command), folder / "data", secrets.token_hex(8))

            def burst():
                if self.paused:
                    return [sample() for _ in range(4)]
                return [sample() for _ in range(WARM_UP_CALLS + (10 if self.round_trip_ms else 60))][WARM_UP_CALLS:]

            sample()  # logs in
            yield burst


@dataclass(frozen=True)
class Start:
    name = "Start to `tools/list`"
    round_trip_ms = 0
    baseline = "empty SDK server"
    target = 1.0

    def suits(self, peer):
        return True

    @contextmanager
    def prepare(self, peer, argv, env, folder):
        def sample():
            start = time.perf_counter()
            with StdioClient(argv, env, folder) as client:
                expect(bool(client.request("tools/list")["tools"]), True)
                return time.perf_counter() - start

        sample()  # compiles the modules and fills the disk cache
        yield lambda: [sample(), sample()]


ROWS = [
    *(
        Command(work, round_trip_ms, paused, target)
        for round_trip_ms, target in ((40, 0.55), (0, 0.65))
        for work in (reading, writing)
        for paused in (False, True)
    ),
    Start(),
]
