"""Tallies each model's predictions: in all, along the way and by slice. Its memory is fixed."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from livectr.compiled import Doubles, Floats
from livectr.errors import LivectrError
from livectr.features.columns import amounts
from livectr.learners.balance import Balance
from livectr.learners.blend import LIMIT
from livectr.quality import Figures, Quality
from livectr_service.files.encoding import Encoded
from livectr_service.files.formats.batch import MANY

MAX_SLICES = 50
OTHER = "(other)"
_POINTS = 40


class Curve:
    """The served model's log loss in consecutive spans of events. When there are too many, the spans double."""

    def __init__(self) -> None:
        self._span, self._events = 25, 0
        self._sums = np.zeros((2, _POINTS))

    def add(self, logits: Doubles, targets: Floats) -> None:
        numbers, self._events = self._events + np.arange(len(logits)), self._events + len(logits)
        while self._events > self._span * _POINTS:
            self._span *= 2
            self._sums = np.pad(self._sums.reshape(2, -1, 2).sum(axis=2), ((0, 0), (0, _POINTS // 2)))
        losses = np.log1p(np.exp(logits)) - targets[:, 0] * logits
        self._sums[0] += np.bincount(numbers // self._span, losses * targets[:, 3], _POINTS)
        self._sums[1] += np.bincount(numbers // self._span, targets[:, 3], _POINTS)

    def points(self) -> list[tuple[int, float]]:
        """Return the number of events at the end of each span, and the span's log loss."""
        spans = enumerate(self._sums.T.tolist(), 1)
        return [(min(n * self._span, self._events), loss / weight) for n, (loss, weight) in spans if weight]


class Scores:
    """Compares the models in `columns` of the logits, and the probabilities in the files' `baseline` column."""

    def __init__(
        self, columns: Mapping[str, int], served: str, negative_rate: float, baseline: str | None, by: str | None
    ) -> None:
        self._columns, self._served, self._baseline, self._by = columns, served, baseline, by
        self._balance = Balance(negative_rate)
        self._names = [*columns, *(["baseline"] if baseline else [])]
        self._whole = self._tallies(self._names)
        self._slices: dict[str, dict[str, Quality]] = {}
        self.curve = Curve()

    def add(self, encoded: Encoded, logits: Doubles) -> None:
        targets = self._balance.apply(encoded.targets)
        self.curve.add(logits[:, self._columns[self._served]], targets)
        baseline = self._baseline_logits(encoded, self._baseline) if self._baseline else None
        self._add(self._whole, logits, baseline, targets)
        if self._by:
            for value, rows in self._groups(encoded.batch.column(self._by).take(encoded.kept)).items():
                self._add(
                    self._slices[value], logits[rows], None if baseline is None else baseline[rows], targets[rows]
                )

    def whole(self) -> dict[str, Figures]:
        return {name: quality.lifetime() for name, quality in self._whole.items()}

    def slices(self) -> dict[str, dict[str, Figures]]:
        """Return the figures of each slice, largest first."""
        found = {value: {n: q.lifetime() for n, q in tallies.items()} for value, tallies in self._slices.items()}
        return dict(sorted(found.items(), key=lambda item: -item[1][self._served]["events"]))

    def _tallies(self, names: list[str]) -> dict[str, Quality]:
        return {name: Quality(recent_events=2**60) for name in names}

    def _add(self, tallies: dict[str, Quality], logits: Doubles, baseline: Doubles | None, targets: Floats) -> None:
        for name, column in self._columns.items():
            tallies[name].adding(logits, column, targets)()
        if baseline is not None:
            given = np.isfinite(baseline)
            tallies["baseline"].adding(baseline[given].reshape(-1, 1), 0, targets[given])()

    def _baseline_logits(self, encoded: Encoded, name: str) -> Doubles:
        p = amounts(encoded.batch.column(name))[encoded.kept]
        if len(wrong := np.flatnonzero((p < 0) | (p > 1))):
            place = encoded.batch.place(encoded.kept[wrong[0]])
            raise LivectrError(f"{place}: --baseline takes probabilities from 0 to 1, and {name!r} is {p[wrong[0]]:g}.")
        with np.errstate(divide="ignore"):
            logits: Doubles = np.clip(np.log(p) - np.log1p(-p), -LIMIT, LIMIT)
        return logits

    def _groups(self, column: pa.Array) -> dict[str, np.ndarray]:
        """Return the rows of each slice. Values get slices as they come, a batch's commonest first."""
        coded = column.dictionary_encode()
        codes, groups = coded.indices.to_numpy(), {}
        values = [value.replace(MANY, ", ") for value in coded.dictionary.to_pylist()]
        others = np.ones(len(codes), bool)
        for code in np.argsort(-np.bincount(codes), kind="stable").tolist():
            if values[code] != OTHER and (values[code] in self._slices or len(self._slices) < MAX_SLICES):
                groups[values[code]] = codes == code
                others &= codes != code
                self._open(values[code])
        if others.any():
            groups[OTHER] = others
            self._open(OTHER)
        return groups

    def _open(self, value: str) -> None:
        if value not in self._slices:
            self._slices[value] = self._tallies(self._names)
