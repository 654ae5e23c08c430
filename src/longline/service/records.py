"""The audit and the waiting approvals, as a person at a terminal uses them. Needs no configuration and no host."""

import getpass
import time
from collections.abc import Iterator
from pathlib import Path

from longline.core.errors import IdNotFound
from longline.store.approvals import Pending
from longline.store.audit import Entry, Query, Record
from longline.store.database import Store

__all__ = ["Pending", "Query", "Record", "Records", "user_at_terminal"]

POLL_S = 0.2
_MAX_WATCHED = 2000


class Records:
    def __init__(self, state_dir: Path) -> None:
        self._store = Store(state_dir)

    def close(self) -> None:
        self._store.close()

    def history(self, query: Query, count: int | None, follow: bool = False) -> Iterator[Record]:
        """The last `count` matches, oldest first. When following, a running request comes again with its outcome."""
        audit = self._store.audit
        last = audit.last_id()
        after = 0 if count is None else audit.start_of(query, last, count)
        watched: dict[int, None] = {}
        while True:
            # Taken before the rows are read, so that none can be concluded unseen between the two.
            running = audit.unconcluded(after, last, _MAX_WATCHED) if follow else []
            watched |= dict.fromkeys(running)
            while page := audit.read(query, after, last):
                for record in page:
                    if record.outcome is not None:
                        watched.pop(record.id, None)
                    yield record
                after = page[-1].id
            if not follow:
                return
            time.sleep(POLL_S)
            for id_ in audit.concluded(list(watched)):
                del watched[id_]
                yield from audit.read(query, id_ - 1, id_)
            watched = dict.fromkeys(list(watched)[-_MAX_WATCHED:])
            after, last = last, audit.last_id()

    def pending(self) -> list[Pending]:
        return self._store.approvals.pending()

    def find(self, id_: str) -> Pending:
        for pending in self.pending():
            if pending.id == id_:
                return pending
        raise _not_waiting(id_)

    def decide(self, pending: Pending, approved: bool) -> None:
        """The decision and its audit rows are stored together, or neither is."""
        request, user = pending.request, user_at_terminal()
        decision = "approved" if approved else "denied"
        entries = [
            Entry(user, request.caller, host, request.tool, request.shown, "", pending.id, decision)
            for host in request.hosts
        ]
        with self._store.together():
            if not self._store.approvals.decide(pending.id, approved):
                raise _not_waiting(pending.id)
            for row in self._store.audit.record(entries):
                self._store.audit.conclude(row, "decided", None, 0)


def user_at_terminal() -> str:
    """How the audit names the person."""
    try:
        return f"terminal ({getpass.getuser()})"
    except (OSError, KeyError):  # a container's user may have no name
        return "terminal (unknown user)"


def _not_waiting(id_: str) -> IdNotFound:
    return IdNotFound(
        f"{id_!r} is not waiting: it has expired, has been decided, or never existed.",
        "`longline approve --list` shows what waits. If the agent repeats its call, it asks anew.",
    )
