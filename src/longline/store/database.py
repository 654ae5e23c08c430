"""The store: its parts, and the upkeep that runs beside them."""

import logging
import threading
from contextlib import AbstractContextManager
from pathlib import Path

from longline.core.errors import StoreFailed
from longline.store.approvals import Approvals
from longline.store.audit import Audit
from longline.store.changes import Changes, prune_changes
from longline.store.connection import Connection
from longline.store.detached import DetachedRuns
from longline.store.retention import prune

FILE_NAME = "longline.db"
UPKEEP_BYTES = 4 << 20

log = logging.getLogger(__name__)


class Store:
    """For one thread at a time. The file is opened on first use, and again after `close` or a failure."""

    def __init__(self, state_dir: Path) -> None:
        self._connection = Connection(state_dir / FILE_NAME)
        self._upkeep: threading.Thread | None = None
        self._written = UPKEEP_BYTES  # so that short-lived processes prune too
        self.audit = Audit(self._connection, self._wrote)
        self.approvals = Approvals(self._connection)
        self.changes = Changes(self._connection, self._wrote)
        self.detached = DetachedRuns(self._connection)

    def together(self) -> AbstractContextManager[object]:
        """What is done inside is stored whole or not at all. Don't await there: it holds the lock."""
        return self._connection.transaction()

    def close(self) -> None:
        if self._upkeep:
            self._upkeep.join()
        self._connection.close()

    def _wrote(self, count: int) -> None:
        self._written += count
        if self._written >= UPKEEP_BYTES and not (self._upkeep and self._upkeep.is_alive()):
            self._written = 0
            self._upkeep = threading.Thread(target=_keep_up, args=(self._connection.path,), daemon=True)
            self._upkeep.start()


def _keep_up(path: Path) -> None:
    """Pruning and checkpoints wait for the disk, so they have a thread and a connection of their own."""
    connection = Connection(path)
    try:
        prune(connection)
        prune_changes(connection)
        connection.checkpoint()
    except StoreFailed as error:
        log.warning("The audit was not pruned: %s", error.message)
    finally:
        connection.close()
