"""What changes to files replaced, so that they can be undone."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass

from longline.store.connection import Connection

MAX_AGE_S = 30 * 86400
MAX_ROWS = 20_000
MAX_TOTAL_BYTES = 512 << 20

_ROW_BYTES = 8 << 10
"""About what a row adds to the write-ahead log."""
_BATCH = 10


@dataclass(frozen=True)
class Change:
    """One file on one host. The hosts of one request share the id."""

    id: str
    host: str
    machine: str
    """What the host's name stood for."""
    owner: str
    time: float
    verb: str
    path: str
    sudo: bool
    start: int | None
    """Where the changed part starts, if only the file's end was added or cut off."""
    old_mode: int | None
    """None if there was no file."""
    uid: int | None
    gid: int | None
    new_mode: int | None
    """None if it was left to the host."""
    mark: str
    """Tells what the change left from anything else. Empty if it left no file."""
    made_directories: int = 0
    doubt: str = ""


class Changes:
    def __init__(self, connection: Connection, wrote: Callable[[int], None]) -> None:
        self._connection = connection
        self._wrote = wrote

    def keep(self, change: Change, old: bytes) -> None:
        values = (change.id, ascii(change.host), ascii(change.owner), change.time, len(old), _pack(change), old)
        with self._connection.transaction() as db:
            db.execute("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?)", values)
        self._wrote(len(old) + _ROW_BYTES)

    def amend(self, change: Change) -> None:
        with self._connection.transaction() as db:
            db.execute("UPDATE changes SET details = ? WHERE id = ? AND host = ?", (_pack(change), *_key(change)))

    def drop(self, change: Change) -> None:
        with self._connection.transaction() as db:
            db.execute("DELETE FROM changes WHERE id = ? AND host = ?", _key(change))

    def old(self, change: Change) -> bytes | None:
        """None if it has been pruned."""
        with self._connection.transaction(write=False) as db:
            row = db.execute("SELECT old FROM changes WHERE id = ? AND host = ?", _key(change)).fetchone()
        return bytes(row[0]) if row else None

    def find(self, owner: str | None, id_: str | None = None) -> list[Change]:
        """Newest first. None stands for any."""
        wanted = {"owner": owner and ascii(owner), "id": id_ and ascii(id_)[1:-1]}
        terms = {f" AND {column} = ?": value for column, value in wanted.items() if value is not None}
        query = f"SELECT details FROM changes WHERE time > ?{''.join(terms)} ORDER BY rowid DESC"
        with self._connection.transaction(write=False) as db:
            rows = db.execute(query, (time.time() - MAX_AGE_S, *terms.values())).fetchall()
        return [Change(**json.loads(details)) for (details,) in rows]


def prune_changes(connection: Connection) -> None:
    """The oldest go first, in batches with pauses in which a request can take the lock."""
    ranked = "SELECT rowid AS n, time, count(*) OVER w AS rank, sum(bytes) OVER w AS total FROM changes"
    query = f"SELECT n FROM ({ranked} WINDOW w AS (ORDER BY rowid DESC)) WHERE time <= ? OR rank > ? OR total > ?"
    with connection.transaction(write=False) as db:
        doomed = db.execute(query, (time.time() - MAX_AGE_S, MAX_ROWS, MAX_TOTAL_BYTES)).fetchall()
    for first in range(0, len(doomed), _BATCH):
        with connection.transaction() as db:
            db.executemany("DELETE FROM changes WHERE rowid = ?", doomed[first : first + _BATCH])
        time.sleep(0.001)


def _key(change: Change) -> tuple[str, str]:
    return change.id, ascii(change.host)


def _pack(change: Change) -> str:
    return json.dumps(vars(change))
