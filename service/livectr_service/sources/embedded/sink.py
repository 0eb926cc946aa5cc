"""Appending to the embedded log."""

import sqlite3
import threading
import time
from collections.abc import Sequence
from itertools import accumulate, count, repeat
from pathlib import Path

from livectr_service.sources.base import BacklogError, Role, UnavailableError
from livectr_service.sources.embedded.database import Database
from livectr_service.sources.settings import LogSettings

ROW_BYTES = 20
"""About what SQLite stores beside each value. It counts toward the caps, so that tiny events cannot evade them."""


class EmbeddedSink:
    """A `Sink` whose appends are all or nothing. Any number of processes may have one."""

    def __init__(self, settings: LogSettings, folder: Path) -> None:
        self._database = Database(folder, synchronous="FULL")
        self._backlog_bytes = settings.backlog_bytes
        self._lock = threading.Lock()

    def append(self, values: Sequence[bytes], role: Role = "events") -> None:
        try:
            with self._lock, self._database.transaction(write=True) as db:
                offset, end_byte, read_byte = db.execute("SELECT end_offset, end_byte, read_byte FROM log").fetchone()
                # The append's own size is left out: one larger than the cap would otherwise be refused for ever.
                if end_byte - read_byte >= self._backlog_bytes:
                    raise BacklogError(
                        f"{end_byte - read_byte:,} bytes of events are waiting for the learner, and backlog_bytes "
                        f"is {self._backlog_bytes:,}. Try again shortly, and check that the learner is running."
                    )
                edges = list(accumulate((len(value) + ROW_BYTES for value in values), initial=end_byte))
                rows = zip(count(offset), edges, repeat(time.time_ns() // 10**6), values)
                db.executemany("INSERT INTO events VALUES (?, ?, ?, ?)", rows)
                db.execute("UPDATE log SET end_offset = ?, end_byte = ?", (offset + len(values), edges[-1]))
        except (sqlite3.DatabaseError, OSError) as error:
            raise UnavailableError(f"Cannot write to the embedded log: {error}") from error

    def close(self) -> None:
        with self._lock:
            self._database.close()
