"""All that the learner notes for monitoring, and puts in its heartbeat."""

import random
import time
from collections import Counter, defaultdict, deque
from collections.abc import Sequence

from livectr.features.codes import IMPRESSION
from livectr.model import Model
from livectr_service.join.join import KIND, ROW
from livectr_service.learner.ledger import Point, Reject, Watched
from livectr_service.reading.reader import Reader
from livectr_service.sources.base import Chunk, DeadLetter
from livectr_service.watch.calibration import CalibrationWatch
from livectr_service.watch.fields import Fields
from livectr_service.watch.names import keys_of, label, readings
from livectr_service.watch.times import Times

SAMPLES_A_SECOND = 5
_POINTS, _POINT_SECONDS = 300, 2
_REJECTS, _REJECT_LETTERS = 10, 300


class Watch:
    def __init__(self, model: Model, slice_field: str | None) -> None:
        self._model, self._reader = model, Reader(model.encoder)
        self.calibration = CalibrationWatch(model.encoder, slice_field)
        self.times = defaultdict[str, Times](Times)
        """Of the events that no version holds yet: "labelled" and "joined"."""
        self._fields, self._present, self._sampled = Fields(model.settings), Counter[str](), 0
        self._example: dict[str, str] = {}
        self._history, self._rejects = deque[Point](maxlen=_POINTS), deque[Reject](maxlen=_REJECTS)
        self._random, self._sample_due, self._point_due = random.Random(0), 0.0, 0.0

    def resume(self, before: Watched) -> None:
        """Keep the curves and rejects from before a restart, which is when they are wanted most."""
        self._history += before.history
        self._rejects += before.rejects

    def sample(self, chunk: Chunk, events: Sequence[bytes]) -> None:
        """Once a second, look closely at a few of a chunk's events."""
        if chunk.role == "clicks" or time.monotonic() < self._sample_due:
            return
        self._sample_due = time.monotonic() + 1
        for event in self._random.sample(events, min(len(events), SAMPLES_A_SECOND)):
            batch = self._reader.read(Chunk("", chunk.role, [0], [event], [0], [None], [()]), reached=1 << 62)
            found = [(batch.labelled.rows, 0)] * len(batch.labelled.targets)
            for rows, table, _ in batch.arrivals:
                found += ((rows, row) for row in table[table[:, KIND] == IMPRESSION, ROW].tolist())
            if found:
                self._look(keys_of(*self._random.choice(found)), event)

    def reject(self, letters: Sequence[DeadLetter]) -> None:
        for origin, reason, detail, value in letters[-_REJECTS:]:
            start = value[: 4 * _REJECT_LETTERS + 1].decode(errors="replace")
            self._rejects.append(
                Reject(time.time(), origin, reason, label(detail, _REJECT_LETTERS), label(start, _REJECT_LETTERS))
            )

    def report(self, lag: int | None, drifts: int) -> Watched:
        model = self._model
        if time.monotonic() >= self._point_due:
            self._point_due = time.monotonic() + _POINT_SECONDS
            entropies = {name: quality.recent()["normalised_entropy"] for name, quality in model.quality.items()}
            rounded = {name: round(entropy, 4) for name, entropy in entropies.items() if entropy is not None}
            self._history.append(Point(round(time.time(), 2), model.events_learned, lag, drifts, rounded))
        return Watched(
            events_learned=model.events_learned,
            history=list(self._history),
            reliability=model.quality[model.settings.serve].reliability(),
            calibration=self.calibration.report(),
            sampled=self._sampled,
            field_names=self._fields.names.of,
            field_counts=dict(self._present),
            example=self._example,
            rejects=list(self._rejects),
        )

    def _look(self, keys: set[int], event: bytes) -> None:
        names = self._fields.present(keys, [event])
        if new := set(names) - self._present.keys():
            self._example |= {name: label(value) for name, value in readings(event) if name in new}
        self._sampled += 1
        self._present.update(names)
        self.calibration.sample(keys, event)
