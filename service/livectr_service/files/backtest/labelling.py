"""Gives files of raw impressions their labels, by the service's own join.

Only ids and times go through the join. Each batch waits until its last window has closed, and then comes out with a
label on each impression and a blank for every other row, so all that follows works as on a labelled file.
"""

import itertools
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from livectr.compiled import Ints
from livectr.errors import LivectrError
from livectr.features.codes import CLICK
from livectr.features.encoder import Encoder
from livectr.features.naming import flatten
from livectr.features.rows import Rows
from livectr.settings import ModelSettings, field_name
from livectr_service.files.encoding import BadRows
from livectr_service.files.formats.batch import Batch
from livectr_service.files.formats.records import Records
from livectr_service.files.formats.table import Table
from livectr_service.files.reading import LABELS, Reading
from livectr_service.join.clock import PartitionTime
from livectr_service.join.join import AMOUNTS, KIND, ORIGIN, ROW, Join
from livectr_service.join.settings import JoinSettings
from livectr_service.join.state import PART_BITS, JoinState
from livectr_service.reading.reader import Reader
from livectr_service.sources.base import Chunk, Progress, Role

_AGES = 1e8
"""Seconds of silence after which a file that has ended holds nothing back."""


@dataclass
class _Waiting:
    batch: Batch
    start: int
    """The number of its first row, among all rows read."""
    origins: Ints
    labels: Ints


