"""Encodes batches, and accounts for the rows that cannot be."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from livectr.compiled import Floats, Ints
from livectr.errors import LivectrError
from livectr.features.columns import BLANK
from livectr.features.rows import Rows
from livectr_service.files.formats.batch import Batch, Encoders
from livectr_service.files.notes import Notes, printable

_NAMED = 20
_LEAST_TO_STOP = 20


class Encoded(NamedTuple):
    """The events of a batch."""

    batch: Batch
    rows: Rows
    targets: Floats
    kept: Ints
    """The row of the batch that each event is."""
    bad: list[int]
    """The rows that are neither events nor blank."""


class BadRows:
    """Counts bad rows by reason and names the first. It stops at a file that is mostly bad."""

    def __init__(self, notes: Notes) -> None:
        self.reasons: Counter[str] = Counter()
        self.first = ""
        self._notes, self._file = notes, ""
        self._bad = self._good = 0

    def add(self, batch: Batch, problems: dict[int, tuple[str, str]], good: int) -> None:
        """Take the reason and the cause for each of a batch's bad rows, and the number of its good ones."""
        if batch.file != self._file:
            self._file, self._bad, self._good = batch.file, 0, 0
        self._bad, self._good = self._bad + len(problems), self._good + good
        if self._bad > max(self._good, _LEAST_TO_STOP) and problems:
            usual = Counter(reason for reason, _ in problems.values()).most_common(1)[0][0]
            row = next(row for row in problems if problems[row][0] == usual)
            counts = f"{self._bad:,} of {self._bad + self._good:,}"
            raise LivectrError(printable(f"Stopped, as {counts} rows are bad. {batch.place(row)}: {problems[row][1]}"))
        for row, (reason, cause) in problems.items():
            self.reasons[reason] += 1
            if self.reasons[reason] <= _NAMED:
                self.first = self.first or f"{batch.place(row)}: {cause}"
                self._notes.add(f"{batch.place(row)}: {cause}")

    def __str__(self) -> str:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.reasons.most_common())
        return f"{self.reasons.total():,} bad row{'s' * (self.reasons.total() != 1)} ({reasons})"


def encode(batches: Iterable[Batch], encoders: Encoders, bad_rows: BadRows) -> Iterator[Encoded]:
    for batch in batches:
        rows, targets, errors = batch.encode(encoders)
        problems = {
            e.index: ("unreadable", batch.faults[e.index]) if e.index in batch.faults else (e.reason, str(e))
            for e in errors
            if e.reason != BLANK or e.index in batch.faults
        }
        bad_rows.add(batch, problems, len(targets))
        kept = np.delete(np.arange(len(batch.lines)), [error.index for error in errors])
        yield Encoded(batch, rows, targets, kept, list(problems))
