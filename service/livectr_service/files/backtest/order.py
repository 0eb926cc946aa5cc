"""Notices an order of rows that the live stream would not have."""

from collections.abc import Callable, Iterator
from datetime import timedelta

import numpy as np

from livectr.compiled import Doubles, Floats


class OrderCheck:
    """Follows how far time has run back, and how often the label has changed."""

    def __init__(self) -> None:
        self._earliest, self._latest, self._setback, self._place = np.inf, -np.inf, 0.0, ""
        self._events = self._clicks = self._changes = 0
        self._last = np.empty(0, np.float32)

    def add_times(self, times: Doubles, place: Callable[[int], str]) -> None:
        latest = np.fmax.accumulate(np.r_[self._latest, times])
        setbacks = np.nan_to_num(latest[1:] - times)
        if setbacks.max() > self._setback:
            self._setback, self._place = setbacks.max(), place(int(setbacks.argmax()))
        self._earliest, self._latest = np.fmin.reduce(times, initial=self._earliest), latest[-1]

    def add_labels(self, labels: Floats) -> None:
        joined = np.concatenate([self._last, labels])
        self._changes, self._last = self._changes + int(np.count_nonzero(np.diff(joined))), joined[-1:]
        self._events, self._clicks = self._events + len(labels), self._clicks + int(labels.sum())

    def warnings(self, clock: str) -> Iterator[str]:
        # Logs from several machines always interleave a little.
        if self._setback > max(60, 0.02 * (self._latest - self._earliest)):
            setback = timedelta(seconds=round(self._setback))
            yield (
                f"The rows are out of time order: at {self._place}, {clock!r} is {setback} "
                "before an earlier row's. The models learn from the future, so the figures may flatter. Sort the rows."
            )
        expected = 2 * self._clicks * (self._events - self._clicks) / max(self._events, 1)
        if self._events and not expected:
            yield f"{'Every' if self._clicks else 'No'} row is a click. Check the label's column."
        elif self._changes < min(expected / 2, expected - 2.5 * np.sqrt(expected)):
            yield (
                f"The rows are grouped by label: it changes {self._changes:,} times, where about {expected:,.0f} are "
                "expected. The figures flatter, and the model leans to the last group. Sort the rows by time."
            )
