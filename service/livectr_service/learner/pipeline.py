"""What happens to each record: read, joined if it has no label, learned, and accounted for."""

import logging
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection

from livectr.model import Model
from livectr.quality import probability
from livectr.store.snapshot import Snapshot, capture
from livectr_service.config import Config
from livectr_service.join.clock import SECOND
from livectr_service.join.join import Join
from livectr_service.learner.drift import DriftWatch
from livectr_service.learner.ledger import Ledger
from livectr_service.reading.reader import Labelled, Reader
from livectr_service.sources.base import Chunk, DeadLetter, Position, Progress
from livectr_service.watch.learning import Watch

log = logging.getLogger(__name__)
_BATCH = 2048
"""Records go through the stages this many at a time, so that they stay in the processor's cache."""


class Pipeline:
    """Carries on from a model and its ledger. The source must be opened at `ledger.replay_position()`."""

    def __init__(self, config: Config, model: Model, ledger: Ledger) -> None:
        self.model, self.ledger = model, ledger
        self.reader = Reader(model.encoder, config.transform)
        self._read_to = {partition: ledger.position.offsets[partition] for partition in ledger.join.replay}
        """The partitions that are being read again to rebuild the join, and where their new records start."""
        self._join, self._drift = Join(config.join, ledger.join), DriftWatch()
        self.watch, self._window = Watch(model, config.slice_field), round(config.join.window_seconds * SECOND)
        if not self._read_to:
            self._join.rebuilt()

    @property
    def rebuilding(self) -> bool:
        return bool(self._read_to)

    @property
    def mark(self) -> object:
        """Differs whenever there is something new to publish."""
        return self.ledger.position, sum(self.ledger.join.counts.values()), self.ledger.join.guard.stalled

    def snapshot(self, *, whole: bool) -> Snapshot:
        self.ledger.time, self.ledger.join.replay = time.time(), self._join.replay() if whole else {}
        self.ledger.event_times = {} if whole else {kind: times.seconds for kind, times in self.watch.times.items()}
        return capture(self.model, self.ledger.notes(), whole=whole)

    def feed(self, chunk: Chunk) -> list[DeadLetter]:
        """Deal with a chunk, and return the records to set aside."""
        old, letters = bisect_left(chunk.offsets, self._read_to.get(chunk.partition, 0)), list[DeadLetter]()
        for start in range(0, old, _BATCH):
            for arrivals in self.reader.read(chunk.cut(start, min(start + _BATCH, old)), reached=1 << 62).arrivals:
                self._join.retake(chunk.partition, arrivals)
        for start in range(old, len(chunk.values), _BATCH):
            part = chunk.cut(start, start + _BATCH)
            batch = self.reader.read(part, self.ledger.join.latest)
            if len(batch.labelled.targets) or batch.arrivals:
                self.watch.sample(part, batch.events)
            if len(batch.labelled.targets):
                self.watch.times["labelled"].add(part.times, 1000)
            self._learn(batch.labelled)
            for arrivals in batch.arrivals:
                self._join.take(chunk.partition, arrivals, time.monotonic())
            self.ledger.ignored += batch.ignored
            letters += (
                DeadLetter(f"{part.partition}:{part.offsets[e.index]}", e.reason, str(e), part.values[e.index])
                for e in batch.problems
            )
        if letters:
            self.watch.reject(letters)
            self.ledger.rejected = dict(Counter(self.ledger.rejected) + Counter(letter.reason for letter in letters))
        return letters

    def advance(self, position: Position, progress: Progress) -> Collection[str]:
        """Note where the source is, learn what the join releases, and return the partitions to hold back."""
        before, self.ledger.position = self.ledger.position, position
        replaced = any(position.logs.get(name, identity) != identity for name, identity in before.logs.items())
        if replaced or position.missed > before.missed:
            self._join.distrust()
        if self._read_to:
            self._read_to = {
                partition: end
                for partition, end in self._read_to.items()
                if not replaced and position.offsets.get(partition, 0) < end and progress.lag.get(partition) != 0
            }
            if self._read_to:
                return progress.lag.keys() - self._read_to.keys()
            self._join.rebuilt()
        for closed in self._join.release(progress, time.monotonic()):
            self.watch.times["joined"].add(closed.times + self._window, SECOND)
            self._learn(Labelled(closed.rows, closed.targets, closed.served))
        return self._join.held

    def _learn(self, events: Labelled) -> None:
        if not len(events.targets):
            return
        logits = self.model.learn(events.rows, events.targets)[:, self.model.columns[self.model.settings.serve]]
        probabilities = probability(logits)
        self.watch.calibration.add(events, probabilities)
        if drifts := self._drift.rises(probabilities, events.targets[:, 0]):
            log.info("The served model's error has risen, which suggests drift")
            self.ledger.drifts += drifts