class Labeller:
    """Iterates over `impressions`, which may hold clicks too, labelled."""

    def __init__(self, impressions: Iterable[Batch], clicks: Iterable[Batch], reading: Reading, join: JoinSettings):
        self._keys, self._notes, self._bad_rows = reading.settings.keys, reading.notes, BadRows(reading.notes)
        envelope = ModelSettings(keys=self._keys, types=reading.settings.types, fields={self._keys.id[0]: "category"})
        self._reader, self._join = Reader(Encoder(envelope)), Join(join, JoinState())
        self._files: dict[Role, Iterator[Batch]] = {"impressions": iter(impressions), "clicks": iter(clicks)}
        self._waiting: deque[_Waiting] = deque()

    def __iter__(self) -> Iterator[Batch]:
        state, rows = self._join.state, 0
        for step in itertools.count():
            if self._files:
                role = min(self._files, key=lambda role: state.partitions.get(role, PartitionTime()).time)
                if batch := next(self._files[role], None):
                    self._take(batch, role, rows, step * _AGES)
                    rows += len(batch.lines)
                else:
                    del self._files[role]
            lag = {role: int(role in self._files) for role in ("impressions", "clicks")}
            for closed in self._join.release(Progress(lag), (step + 0.5) * _AGES):
                for waiting in self._waiting:
                    places = np.searchsorted(waiting.origins, closed.amounts).clip(max=len(waiting.origins) - 1)
                    own = waiting.origins[places] == closed.amounts
                    waiting.labels[places[own]] = closed.targets[own, 0]
            oldest = self._join.oldest()
            while self._waiting and (oldest is None or self._waiting[0].origins[-1] < oldest):
                yield self._labelled(self._waiting.popleft())
            if oldest is None and not self._files:
                break
        self._account(state.counts)

    def _take(self, batch: Batch, role: Role, start: int, now: float) -> None:
        values, recorded = self._envelopes(batch), int(1000 * time.time())
        if not start and field_name(self._keys.ts) not in batch.columns(slice(200)).outer:
            raise LivectrError(f"{batch.file} has no {self._keys.ts!r}. Name the column of times with --time.")
        read = self._reader.read(
            Chunk(role, role, range(start, start + len(values)), values, [recorded] * len(values), [], [])
        )
        problems = {e.index: (e.reason, str(e)) for e in read.problems if values[e.index].strip()}
        self._bad_rows.add(batch, problems, len(values) - len(read.problems))
        for arrivals in read.arrivals:
            arrivals.table[:, ROW], arrivals.table[:, AMOUNTS] = 0, arrivals.table[:, ORIGIN]
            self._join.take(role, arrivals._replace(rows=Rows(np.zeros(2, np.int64), *arrivals.rows[1:])), now)
        shown = [part.table[part.table[:, KIND] != CLICK, ORIGIN] for part in read.arrivals]
        if role == "impressions":
            last = np.array([(start + len(values) << PART_BITS) - 1])  # No event's, so that the list is never empty.
            origins = np.sort(np.concatenate([*shown, last]))
            self._waiting.append(_Waiting(batch, start, origins, np.full(len(origins), -1)))

    def _envelopes(self, batch: Batch) -> Sequence[bytes]:
        if isinstance(batch, Records):
            return batch.records
        keys = self._keys
        wanted = map(field_name, (keys.type, keys.ts, keys.candidate, *keys.id, *(keys.click_id or ())))
        columns = {name: batch.column(name).to_pylist() for name in wanted}
        rows = (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))
        return [msgspec.json.encode(row) if any(row.values()) else b"" for row in rows]

    def _labelled(self, waiting: _Waiting) -> Batch:
        batch, known = waiting.batch, waiting.labels >= 0
        rows, labels = (waiting.origins[known] >> PART_BITS) - waiting.start, waiting.labels[known]
        if isinstance(batch, Table):
            column = np.full(len(batch.lines), "")
            column[rows] = labels
            cells = {name: pc.if_else(column != "", cells, "") for name, cells in batch.cells.items()}
            return replace(batch, cells=cells | {field_name(self._keys.label): pa.array(column)})
        assert isinstance(batch, Records)
        events: list[list[bytes]] = [[] for _ in batch.lines]
        opening, slots = b"{%b:" % msgspec.json.encode(self._keys.label), msgspec.json.encode(self._keys.candidates)
        for row, origin, label in zip(rows.tolist(), waiting.origins[known].tolist(), labels.tolist(), strict=True):
            record = batch.records[row].lstrip()
            record = self._slot(record, origin & (1 << PART_BITS) - 1) if slots in record else record
            events[row].append(b"%b%d,%b" % (opening, label, record[1:]))
        lines = batch.lines.repeat([len(own) or 1 for own in events])
        return replace(batch, lines=lines, records=[event for own in events for event in own or [b""]])

    def _slot(self, record: bytes, slot: int) -> bytes:
        """Write one slot of a request as an impression of its own."""
        keys, event = self._keys, msgspec.json.decode(record, type=dict[str, msgspec.Raw])
        if keys.candidates not in event or keys.features in event:
            return record
        candidate = msgspec.json.decode(event.pop(keys.candidates), type=list[dict[str, msgspec.Raw]])[slot]
        shared, own = (_by_field(part) for part in (event.pop(keys.context, b"{}"), candidate.pop(keys.features)))
        return msgspec.json.encode(event | candidate | {keys.features: shared | own})

    def _account(self, counts: dict[str, int]) -> None:
        self._notes.add(
            "Joined: " + ", ".join(f"{n:,} {outcome.replace('_', ' ')}" for outcome, n in counts.items()) + "."
        )
        if self._bad_rows.reasons:
            self._notes.add(f"Could not join {self._bad_rows}.")
        strays = counts.get("clicks_late", 0) + counts.get("clicks_orphan", 0)
        if strays > counts.get("clicks_matched", 0):
            raise LivectrError(
                "Most clicks found no impression in time, so the labels would be wrong. Give a file of clicks with "
                "--clicks, sort the files by time, and check keys.id and join.window_seconds."
            )


def _by_field(features: bytes | msgspec.Raw) -> dict[str, list[Any]]:
    fields: dict[str, list[Any]] = {}
    for name, value in flatten(bytes(features)):
        fields.setdefault(name, []).append(value)
    return fields


def is_raw(first: Batch, reading: Reading) -> bool:
    """Say whether a file has types where it would have labels."""
    names = first.columns(slice(200)).outer
    return reading.key("type") in names and not reading.label and not names.keys() & {reading.key("label"), *LABELS}
