"""What the audit lets go. Requests that may have changed a host have quotas of their own, which no flood of reads or
refusals can touch; and long texts have theirs, so that bulk costs no row its place."""

import sqlite3
import time

from longline.store.connection import Connection

MAX_AGE_S = 90 * 86400
MAX_ROWS = 250_000
MAX_LONG_TEXT_BYTES = 128 << 20

_BATCH = {"audit": 500, "long_texts": 10}


def prune(connection: Connection) -> None:
    for changes in (False, True):
        with connection.transaction(write=False) as db:
            last_row, last_text = _last_to_go(db, changes)
        _delete(connection, "audit", changes, last_row)
        _delete(connection, "long_texts", changes, max(last_row, last_text))


def _last_to_go(db: sqlite3.Connection, changes: bool) -> tuple[int, int]:
    def first(query: str, *values: float) -> int:
        row = db.execute(query, values).fetchone()
        return int(row[0]) if row else 0

    young = first("SELECT id FROM audit WHERE time >= ? ORDER BY id LIMIT 1", time.time() - MAX_AGE_S)
    surplus = first("SELECT id FROM audit WHERE changes = ? ORDER BY id DESC LIMIT 1 OFFSET ?", changes, MAX_ROWS)
    text = first(
        "SELECT id FROM (SELECT id, sum(bytes) OVER (ORDER BY id DESC) AS total FROM long_texts WHERE changes = ?) "
        "WHERE total > ? ORDER BY id DESC LIMIT 1",
        changes,
        MAX_LONG_TEXT_BYTES,
    )
    return max(young - 1, surplus), text


def _delete(connection: Connection, table: str, changes: bool, last: int) -> None:
    """In batches, with pauses in which a request can take the lock."""
    doomed = f"SELECT id FROM {table} WHERE changes = ? AND id <= ? ORDER BY id LIMIT {_BATCH[table]}"
    while True:
        with connection.transaction(write=False) as db:
            ids = db.execute(doomed, (changes, last)).fetchall()
        if not ids:
            return
        with connection.transaction() as db:
            db.execute(f"DELETE FROM {table} WHERE changes = ? AND id BETWEEN ? AND ?", (changes, *ids[0], *ids[-1]))
        time.sleep(0.001)
