"""The store's format. A released migration is never edited: add another, and keep what the earlier ones stored."""

MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE audit (
            id INTEGER PRIMARY KEY,
            time REAL NOT NULL,
            client TEXT NOT NULL,
            caller TEXT NOT NULL,
            host TEXT NOT NULL,
            tool TEXT NOT NULL,
            request TEXT NOT NULL,
            risk TEXT NOT NULL,
            rule TEXT NOT NULL,
            decision TEXT NOT NULL,
            run TEXT NOT NULL,
            sudo INTEGER NOT NULL,
            stdin TEXT NOT NULL,
            changes INTEGER NOT NULL,
            long_text INTEGER,
            outcome TEXT,
            exit INTEGER,
            seconds REAL
        )""",
        "CREATE INDEX audit_by_changes ON audit (changes)",
        """CREATE TABLE long_texts (
            id INTEGER PRIMARY KEY,
            changes INTEGER NOT NULL,
            bytes INTEGER NOT NULL,
            request TEXT NOT NULL,
            stdin TEXT NOT NULL
        )""",
        """CREATE TABLE detached (
            run TEXT NOT NULL,
            host TEXT NOT NULL,
            owner TEXT NOT NULL,
            place TEXT NOT NULL,
            layout INTEGER NOT NULL,
            sudo INTEGER NOT NULL,
            summary TEXT NOT NULL,
            audit INTEGER NOT NULL,
            started REAL NOT NULL,
            touched REAL NOT NULL,
            state TEXT NOT NULL,
            seen_at INTEGER NOT NULL,
            seen_past INTEGER NOT NULL,
            ended INTEGER NOT NULL,
            PRIMARY KEY (run, host)
        )""",
        "CREATE INDEX detached_by_age ON detached (ended, touched)",
        """CREATE TABLE changes (
            id TEXT NOT NULL,
            host TEXT NOT NULL,
            owner TEXT NOT NULL,
            time REAL NOT NULL,
            bytes INTEGER NOT NULL,
            details TEXT NOT NULL,
            old BLOB NOT NULL,
            PRIMARY KEY (id, host)
        )""",
        """CREATE TABLE approvals (
            id TEXT PRIMARY KEY,
            digest TEXT NOT NULL UNIQUE,
            caller TEXT NOT NULL,
            expires REAL NOT NULL,
            approved INTEGER,
            request TEXT NOT NULL
        )""",
    ),
)
"""The file's `user_version` is the number of these that it has had."""
