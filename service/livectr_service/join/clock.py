"""How far event time has come, judged from each partition's timestamps and silences."""

from collections.abc import Collection

import msgspec
import numpy as np

from livectr.compiled import Ints
from livectr_service.join.entries import NEVER
from livectr_service.sources.base import Progress

SECOND = 1_000_000
SKEW = 300 * SECOND
"""How far a timestamp may be from that of its record, and still be taken as the present."""
_WITNESSES = 3


class PartitionTime(msgspec.Struct):
    """What one partition's impressions and clicks say of the time, in microseconds."""

    time: int = NEVER
    """The latest time that three records in a row have reached, so that a stray timestamp moves nothing."""
    recent: list[int] = []
    live: int = NEVER
    """The latest time that agreed with its record's own timestamp."""

    def observe(self, times: Ints, recorded: Ints) -> None:
        run = np.concatenate([np.array(self.recent, np.int64), times])
        if len(run) >= _WITNESSES:
            reached = np.minimum.reduce([run[i : len(run) - _WITNESSES + 1 + i] for i in range(_WITNESSES)])
            self.time = max(self.time, int(reached.max()))
        self.recent = run[1 - _WITNESSES :].tolist()
        self.live = int(times.max(initial=self.live, where=abs(times - recorded) <= SKEW))

    @property
    def last(self) -> int:
        """The best guess at the time of the last record, once no more are coming to confirm it."""
        return max(self.time, self.live, min(self.recent, default=NEVER))

    @property
    def furthest(self) -> int:
        """The latest time that there is any reason to believe in."""
        return max([self.time, self.live, *self.recent])


class Clock:
    """The slowest partition sets the time. One that is read to its end and stays silent for `patience` drops out."""

    def __init__(self, partitions: dict[str, PartitionTime], patience: float) -> None:
        self.partitions, self._patience = partitions, patience
        self._heard: dict[str, float] = {}
        self._drained: set[str] = set()
        self._active: list[str] = []

    def observe(self, partition: str, times: Ints, recorded: Ints, now: float) -> None:
        self.partitions.setdefault(partition, PartitionTime()).observe(times, recorded)
        self._heard[partition] = now
        self._drained.discard(partition)

    def time(self, progress: Progress, now: float) -> tuple[int, bool]:
        """Return the time that every partition has reached, and whether it is only the wall clock that moves it."""
        if progress.waiting_for or not progress.lag:  # Silence says nothing while the log cannot be read.
            self._heard.clear()
            self._drained.clear()
            self._active = []
            return NEVER, False
        self._drained.update(name for name, lag in progress.lag.items() if not lag)
        silences = {name: now - self._heard.setdefault(name, now) for name in progress.lag}
        self._active = [
            name for name, silence in silences.items() if silence < self._patience or name not in self._drained
        ]
        if self._active:
            return min(self.partitions.get(name, _UNKNOWN).time for name in self._active), False
        last = max((partition.last for partition in self.partitions.values()), default=NEVER)
        return last + int(min(silences.values()) * SECOND), True

    def ahead(self, time: int) -> Collection[str]:
        """Return the partitions that have passed a time."""
        return [name for name in self._active if self.partitions.get(name, _UNKNOWN).time > time]


_UNKNOWN = PartitionTime()
