"""The embedded log's file and tables."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

# Bytes are numbered from the log's beginning, as offsets are, so the size of any stretch is one subtraction.
_SCHEMA = """
BEGIN IMMEDIATE;
CREATE TABLE events (
    offset INTEGER PRIMARY KEY, first_byte INTEGER NOT NULL, time INTEGER NOT NULL, value BLOB NOT NULL
);
CREATE TABLE log (id TEXT NOT NULL, end_offset INTEGER NOT NULL, end_byte INTEGER NOT NULL, read_byte INTEGER NOT NULL);
INSERT INTO log VALUES (lower(hex(randomblob(16))), 0, 0, 0);
COMMIT;
"""


class Database:
    """A connection to `events.sqlite`, made when first needed, for one thread at a time."""

    def __init__(self, folder: Path, synchronous: Literal["FULL", "NORMAL"]) -> None:
        self.path = folder / "events.sqlite"
        self._synchronous = synchronous
        self._open: tuple[sqlite3.Connection, os.stat_result] | None = None

    @contextmanager
    def transaction(self, *, write: bool = False, wait: float = 10) -> Iterator[sqlite3.Connection]:
        """Commit the block's statements together or not at all, waiting up to `wait` seconds for other writers."""
        # A deleted file stays usable through an open connection, but no other process would ever see it.
        if self._open is None or not (self.path.exists() and os.path.samestat(self.path.stat(), self._open[1])):
            self.close()
            self._open = self._connect()
        with self._open[0] as connection:
            connection.execute(f"PRAGMA busy_timeout = {int(wait * 1000)}")
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield connection

    def close(self) -> None:
        if self._open:
            self._open[0].close()
            self._open = None

    def _connect(self) -> tuple[sqlite3.Connection, os.stat_result]:
        # SQLite fails at once, instead of waiting, when two processes switch a new file to WAL together.
        with self.path.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.path.exists():
                # Those of a deleted log may still be in use, and would corrupt the new one.
                for suffix in ("-wal", "-shm"):
                    Path(f"{self.path}{suffix}").unlink(missing_ok=True)
            connection = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
            try:
                connection.executescript(
                    f"PRAGMA journal_mode = WAL; PRAGMA synchronous = {self._synchronous};"
                    f"PRAGMA journal_size_limit = {2**24}; PRAGMA secure_delete = OFF;"
                )
                if not connection.execute("SELECT 1 FROM sqlite_master").fetchall():
                    connection.executescript(_SCHEMA)
            except sqlite3.Error:
                connection.close()
                raise
            return connection, self.path.stat()
