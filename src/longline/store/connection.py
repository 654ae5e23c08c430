"""One connection to the SQLite file: creating and migrating it, waiting for its lock, and naming its failures."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from longline.core.errors import StoreFailed
from longline.core.text import printable
from longline.store.schema import MIGRATIONS

PATIENCE_S = 1.0
SPENT_PATIENCE_S = 0.02
"""Once a wait has run out, so that a queue of requests doesn't stall the event loop for a second each."""

_DAMAGED = "Stop Longline and move the file aside, with its -wal and -shm files; a new one is then started."
_ADVICE = {
    sqlite3.SQLITE_BUSY: "Another process is holding its lock. Try again, or close that process.",
    sqlite3.SQLITE_FULL: "Free some space on that disk.",
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
}


class Connection:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._db: sqlite3.Connection | None = None
        self._patience_s = PATIENCE_S

    @contextmanager
    def transaction(self, write: bool = True) -> Iterator[sqlite3.Connection]:
        """One that is opened inside another is part of it."""
        if self._db and self._db.in_transaction:
            yield self._db
            return
        try:
            db = self._db = self._db or self._open()
            try:
                if write:
                    self._patiently(db, "BEGIN IMMEDIATE")
                else:
                    db.execute("BEGIN")
                self._version(db)  # a newer Longline may have migrated the file since we opened it
                yield db
                db.execute("COMMIT")
            finally:
                db.rollback()
        except (sqlite3.Error, OSError) as error:
            self.close()
            cause = error.strerror if isinstance(error, OSError) else error
            advice = _ADVICE.get(_code(error), "Check the free space, and the permissions of the file and its folder.")
            raise StoreFailed(printable(f"Cannot use the state file {self.path}: {cause}."), advice) from error

    def checkpoint(self) -> None:
        """Move the write-ahead log into the file. This waits for the disk, but makes no other connection wait."""
        if self._db:
            with suppress(sqlite3.Error):  # the log keeps everything until a later one succeeds
                self._db.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def _open(self) -> sqlite3.Connection:
        # Only if new: closing a descriptor of the file would drop every lock that this process has on it.
        with suppress(FileExistsError):
            os.close(os.open(self.path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        db = sqlite3.connect(self.path, timeout=0, isolation_level=None, check_same_thread=False)
        try:
            version = self._version(db)
            self._patiently(db, "PRAGMA journal_mode = WAL")
            self._patiently(db, "PRAGMA synchronous = NORMAL")
            db.execute("PRAGMA wal_autocheckpoint = 8000")  # a backstop: the store's upkeep gets there first
            db.execute(f"PRAGMA journal_size_limit = {8 << 20}")
            if version < len(MIGRATIONS):
                self._migrate(db)
        except BaseException:
            db.close()
            raise
        return db

    def _migrate(self, db: sqlite3.Connection) -> None:
        self._patiently(db, "BEGIN IMMEDIATE")
        for migration in MIGRATIONS[self._version(db) :]:
            for statement in migration:
                db.execute(statement)
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
        db.execute("COMMIT")

    def _version(self, db: sqlite3.Connection) -> int:
        version: int = self._patiently(db, "PRAGMA user_version").fetchone()[0]
        if version > len(MIGRATIONS):
            raise StoreFailed(
                printable(
                    f"The state file {self.path} was written by a newer Longline: its format is {version}, "
                    f"and this one knows up to {len(MIGRATIONS)}. It was left as it is."
                ),
                "Upgrade Longline, or give this one a LONGLINE_HOME of its own.",
            )
        return version

    def _patiently(self, db: sqlite3.Connection, statement: str) -> sqlite3.Cursor:
        """SQLite's own waiting naps for up to 100 ms at a time, and doesn't cover the switch to WAL."""
        deadline = time.monotonic() + self._patience_s
        while True:
            try:
                cursor = db.execute(statement)
            except sqlite3.OperationalError as error:
                if _code(error) != sqlite3.SQLITE_BUSY:
                    raise
                if time.monotonic() > deadline:
                    self._patience_s = SPENT_PATIENCE_S
                    raise
                time.sleep(0.0005)
            else:
                if statement == "BEGIN IMMEDIATE":
                    self._patience_s = PATIENCE_S
                return cursor


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
