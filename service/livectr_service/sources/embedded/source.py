"""Reading and trimming the embedded log."""

import logging
import sqlite3
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from livectr.errors import LivectrError
from livectr_service.sources.base import Chunk, DeadLetter, Position, Progress, StartAt
from livectr_service.sources.dead_letter_file import DeadLetterFile
from livectr_service.sources.embedded.database import Database
from livectr_service.sources.positions import EMBEDDED, advance, claim, first_offsets, reconcile
from livectr_service.sources.settings import LogSettings

logger = logging.getLogger(__name__)

PARTITION = f"{EMBEDDED}:0"
POLL_SECONDS = 0.01
CHUNK_RECORDS = 10_000
CHUNK_BYTES = 2**23
TRIM_RECORDS = 50_000


class EmbeddedSource:
    """The `Source` over the embedded log, which has one partition."""

    def __init__(
        self,
        settings: LogSettings,
        folder: Path,
        position: Position,
        dead_letters: DeadLetterFile,
        *,
        envelopes: bool,
        start_at: StartAt,
    ) -> None:
        self._position = claim(position, [EMBEDDED])
        self._envelopes = envelopes
        self._start_at = start_at
        self._held = False
        self._settings = settings
        self._dead_letters = dead_letters
        # Nothing that the reader writes has to outlive a power cut.
        self._database = Database(folder, synchronous="NORMAL")
        self._progress = Progress({}, "a first read of the embedded log")

    def read(self, timeout: float) -> list[Chunk]:
        deadline = time.monotonic() + timeout
        try:
            while not (chunks := self._read()) and time.monotonic() < deadline:
                time.sleep(POLL_SECONDS)
        except sqlite3.DatabaseError as error:
            raise LivectrError(
                f"Cannot read {self._database.path}: {error}. If the file is damaged, move it away: "
                "a new log is started, and the model is kept."
            ) from error
        return chunks

    def hold(self, partitions: Collection[str]) -> None:
        self._held = PARTITION in partitions

    def position(self) -> Position:
        return self._position

    def progress(self) -> Progress:
        return self._progress

    def set_aside(self, letters: Sequence[DeadLetter]) -> None:
        self._dead_letters.write(letters)

    def checkpointed(self, newest: Position, fallback: Position) -> None:
        try:
            self._trim(fallback)
        except sqlite3.OperationalError as error:
            logger.warning("Could not trim the embedded log, and will try again at the next checkpoint: %s", error)

    def close(self) -> None:
        self._database.close()

    def _read(self) -> list[Chunk]:
        with self._database.transaction() as db:
            identity, start, end, read_byte = db.execute(
                "SELECT id, coalesce((SELECT min(offset) FROM events), end_offset), end_offset, read_byte FROM log"
            ).fetchone()
            position, spans = self._position, {PARTITION: range(start, end)}
            if not position.offsets:
                position = advance(position, first_offsets(self._start_at, spans, lambda time: _offset_at(db, time)))
            position = reconcile(position, EMBEDDED, identity, spans)
            offset = position.offsets[PARTITION]
            rows = db.execute(
                "SELECT value, time FROM events WHERE offset >= ? AND offset < ? AND first_byte < ?",
                (offset, offset if self._held else offset + CHUNK_RECORDS, _byte_at(db, offset) + CHUNK_BYTES),
            ).fetchall()
            values, times = [row[0] for row in rows], [row[1] for row in rows]
            offsets = range(offset, offset + len(values))
            reached = _byte_at(db, offsets.stop)
        # Writers measure the backlog from `read_byte`. Moving it competes with them for the lock, so that is done
        # only when it is off by enough to matter, and if it fails the next read tries again. It never moves back, or
        # a long replay would have them refused until it was over.
        if (reached - read_byte) * 100 >= self._settings.backlog_bytes:
            with suppress(sqlite3.OperationalError), self._database.transaction(write=True, wait=0.05) as db:
                db.execute("UPDATE log SET read_byte = ? WHERE id = ?", (reached, identity))
        self._position = advance(position, {PARTITION: offsets.stop})
        self._progress = Progress({PARTITION: end - offsets.stop})
        blanks = len(values) if self._envelopes else 0
        return [Chunk(PARTITION, "events", offsets, values, times, [None] * blanks, [()] * blanks)] if values else []

    def _trim(self, fallback: Position) -> None:
        needed = min(position.offsets.get(PARTITION, 0) for position in (fallback, self._position))
        with self._database.transaction() as db:
            (identity,) = db.execute("SELECT id FROM log").fetchone()
            if fallback.logs.get(EMBEDDED) != identity:
                return
            (keep,) = db.execute(
                "SELECT offset FROM events WHERE offset >= ? OR first_byte >= ? ORDER BY offset LIMIT 1",
                (needed, _byte_at(db, needed) - self._settings.keep_bytes),
            ).fetchone() or (needed,)
            (start,) = db.execute("SELECT coalesce(min(offset), ?) FROM events", (keep,)).fetchone()
        # Many short transactions let writers in between.
        for offset in range(start, keep, TRIM_RECORDS):
            with self._database.transaction(write=True) as db:
                db.execute(
                    "DELETE FROM events WHERE offset < ? AND (SELECT id FROM log) = ?",
                    (min(offset + TRIM_RECORDS, keep), identity),
                )


def _offset_at(db: sqlite3.Connection, time: int) -> dict[str, int]:
    return {
        PARTITION: db.execute("SELECT coalesce(min(offset), -1) FROM events WHERE time >= ?", (time,)).fetchone()[0]
    }


def _byte_at(db: sqlite3.Connection, offset: int) -> int:
    query = "SELECT coalesce((SELECT first_byte FROM events WHERE offset >= ? ORDER BY offset), end_byte) FROM log"
    return int(db.execute(query, (offset,)).fetchone()[0])
