"""What a snapshot holds of the join. Pending events are not in it: they are read again from the log."""

import msgspec
import numpy as np
import zstandard

from livectr.compiled import Ints
from livectr_service.join.clock import PartitionTime
from livectr_service.join.entries import NEVER
from livectr_service.join.guard import Guard

PART_BITS = 16
"""An event's origin is its record's offset, then this many bits for which of the record's events it is."""
DELAY_BOUNDS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 21600, 86400)


class Replay(msgspec.Struct):
    """Which of a partition's events are pending. Everything else that has been read is settled and counted."""

    start: int
    """The offset to read from."""
    marks: bytes
    """The origins, as compressed differences: well under a byte each."""

    @classmethod
    def of(cls, origins: Ints) -> "Replay":
        return cls(int(origins[0]) >> PART_BITS, zstandard.compress(np.diff(origins, prepend=0).tobytes(), 1))

    def origins(self) -> Ints:
        return np.frombuffer(zstandard.decompress(self.marks), np.int64).cumsum()


class JoinState(msgspec.Struct):
    """Times are in microseconds."""

    frontier: int = NEVER
    """Impressions up to this time are closed. The watermark is one window later."""
    partitions: dict[str, PartitionTime] = {}
    replay: dict[str, Replay] = {}
    """In checkpoints only."""
    guard: Guard = msgspec.field(default_factory=Guard)
    doubts: list[tuple[int, int]] = []
    """The times of impressions whose clicks could not be kept or read."""
    counts: dict[str, int] = {}
    """Events by outcome."""
    pending_impressions: int = 0
    pending_clicks: int = 0
    fullness: float = 0
    delays: list[int] = msgspec.field(default_factory=lambda: [0] * (len(DELAY_BOUNDS) + 1))
    """Clicked impressions, by the first of `DELAY_BOUNDS` that their delay is within."""
    delay_seconds: float = 0

    @property
    def latest(self) -> int:
        """The time of the latest event in any partition."""
        return max((partition.last for partition in self.partitions.values()), default=NEVER)

    def add(self, outcome: str, count: int) -> None:
        if count:
            self.counts[outcome] = self.counts.get(outcome, 0) + count

    def abandon(self) -> None:
        """Give up all that is pending."""
        self.add("lost", self.pending_impressions + self.pending_clicks)
        self.replay, self.pending_impressions, self.pending_clicks, self.fullness = {}, 0, 0, 0
