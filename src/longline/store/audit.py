"""The audit trail: a row for each request on each host, written before it is sent and concluded afterwards."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace

from longline.store.connection import Connection

NAME_BYTES = 100
ROW_TEXT_BYTES = 500
LONG_TEXT_BYTES = 1 << 20

_COMMIT_BYTES = 12 << 10  # the pages that a request and its outcome add to the write-ahead log


@dataclass(frozen=True)
class Entry:
    client: str
    caller: str
    host: str
    tool: str
    request: str
    """The command or the path."""
    risk: str
    rule: str
    decision: str
    """allowed, approved, refused, asked or denied."""
    run: str = ""
    sudo: bool = False
    stdin: str = ""

    @property
    def admitted(self) -> bool:
        return self.decision in ("allowed", "approved")


@dataclass(frozen=True)
class Record:
    id: int
    time: float
    entry: Entry
    outcome: str | None
    """None until it is concluded, which is never if nothing was sent or Longline was killed meanwhile."""
    exit: int | None
    seconds: float | None


@dataclass(frozen=True)
class Query:
    host: str | None = None
    """A name or a glob, as are `tool` and `caller`."""
    tool: str | None = None
    caller: str | None = None
    """Matches the client's name too."""
    since: float | None = None
    refused: bool = False
    text: str | None = None


_COLUMNS = [field.name for field in fields(Entry)]
_INSERT = f"INSERT INTO audit (time, changes, long_text, {', '.join(_COLUMNS)}) VALUES (?, ?, ?{', ?' * len(_COLUMNS)})"
_SELECT = """
    SELECT a.id, time, client, caller, host, tool, coalesce(t.request, a.request) AS whole_request, risk, rule,
        decision, run, sudo, coalesce(t.stdin, a.stdin) AS whole_stdin, outcome, exit, seconds
    FROM audit a LEFT JOIN long_texts t ON t.id = a.long_text
    WHERE a.id > :after AND a.id <= :last
        AND (:host IS NULL OR host GLOB :host)
        AND (:tool IS NULL OR tool GLOB :tool)
        AND (:caller IS NULL OR caller GLOB :caller OR client GLOB :caller)
        AND (:since IS NULL OR time >= :since)
        AND (NOT :refused OR decision IN ('refused', 'denied')
            OR outcome GLOB '*_REFUSED' OR outcome GLOB '*_NOT_ALLOWED')
        AND (:text IS NULL OR instr(lower(whole_request), lower(:text)) OR instr(lower(whole_stdin), lower(:text))
            OR run = :text)
"""


class Audit:
    def __init__(self, connection: Connection, wrote: Callable[[int], None]) -> None:
        self._connection = connection
        self._wrote = wrote

    def record(self, entries: Sequence[Entry]) -> list[int]:
        """All or none. Once this returns, the rows survive the death of the process."""
        ids: list[int] = []
        texts: dict[tuple[str, str, bool], tuple[str, str, int | None]] = {}
        written = _COMMIT_BYTES + ROW_TEXT_BYTES * len(entries)
        with self._connection.transaction() as db:
            now = time.time()
            for e in entries:
                changes = e.decision == "approved" or (e.admitted and e.risk not in ("read", ""))
                key = (e.request, e.stdin, changes)
                if key not in texts:  # a request to many hosts stores its long text once
                    brief, long_text = (_fit(e.request, ROW_TEXT_BYTES), _fit(e.stdin, ROW_TEXT_BYTES)), None
                    if brief != (e.request, e.stdin):
                        whole = _fit(e.request, LONG_TEXT_BYTES), _fit(e.stdin, LONG_TEXT_BYTES)
                        count = sum(len(text.encode()) for text in whole)
                        (long_text,) = db.execute("SELECT coalesce(max(id), 0) + 1 FROM audit").fetchone()
                        db.execute("INSERT INTO long_texts VALUES (?, ?, ?, ?, ?)", (long_text, changes, count, *whole))
                        written += count
                    texts[key] = (*brief, long_text)
                request, stdin, long_text = texts[key]
                client, caller, host, tool, rule = (
                    _fit(name, NAME_BYTES) for name in (e.client, e.caller, e.host, e.tool, e.rule)
                )
                values = (client, caller, host, tool, request, e.risk, rule, e.decision, e.run, e.sudo, stdin)
                ids.append(db.execute(_INSERT, (now, changes, long_text, *values)).lastrowid or 0)
        self._wrote(written)
        return ids

    def conclude(self, id_: int, outcome: str, exit: int | None, seconds: float) -> None:  # noqa: A002
        """`outcome` is "exit", "signal KILL", "done" or an error's code."""
        with self._connection.transaction() as db:
            db.execute(
                "UPDATE audit SET outcome = ?, exit = ?, seconds = ? WHERE id = ?", (outcome, exit, seconds, id_)
            )

    def last_id(self) -> int:
        with self._connection.transaction(write=False) as db:
            return int(db.execute("SELECT coalesce(max(id), 0) FROM audit").fetchone()[0])

    def unconcluded(self, after: int, last: int, count: int) -> list[int]:
        """The last `count` rows in that range whose request was let through and has no outcome."""
        query = (
            "SELECT id FROM audit WHERE id > ? AND id <= ? AND outcome IS NULL "
            "AND decision IN ('allowed', 'approved') ORDER BY id DESC LIMIT ?"
        )
        with self._connection.transaction(write=False) as db:
            return sorted(id_ for (id_,) in db.execute(query, (after, last, count)))

    def concluded(self, ids: Sequence[int]) -> list[int]:
        query = "SELECT 1 FROM audit WHERE id = ? AND outcome IS NOT NULL"
        with self._connection.transaction(write=False) as db:
            return [id_ for id_ in ids if db.execute(query, (id_,)).fetchone()]

    def start_of(self, query: Query, last: int, count: int) -> int:
        """The id after which, up to `last`, there are `count` matching rows; 0 if there are no more than that."""
        with self._connection.transaction(write=False) as db:
            values = _values(query, 0, last) | {"count": count}
            row = db.execute(f"{_SELECT} ORDER BY a.id DESC LIMIT 1 OFFSET :count", values).fetchone()
        return int(row[0]) if row else 0

    def read(self, query: Query, after: int, last: int, count: int = 200) -> list[Record]:
        """The first `count` matching rows after the id `after` and up to `last`."""
        with self._connection.transaction(write=False) as db:
            values = _values(query, after, last) | {"count": count}
            rows = db.execute(f"{_SELECT} ORDER BY a.id LIMIT :count", values).fetchall()
        return [
            Record(id_, at, replace(Entry(*entry), sudo=bool(sudo), stdin=stdin), outcome, code, seconds)
            for id_, at, *entry, sudo, stdin, outcome, code, seconds in rows
        ]


def _values(query: Query, after: int, last: int) -> dict[str, object]:
    given = {
        name: _fit(value, LONG_TEXT_BYTES) if isinstance(value, str) else value for name, value in vars(query).items()
    }
    return given | {"after": after, "last": last}


def _fit(text: str, limit: int) -> str:
    """Valid UTF-8 of about `limit` bytes at most. What has to go is the middle, and the gap says so."""
    if len(text) <= limit and text.isascii():
        return text
    data = text.encode(errors="backslashreplace")
    if len(data) <= limit:
        return data.decode()
    head, tail = data[: limit // 2].decode(errors="ignore"), data[-limit // 2 :].decode(errors="ignore")
    return f"{head}[... {len(data) - limit} bytes not kept ...]{tail}"
