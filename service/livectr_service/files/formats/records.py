"""A batch of JSON records."""

import contextlib
import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from livectr.features.columns import BLANK
from livectr.features.encoder import Events
from livectr.features.packed import total_size
from livectr.settings import field_name
from livectr_service.files.formats.batch import MANY, Batch, Columns, Encoders
from livectr_service.files.formats.text import NOT_TEXT, UNREADABLE

MAX_FIELDS = 1000
Leaves = dict[str, list[str]]
_name = lru_cache(1 << 16)(field_name)
_decode = msgspec.json.Decoder(dict[str, Any], float_hook=str).decode
_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


@dataclass
class Records(Batch):
    records: Sequence[bytes]
    features: str
    """The key under which an event has its features. A record without it is flat."""

    @property
    def size(self) -> int:
        return total_size(self.records)

    def leaves(self, record: bytes, only: str | None = None) -> tuple[Leaves, Leaves]:
        """Return the values of a record's features, and of its own keys. A bad record has none."""
        inner = outer = defaultdict[str, list[str]](list)
        with contextlib.suppress(ValueError, RecursionError):
            event = _decode(record)
            key = next((key for key in event if _name(key) == self.features), None)
            if key is not None and isinstance(event[key], dict):
                inner = defaultdict(list)
                _flatten(event.pop(key), "", inner, only)
            _flatten(event, "", outer, only)
        return inner, outer

    def columns(self, rows: slice = slice(None), only: str | None = None) -> Columns:
        records = self.records[rows]
        inner: dict[str, dict[int, str]] = defaultdict(dict)
        outer: dict[str, dict[int, str]] = defaultdict(dict)
        nested = False
        for row, record in enumerate(records):
            features, own = self.leaves(record, only)
            nested |= features is not own
            for leaves, cells in ((features, inner), (own, outer))[: 1 + (features is not own)]:
                for name, values in leaves.items():
                    cells[name][row] = MANY.join(values)
        columns = _arrays(inner, len(records))
        return Columns(columns, _arrays(outer, len(records)) if nested else columns)

    def flat_names(self, rows: slice) -> list[str]:
        return sorted(
            {name for inner, outer in map(self.leaves, self.records[rows]) if inner is outer for name in inner}
        )

    def encode(self, encoders: Encoders) -> Events:
        records = self.records if encoders.labelled else list(map(self._features, self.records))
        events = encoders.json.events(records) if encoders.labelled else encoders.json.scorable(records)
        for problem in events.problems:
            if not records[problem.index].strip():
                problem.reason = BLANK
            elif UNREADABLE in records[problem.index]:
                self.faults[problem.index] = NOT_TEXT
        return events

    def _features(self, record: bytes) -> bytes:
        try:
            return next((bytes(raw) for key, raw in _split(record).items() if _name(key) == self.features), record)
        except (ValueError, RecursionError):
            return record


def _flatten(value: dict[str, Any], prefix: str, out: Leaves, only: str | None) -> None:
    for key, inner in value.items():
        name = prefix + _name(key)
        if only is None or only.startswith(name):
            _add(inner, name, out, only)


def _add(value: Any, name: str, out: Leaves, only: str | None) -> None:
    if type(value) is str or type(value) is int:
        out[name].append(str(value))
    elif isinstance(value, dict):
        _flatten(value, name + ".", out, only)
    elif isinstance(value, list):
        for item in value:
            _add(item, name, out, only)
    else:
        out[name].append("" if value is None else str(value).lower())


def _arrays(cells: dict[str, dict[int, str]], size: int) -> dict[str, pa.Array]:
    """Make columns of the commonest fields. Where ids serve as keys, there is no end to the others."""
    common = set(heapq.nlargest(MAX_FIELDS, cells, lambda name: len(cells[name])))
    arrays = {}
    for name in filter(common.__contains__, cells):
        places = np.zeros(size, np.int64)
        places[list(cells[name])] = np.arange(1, len(cells[name]) + 1)
        arrays[name] = pa.array(["", *cells[name].values()], pa.string()).take(places)
    return arrays
