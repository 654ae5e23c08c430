"""Detached runs: a row for each on each host, written before it is started, so that a later Longline can find it."""

import time
from dataclasses import astuple, dataclass, fields

from longline.store.connection import Connection

KEEP_ENDED_S = 7 * 86400
KEEP_UNSEEN_S = 90 * 86400


@dataclass
class Detached:
    run: str
    host: str
    owner: str
    place: str
    """The account and address, in case the host's name is later given to another."""
    layout: int
    """The version of its folder on the host."""
    sudo: bool
    summary: str
    audit: int
    started: float
    state: str = ""
    """The host's last word on it, in the form of that layout."""
    seen_at: int = 0
    seen_past: int = 0
    """Its caller has seen the host's bytes up to `seen_at`, and then this many of the cleaned output."""
    ended: bool = False


_COLUMNS = [field.name for field in fields(Detached)]
_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM detached WHERE owner = ?"


class DetachedRuns:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add(self, row: Detached) -> None:
        now = time.time()
        with self._connection.transaction() as db:
            for ended, keep_s in ((True, KEEP_ENDED_S), (False, KEEP_UNSEEN_S)):
                db.execute("DELETE FROM detached WHERE ended = ? AND touched < ?", (ended, now - keep_s))
            insert = f"INSERT INTO detached (touched, {', '.join(_COLUMNS)}) VALUES (?{', ?' * len(_COLUMNS)})"
            db.execute(insert, (now, *astuple(row)))

    def update(self, row: Detached) -> None:
        with self._connection.transaction() as db:
            db.execute(
                "UPDATE detached SET touched = ?, state = ?, seen_at = ?, seen_past = ?, ended = ? "
                "WHERE run = ? AND host = ?",
                (time.time(), row.state, row.seen_at, row.seen_past, row.ended, row.run, row.host),
            )

    def remove(self, row: Detached) -> None:
        with self._connection.transaction() as db:
            db.execute("DELETE FROM detached WHERE run = ? AND host = ?", (row.run, row.host))

    def find(self, owner: str, run: str) -> list[Detached]:
        return self._read(f"{_SELECT} AND run = ? ORDER BY audit", owner, run) if run.isascii() else []

    def of(self, owner: str) -> list[Detached]:
        """Those that may be running first, and the newest first."""
        return self._read(f"{_SELECT} ORDER BY ended, started DESC", owner)

    def _read(self, query: str, *values: str) -> list[Detached]:
        with self._connection.transaction(write=False) as db:
            return [Detached(*row) for row in db.execute(query, values)]
