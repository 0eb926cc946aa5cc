"""Predicted and observed clicks: in all, by slice, and under the probabilities that were served."""

import contextlib
import math
from collections.abc import Iterator, Set

import msgspec
import numpy as np

from livectr.compiled import Doubles
from livectr.errors import InputError
from livectr.features.encoder import Encoder
from livectr.features.rows import Rows
from livectr.learners.balance import Balance
from livectr.settings import FieldSettings, field_name
from livectr_service.learner.ledger import Calibration, Clicks, Tally
from livectr_service.reading.reader import Labelled
from livectr_service.watch.fields import field_hash
from livectr_service.watch.names import OTHER, Names, label, readings

MAX_SLICES = 20
_PROGRESSIVE, _SERVED, _OTHER, _NAMED = range(4)
_MEMORY = 5
"""In `recent_events`. A slice has only a part of the clicks, so it needs longer than the quality figures do."""


class CalibrationWatch:
    """Slices are told by their features' hashes, which is all that the join keeps of an impression."""

    def __init__(self, encoder: Encoder, slice_field: str | None) -> None:
        self._encoder, self._field = encoder, field_name(slice_field or "")
        self._hash, self._values = field_hash(self._field), Names(MAX_SLICES)
        self._balance = Balance(encoder.settings.negative_rate)
        self._total, self._recent = np.zeros((2, _NAMED + MAX_SLICES, 3))

    def sample(self, keys: Set[int], event: bytes) -> None:
        """Look in one event for slices to name."""
        if self._field:
            self._values.note({key for key in keys if key >> 32 == self._hash}, self._spellings(event))

    def add(self, events: Labelled, probabilities: Doubles) -> None:
        labels, _, _, weights = self._balance.apply(events.targets).T
        amounts, sums = np.array([np.ones(len(labels)), weights * probabilities, weights * labels]), 0 * self._total
        sums[_PROGRESSIVE] = amounts.sum(axis=1)
        if (known := ~np.isnan(events.served)).any():
            sums[_SERVED] = (amounts * known).sum(axis=1)
            sums[_SERVED, 1] = np.nansum(weights * events.served, dtype=np.float64)
        if self._field:
            sums[_OTHER : _NAMED + len(self._values.of)] = self._by_slice(events.rows, amounts)
        self._total += sums
        self._recent = self._recent * math.exp(-len(labels) / _MEMORY / self._encoder.settings.recent_events) + sums

    def report(self) -> Calibration:
        rows = zip(self._total.tolist(), self._recent.tolist(), strict=True)
        progressive, served, *slices = (Tally(Clicks(*total), Clicks(*recent)) for total, recent in rows)
        names = (OTHER, *self._values.of.values()) if self._field else ()
        return Calibration(progressive, served, self._field, dict(zip(names, slices, strict=False)))

    def _by_slice(self, rows: Rows, amounts: Doubles) -> Doubles:
        """An event with several values counts in the slice of each, and one with no named value in `OTHER`."""
        places = np.flatnonzero(rows.keys[: rows.starts[-1]] >> 32 == self._hash)
        keys, slices = rows.keys[places], np.zeros(len(places), np.int64)
        for number, key in enumerate(self._values.of, 1):
            slices[keys == key] = number
        owners, slices = np.repeat(np.arange(rows.size), np.diff(rows.starts))[places[slices > 0]], slices[slices > 0]
        sums = np.transpose([np.bincount(slices, amount[owners], 1 + len(self._values.of)) for amount in amounts])
        return np.vstack([(amounts * (np.bincount(owners, minlength=rows.size) == 0)).sum(axis=1), sums[1:]])

    def _spellings(self, event: bytes) -> Iterator[tuple[int, str]]:
        how = self._encoder.settings.declared.get(self._field, FieldSettings())
        for value in (*(value for name, value in readings(event) if name == self._field), how.default):
            for part in value.split(how.split) if how.split and isinstance(value, str) else [value]:
                with contextlib.suppress(InputError, UnicodeError):  # A wrong reading need not be a valid value.
                    rows = self._encoder.literally([msgspec.json.encode({self._field: part})])
                    if rows.starts[1] == 1:
                        yield int(rows.keys[0]), label(part)
