"""Has kafka-python hand over whole record batches, and unpacks them in one compiled pass.

Its own loop makes several objects of each record, and costs three times all the rest of learning it. It still checks
and decompresses each batch, drops those of aborted transactions, and keeps the position.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from kafka.consumer.fetcher import Fetcher
from kafka.errors import CorruptRecordError
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch

from livectr.compiled import Bytes, Ints, inline, kernel
from livectr.compiled.lanes import store
from livectr.compiled.machine import at, put
from livectr.features.packed import Packed
from livectr.features.text import BLOCK, block

RUN_BYTES = 1 << 20
"""A run ends with the batch that takes it past this size, uncompressed."""
_SLACK = 2 * BLOCK


class Run(NamedTuple):
    """Consecutive records of one partition, without their keys and headers. Times are -1 where there are none."""

    offsets: Ints
    values: Packed
    times: Ints


class Runs(Fetcher.PartitionRecords):  # type: ignore[misc]
    """Stands in for the fetcher's reader of one partition's response. A poll then returns a `Run` for each record."""

    def __init__(self, offset: int, partition: Any, batches: Any, **options: Any) -> None:
        super().__init__(offset, partition, _Batches(batches), **options)

    def take(self, _: int) -> list[Run]:
        taken, size = [], 0
        for record in self.record_iterator:
            taken.append(record)
            if (size := size + max(record.serialized_value_size, 1)) >= RUN_BYTES:
                break
        runs = (
            unpack([record.value for record in records], self.fetch_offset) if whole else _gather(list(records))
            for whole, records in groupby(taken, lambda record: isinstance(record.value, _Batch))
        )
        return [run for run in runs if len(run.offsets)]


class _Batch(DefaultRecordBatch):  # type: ignore[misc]
    """Yields one record, at its last offset, whose value is the batch itself."""

    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        self._maybe_uncompress()
        yield DefaultRecord(len(self), self.last_offset, self.max_timestamp, self.timestamp_type, None, self, [])

    def __len__(self) -> int:
        size: int = len(self._buffer) - self._pos
        return size


class _Batches:
    def __init__(self, batches: Any) -> None:
        self._batches = batches

    def next_batch(self) -> Any:
        if type(batch := self._batches.next_batch()) is DefaultRecordBatch:
            batch.__class__ = _Batch
        return batch


def _gather(records: list[Any]) -> Run:
    """Take records of the formats before Kafka 0.11, which kafka-python has unpacked itself."""
    packed = Packed.of([record.value or b"" for record in records])
    times = [-1 if record.timestamp is None else record.timestamp for record in records]
    return Run(np.array([record.offset for record in records]), packed, np.array(times))


def unpack(batches: list[Any], first: int) -> Run:
    """Return the records of uncompressed batches, from offset `first` on."""
    heads = [
        (
            len(b),
            b.records_count,
            b.base_offset,
            b.max_timestamp if b.timestamp_type else b.first_timestamp,
            b.timestamp_type,
        )
        for b in batches
    ]
    data = np.frombuffer(
        bytearray().join([*(memoryview(b._buffer)[b._pos :] for b in batches), bytes(_SLACK)]), np.uint8
    )
    most = sum(min(size, max(count, 0)) for size, count, *_ in heads)
    (starts, offsets, times), text = np.zeros((3, most + 1), np.int64), np.empty_like(data)
    count = _unpack(data, np.array(heads, np.int64).reshape(-1, 5), first, text, starts, offsets, times)
    if count < 0:
        raise CorruptRecordError(f"The batch at offset {batches[~count].base_offset} is not laid out as records")
    return Run(offsets[:count], Packed(text, starts[: count + 1]), times[:count])


@inline
def _varint(data: Bytes, i: int) -> tuple[int, int]:
    """Return a zigzag integer, and the position after it."""
    value, shift = at(data, i) & 0x7F, 7
    while at(data, i) >= 0x80 and shift < 64:
        value, shift, i = value | (at(data, i + 1) & 0x7F) << shift, shift + 7, i + 1
    return (value >> 1 & 0x7FFFFFFFFFFFFFFF) ^ -(value & 1), i + 1


@kernel
def _unpack(data: Bytes, heads: Ints, first: int, text: Bytes, starts: Ints, offsets: Ints, times: Ints) -> int:
    """Return the number of records, or `~b` if batch `b` is unsound.

    A record is its length, a byte of attributes, its time and offset from the batch's, its key, its value and headers.
    """
    n = i = 0
    for b in range(len(heads)):
        end, count, base, stamp, appended = i + heads[b, 0], heads[b, 1], heads[b, 2], heads[b, 3], heads[b, 4]
        for _ in range(count):
            length, start = _varint(data, i)
            later, i = _varint(data, start + 1)
            further, i = _varint(data, i)
            key, i = _varint(data, i)
            if not 0 < length <= end - start or max(key, 0) >= start + length - i:
                return ~b
            size, i = _varint(data, i + max(key, 0))
            size = max(size, 0)
            if size >= start + length - i:
                return ~b
            if base + further >= first:
                out = at(starts, n)
                for j in range(0, size, BLOCK):
                    store(text, out + j, block(data, i + j))
                put(text, out + size, 10)
                offsets[n], times[n], starts[n + 1] = base + further, stamp + later * (not appended), out + size + 1
                n += 1
            i = start + length
        if i != end:
            return ~b
    return n
