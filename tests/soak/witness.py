"""What Longline said, held against what the hosts did. Nothing here asks Longline for the truth."""

import re
import sqlite3
from collections import Counter
from contextlib import closing, suppress

import psutil

from longline.commands.command import STOPPED
from longline.commands.session import INTERRUPT_WITHIN_S
from longline.commands.stopping import STOP_WITHIN_S
from tests.rig import Reply, alive, until
from tests.rig.machine import started_through

SLACK_S = 2  # for stdio and a busy machine
NOTHING_RAN = ("not started", "Nothing was started", "Nothing was run", "was not run", "did not start")


class Witness:
    """Each command appends its token to `ledger`, and after it the pid of any child that it starts."""

    def __init__(self, ledger, secret):
        self.ledger, self.secret = ledger, secret
        self.faults = []
        self.claims = Counter()
        self._runs = {}
        self._versions = {}
        ledger.touch()

    def expect(self, kind, holds, detail):
        self.claims[kind] += 1
        if not holds:
            self.faults.append((kind, str(detail)[:600]))

    def text(self, text, where):
        self.expect("secret", self.secret not in text, where)
        self.expect("bug", "INTERNAL_ERROR" not in text and "Traceback" not in text, (where, text[-500:]))

    def took(self, seconds, deadline, call, *, in_session=False):
        allowance = STOP_WITHIN_S + INTERRUPT_WITHIN_S * in_session + SLACK_S
        self.expect("deadline", seconds <= deadline + allowance, (seconds, call))

    def exited(self, token, text, code, stdout):
        reply = Reply.parse(text)
        self.expect("output", (reply.exit, reply.stdout) == (code, stdout), (token, text))
        self.ran(token, text)

    def ran(self, token, text):
        self._runs[token] = (1, text)

    def failed(self, token, error):
        if error["retriable"] or any(words in error["message"] for words in NOTHING_RAN):
            self._runs[token] = (0, error)
        elif STOPPED in error["message"]:
            pids = [pid for line in self._lines() if line[0] == token for pid in line[1:]]
            self.expect("stopped", not any(map(alive, pids)), (token, error))

    def may_hold(self, path, content):
        self._versions.setdefault(path, {None}).add(content)

    def wrote(self, path, content):
        self.expect("written", _content(path) == content, path)

    def whole(self, path):
        self.expect("torn", _content(path) in self._versions[path], path)

    def remove(self, path):
        del self._versions[path]
        path.unlink(missing_ok=True)

    def store(self, folder):
        files = [path for path in folder.rglob("*") if path.is_file()]
        for path in files:
            self.expect("secret", self.secret.encode() not in path.read_bytes(), path)
        databases = [path for path in files if path.read_bytes().startswith(b"SQLite format 3")]
        self.expect("store", len(databases) == 1 and _intact(databases[0]), files)

    async def nothing_left(self, listing, pid, ports, seconds=30):
        """Once all is closed: no handle in ssh_hosts, no socket to or process from the servers at `ports`."""

        def sockets():
            return [each for each in psutil.Process(pid).net_connections() if each.raddr and each.raddr.port in ports]

        def programs():
            return [process for port in ports for process in started_through(port)]

        with suppress(AssertionError):
            await until(lambda: not sockets() and not programs(), seconds)
        self.expect("handle", not re.search(r"\b(ses|term|tun)-", listing), listing)
        self.expect("socket", not sockets(), sockets())
        self.expect("process", not programs(), [process.as_dict(["cmdline"]) for process in programs()])

    def close(self):
        """Judged last, since a command or a write that was held up in a link can arrive late."""
        counts = Counter(line[0] for line in self._lines())
        for token, count in counts.items():
            self.expect("twice", count == 1, token)
        for token, (count, said) in self._runs.items():
            self.expect("ran" if count else "not started", counts[token] == count, (token, said))
        for path in self._versions:
            self.whole(path)

    def _lines(self):
        return [line.split() for line in self.ledger.read_text().splitlines()]


def _content(path):
    return path.read_bytes() if path.exists() else None


def _intact(database):
    with closing(sqlite3.connect(database)) as connection:
        try:
            return connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        except sqlite3.DatabaseError:
            return False
