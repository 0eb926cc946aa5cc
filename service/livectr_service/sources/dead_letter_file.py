"""Rejected records on disk, one JSON object a line."""

import json
import logging
import os
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from livectr_service.sources.base import DeadLetter

logger = logging.getLogger(__name__)


class DeadLetterFile:
    """`dead-letters.jsonl` and, before it, `dead-letters.1.jsonl`. Each holds up to half of `max_bytes`.

    A line's `value` reads as text, and `value.encode("utf-8", "surrogateescape")` is the record, byte for byte.
    """

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self.path = folder / "dead-letters.jsonl"
        self._older = folder / "dead-letters.1.jsonl"
        self._half = max_bytes // 2

    def write(self, letters: Sequence[DeadLetter]) -> None:
        """Return once the letters are durable."""
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        size = self.path.stat().st_size if self.path.exists() else 0
        lines: list[bytes] = []
        for letter in letters:
            fields = {"time": now, **letter._asdict(), "value": letter.value.decode("utf-8", "surrogateescape")}
            line = f"{json.dumps(fields)}\n".encode()
            if size and size + len(line) > self._half:
                self._append(lines)
                logger.warning("%s is full and becomes %s; any older dead letters are dropped", self.path, self._older)
                self.path.replace(self._older)
                size, lines = 0, []
            lines.append(line)
            size += len(line)
        if lines:
            self._append(lines)

    def _append(self, lines: list[bytes]) -> None:
        with self.path.open("a+b") as file:
            # A line that a crash cut short must not swallow the next one.
            if file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":
                file.write(b"\n")
            file.writelines(lines)
            file.flush()
            os.fsync(file.fileno())
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
