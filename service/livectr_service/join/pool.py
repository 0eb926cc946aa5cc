"""The memory of the join, under its limit."""

import mmap
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from livectr.compiled import Floats, Ints
from livectr.features.codes import MAX_FEATURES
from livectr.features.rows import OVERRUN, Rows
from livectr_service.join import entries
from livectr_service.join.entries import CLICKS, HEAD, IMPRESSIONS, LARGEST, NEVER, QUEUED, TAIL
from livectr_service.join.packing import CODES

_PAGE = 1 << 18
"""Words of the ring that are given back to the system at a time: one huge page."""
_BATCH = 2048
_CLICK_RESERVE = 0.1


class Closed(NamedTuple):
    """Impressions whose windows have closed."""

    rows: Rows
    targets: Floats
    amounts: Ints
    """As they were taken in."""
    delays: Ints
    """Microseconds to the first click of each that has one."""
    times: Ints

    @property
    def served(self) -> Floats:
        """The probability that each was served with, or NaN."""
        return self.amounts.view(np.float32)[1::2]


class Pool:
    """Holds impressions and clicks until their time is up. Clicks have room that impressions cannot take."""

    def __init__(self, limit: int, window: int, lateness: int) -> None:
        buckets = 1 << (limit // 512).bit_length()
        self._room = limit // 8 - 2 * buckets
        capacity = (self._room // _PAGE + 4) * _PAGE
        self._ring = mmap.mmap(-1, 8 * (capacity + LARGEST), mmap.MAP_PRIVATE)
        if hasattr(mmap, "MADV_HUGEPAGE"):
            self._ring.madvise(mmap.MADV_HUGEPAGE)
        self._registers = np.zeros(entries.REGISTERS, np.int64)
        self._registers[[entries.CAPACITY, entries.WINDOW, entries.LATENESS]] = capacity, window, lateness
        views = np.frombuffer(self._ring, np.int64), np.frombuffer(self._ring, np.uint16)
        tables = (np.zeros(size, np.int64) for size in (self._room, buckets, buckets, CODES))
        self._memory = entries.Memory(self._registers, *views, *tables)
        self._capacity, self._released = capacity, 0
        self.counts = np.zeros(len(entries.OUTCOMES), np.int64)
        self.reached = NEVER
        """The time of the last entry closed."""

    @property
    def impressions(self) -> int:
        return int(self._registers[IMPRESSIONS])

    @property
    def clicks(self) -> int:
        return int(self._registers[CLICKS])

    @property
    def fullness(self) -> float:
        return int(self._registers[HEAD] - self._registers[TAIL] + 2 * self._registers[QUEUED]) / self._room

    def admit(self, rows: Rows, arrivals: Ints, partition: int, frontier: int, *, again: bool) -> tuple[Ints, Ints]:
        """Return `taken` and `matches`, as `entries.admit` has them. Events taken in `again` were counted before."""
        taken, matches = np.zeros(len(arrivals), np.int64), np.full(len(arrivals), NEVER)
        limits = self._room if again else int(self._room * (1 - _CLICK_RESERVE)), self._room
        counts = np.zeros_like(self.counts) if again else self.counts
        entries.admit(self._memory, *rows, arrivals, partition, frontier, limits, counts, taken, matches)
        return taken, matches

    def close(self, until: int, barred: Ints) -> Iterator[Closed]:
        """Close what is due by `until`, a batch at a time."""
        while self._registers[QUEUED] and self._memory.heap[0] <= until:
            room = 40 * _BATCH + MAX_FEATURES + OVERRUN
            starts, keys, x = np.zeros(_BATCH + 1, np.int64), np.empty(room, np.int64), np.empty(room, np.float32)
            closed = np.empty((_BATCH, 3), np.int64)
            n, reached = entries.close(self._memory, until, barred, self.counts, starts, keys, x, closed)
            self.reached = max(self.reached, reached)
            times, clicks, amounts = closed[:n].T.copy()
            clicked = clicks != NEVER
            targets = np.column_stack([clicked, amounts.view(np.float32)[::2]])
            yield Closed(Rows(starts[: n + 1], keys, x), targets, amounts, (clicks - times)[clicked], times)

    def sweep(self, horizons: Ints) -> None:
        entries.sweep(self._memory, horizons, self.counts)
        while self._released + _PAGE <= self._registers[TAIL]:
            self._ring.madvise(mmap.MADV_DONTNEED, 8 * (self._released % self._capacity), 8 * _PAGE)
            self._released += _PAGE

    def oldest(self) -> int | None:
        """Return, after a sweep, the origin of the pending entry that came first."""
        place = self._registers[TAIL] % self._capacity + entries.ORIGIN
        return int(self._memory.ring[place]) if self.impressions + self.clicks else None

    def origins(self) -> dict[int, Ints]:
        """Return the sorted origins of the pending entries, by partition."""
        count = self.impressions + self.clicks
        partitions, origins = np.empty(count, np.uint16), np.empty(count, np.int64)
        entries.list_origins(self._memory, partitions, origins)
        return {p: np.sort(origins[partitions == p]) for p in np.flatnonzero(np.bincount(partitions)).tolist()}
