"""Requests that wait for a person. A decision is for one exact request, works once, and expires."""

import json
import time
from dataclasses import dataclass

from longline.core.errors import InvalidArgument, LimitReached
from longline.core.ids import new_id
from longline.store.connection import Connection

DECIDE_S = 600
USE_S = 600
MAX_PENDING = 50
"""For each caller, so that one can't crowd out another."""
MAX_SHOWN_CHARS = 1 << 20


@dataclass(frozen=True)
class Request:
    digest: str
    caller: str
    client: str
    hosts: tuple[str, ...]
    tool: str
    shown: str
    """The exact text that the person must see."""
    reason: str


@dataclass(frozen=True)
class Pending:
    id: str
    expires: float
    request: Request


@dataclass(frozen=True)
class Claim:
    id: str
    approved: bool


class Approvals:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def ask(self, request: Request) -> str:
        """The approval's id. Asking again gives the same one, and no more time."""
        if len(request.shown) > MAX_SHOWN_CHARS:
            raise InvalidArgument(
                f"This request needs approval, and is too long to review: over {MAX_SHOWN_CHARS} characters.",
                "Split it into smaller steps.",
            )
        with self._connection.transaction() as db:
            now = time.time()
            db.execute("DELETE FROM approvals WHERE expires <= ?", (now,))
            if row := db.execute("SELECT id FROM approvals WHERE digest = ?", (request.digest,)).fetchone():
                return str(row[0])
            waiting = "SELECT count(*) FROM approvals WHERE approved IS NULL AND caller = ?"
            caller = ascii(request.caller)
            if db.execute(waiting, (caller,)).fetchone()[0] >= MAX_PENDING:
                raise LimitReached(
                    f"{MAX_PENDING} requests are already waiting for approval. Nothing was run.",
                    "Ask the user to decide on them with `longline approve`.",
                )
            id_ = new_id("apr")
            values = (id_, request.digest, caller, now + DECIDE_S, json.dumps(vars(request)))
            db.execute("INSERT INTO approvals (id, digest, caller, expires, request) VALUES (?, ?, ?, ?, ?)", values)
            return id_

    def decide(self, id_: str, approved: bool) -> bool:
        """False if it is gone, expired or already decided."""
        if not id_.isascii():
            return False
        with self._connection.transaction() as db:
            now = time.time()
            change = "UPDATE approvals SET approved = ?, expires = ? WHERE id = ? AND approved IS NULL AND expires > ?"
            return db.execute(change, (approved, now + USE_S, id_, now)).rowcount == 1

    def claim(self, digest: str) -> Claim | None:
        """Use up the decision on this request, if there is one. Of all processes, one gets it."""
        with self._connection.transaction() as db:
            decided = "SELECT id, approved FROM approvals WHERE digest = ? AND approved IS NOT NULL AND expires > ?"
            if not (row := db.execute(decided, (digest, time.time())).fetchone()):
                return None
            db.execute("DELETE FROM approvals WHERE id = ?", (row[0],))
            return Claim(row[0], bool(row[1]))

    def pending(self) -> list[Pending]:
        """Oldest first."""
        with self._connection.transaction(write=False) as db:
            waiting = (
                "SELECT id, expires, request FROM approvals WHERE approved IS NULL AND expires > ? ORDER BY expires"
            )
            rows = db.execute(waiting, (time.time(),)).fetchall()
        return [Pending(id_, expires, _request(stored)) for id_, expires, stored in rows]


def _request(stored: str) -> Request:
    values = json.loads(stored)
    return Request(**values | {"hosts": tuple(values["hosts"])})
