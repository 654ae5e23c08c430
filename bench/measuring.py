"""Taking one row's samples from every peer, in turns."""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.timing import TooSlow, limited

NO_TOOL, NOT_RUN, NOT_INSTALLED, FAILED = "–", "", "not installed", "failed"  # noqa: RUF001
SET_UP_S = 120


@dataclass(frozen=True)
class Row:
    name: str
    needs: str
    """The driver's method without which a peer can't do this."""
    sampler: Callable
    """Given a seat, it sets up, and gives a function that takes one checked sample."""
    baseline: str | None = None
    target: float | None = None
    """For Longline's median over the baseline's; without a baseline, for the median itself."""
    only: tuple[str, ...] = ()
    """The peers to run, if not all."""
    unit: str = "ms"
    turn_s: float = 1.2
    """A turn is at least one sample. Peers that the target doesn't name get a third of this."""
    rounds: int | None = None
    warm_up: int = 0
    """Calls that use up whatever a server prepared while it was another's turn."""
    rest_s: float = 0
    """After a turn, so that what one prepares after its reply doesn't slow the next."""
    limit_s: float = 12


class Seat(ExitStack):
    """One peer on one link. Its process and login last from row to row."""

    def __init__(self, peer, argv, entry, hosts):
        super().__init__()
        self.peer, self.argv, self.entry, self.hosts = peer, argv, entry, hosts
        self.there = self._driver = None

    @contextmanager
    def fresh(self):
        """A driver with a home of its own, not started yet."""
        with (
            tempfile.TemporaryDirectory() as home,
            self.peer.driver(self.argv, self.entry, Path(home), self.hosts) as driver,
        ):
            yield driver

    @property
    def driver(self):
        if self._driver is None:
            driver = self.enter_context(self.fresh())
            driver.start()
            self._driver = driver
        return self._driver

    @contextmanager
    def folders(self):
        """For one row: `there` stands for the host's disk."""
        with tempfile.TemporaryDirectory() as there:
            self.there = Path(there)
            try:
                yield
            finally:
                if self._driver:
                    shutil.rmtree(self._driver.work / "row", ignore_errors=True)

    def local(self):
        (here := self.driver.work / "row").mkdir(exist_ok=True)
        return here

    def restart(self):
        self.close()
        self._driver = None


def measure(row, seats, rounds):
    """For each peer, its samples or why it has none. The order reverses each round, so that drift falls on all."""
    cells, samplers, spent = {}, {}, {}
    with ExitStack() as stack:
        for name, seat in seats.items():
            if not hasattr(seat.peer.driver, row.needs):
                cells[name] = NO_TOOL
            elif row.only and name not in row.only:
                cells[name] = NOT_RUN
            elif seat.argv is None:
                cells[name] = NOT_INSTALLED
            else:
                cells[name], spent[name] = [], 0
                stack.enter_context(seat.folders())
                with _noting_failure(row, seat, cells), limited(SET_UP_S):
                    samplers[name] = row.sampler(seat)
        rounds = min(rounds, row.rounds or rounds)
        for round_ in range(rounds):
            for name in reversed(samplers) if round_ % 2 else samplers:
                named = row.target is not None and name in (next(iter(seats)), row.baseline)
                if isinstance(cells[name], list) and (named or spent[name] < 3):
                    began = time.monotonic()
                    with _noting_failure(row, seats[name], cells):
                        cells[name] += _turn(row, seats[name], samplers[name], row.turn_s / (1 if named else 3))
                    spent[name] += time.monotonic() - began
                    time.sleep(row.rest_s)
    return cells


def _turn(row, seat, sampler, seconds):
    def sample():
        with limited(row.limit_s):
            return sampler()

    for _ in range(row.warm_up * seat.peer.driver.prepares):
        sample()
    end = time.monotonic() + seconds
    samples = [sample()]
    while time.monotonic() < end:
        samples.append(sample())
    return samples


@contextmanager
def _noting_failure(row, seat, cells):
    try:
        yield
    except Exception as error:
        cells[seat.peer.name] = str(error) if isinstance(error, TooSlow) else FAILED
        print(f"{row.name}: {seat.peer.name}: {error!r:.700}", file=sys.stderr)
        seat.restart()
