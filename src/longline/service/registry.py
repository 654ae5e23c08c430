"""The ids that callers hold, with their caps and expiry."""

from collections.abc import Iterator

from longline.core.errors import IdNotFound, LimitReached
from longline.service.demand import Caller
from longline.service.runs import Run

MAX_ACTIVE_RUNS = 256
MAX_FINISHED_RUNS = 100
MAX_SPOOLED_BYTES = 512 << 20


class Registry:
    def __init__(self) -> None:
        self._runs: dict[str, Run] = {}

    def __iter__(self) -> Iterator[Run]:
        return iter(list(self._runs.values()))

    def make_room(self, caller: Caller) -> None:
        """Forget the oldest finished runs, or refuse if this caller has too many at work."""
        if sum(not run.done and run.owner == caller.owner for run in self) >= MAX_ACTIVE_RUNS:
            raise LimitReached(f"{MAX_ACTIVE_RUNS} runs are at work already.", "Wait for some, or stop them.")
        spooled = 0
        for age, run in enumerate(run for run in reversed(list(self)) if run.done):
            spooled += sum(part.output.spooled for part in run.parts)
            if age >= MAX_FINISHED_RUNS or (age and spooled > MAX_SPOOLED_BYTES):
                self.forget(run)

    def add(self, run: Run) -> None:
        self._runs[run.id] = run

    def find(self, caller: Caller, id_: str) -> Run:
        run = self._runs.get(id_)
        if run is None or run.owner != caller.owner:
            raise IdNotFound(
                f"There is no {id_[:80]!r}: it was closed, or has expired.", "ssh_hosts lists what is open."
            )
        return run

    def forget(self, run: Run) -> None:
        self._runs.pop(run.id, None)
        run.discard()
