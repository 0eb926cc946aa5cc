"""Records that have been fetched but not yet read."""

import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Mapping

from livectr.features.packed import total_size
from livectr_service.sources.base import Chunk, Position
from livectr_service.sources.positions import advance

READ_RECORDS = 10_000
HELD_BYTES = 2**25
"""How much is fetched ahead for held partitions, give or take a poll. Each partition has an equal share."""
RECORD_BYTES = 120
"""About what a record's Python objects take beside its value."""


class Prefetch:
    """A queue for each partition, between the thread that fetches and the one that reads.

    A hold only stops records from leaving. It may change with every read, whereas pausing a consumer can discard
    what it has fetched.
    """

    def __init__(self, position: Position) -> None:
        self.position = position
        """How far the reader has come."""
        self.fetched = dict(position.offsets)
        """The next offset to fetch, by partition."""
        self._queues: defaultdict[str, deque[tuple[Chunk, int]]] = defaultdict(deque)
        self._bytes: Counter[str] = Counter()
        self._held: frozenset[str] = frozenset()
        self._full: set[str] = set()
        self._changed = threading.Condition()

    def take(self, timeout: float) -> tuple[list[Chunk], Position]:
        """Return records of every partition that has some and is not held, and the position after them."""
        chunks = []
        with self._changed:
            ready = self._changed.wait_for(self._ready, timeout)
            for partition in ready:
                queue, room = self._queues[partition], READ_RECORDS / len(ready)
                while queue and room > 0:
                    chunk, size = queue.popleft()
                    chunks.append(chunk)
                    room -= len(chunk.values)
                    self._bytes[partition] -= size
            if chunks:
                self.position = advance(self.position, {chunk.partition: chunk.offsets[-1] + 1 for chunk in chunks})
                self._changed.notify_all()
            return chunks, self.position

    def hold(self, partitions: Collection[str]) -> None:
        if (held := frozenset(partitions)) != self._held:
            with self._changed:
                self._held = held
                self._changed.notify_all()

    def lag(self, ends: Mapping[str, int]) -> dict[str, int]:
        """Return the unread offsets of each partition, which may have been fetched past the end last seen."""
        with self._changed:
            return {p: max(end, self.fetched.get(p, 0)) - self.position.offsets.get(p, 0) for p, end in ends.items()}

    def put(self, chunks: list[Chunk]) -> None:
        with self._changed:
            for chunk in chunks:
                size = total_size(chunk.values) + RECORD_BYTES * len(chunk.values)
                self._queues[chunk.partition].append((chunk, size))
                self._bytes[chunk.partition] += size
                self.fetched[chunk.partition] = chunk.offsets[-1] + 1
            self._changed.notify_all()

    def wanted(self, timeout: float) -> bool:
        """Wait until the reader has taken all that it may, and return whether it has."""
        with self._changed:
            return self._changed.wait_for(lambda: not self._ready(), timeout)

    def full(self) -> set[str]:
        """Return the partitions not to fetch: each from when it has filled its share until half of that is left."""
        share = HELD_BYTES / len(self.fetched)
        with self._changed:
            self._full = {p for p, size in self._bytes.items() if size > (share / 2 if p in self._full else share)}
        return self._full

    def settle(
        self, polled: Mapping[str, int], spans: Mapping[str, range], move: Callable[[Position], Position]
    ) -> bool:
        """Note the consumer's offsets, and `move` the position. Return whether fetching must start again from it."""
        with self._changed:
            self.fetched = {**self.fetched, **polled}
            # Transaction markers and aborted records take up offsets, but never reach the reader.
            reached = advance(self.position, {p: offset for p, offset in polled.items() if not self._queues[p]})
            self.position = move(reached)
            if self.position == reached and all(self.fetched[p] <= span.stop for p, span in spans.items()):
                return False
            self.fetched = dict(self.position.offsets)
            self._queues.clear()
            self._bytes.clear()
            return True

    def _ready(self) -> list[str]:
        return [partition for partition, queue in self._queues.items() if queue and partition not in self._held]
