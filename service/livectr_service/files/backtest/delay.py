"""Holds labels back: an event is scored when it happens, and learned later."""

import itertools
import re
from collections import deque
from typing import NamedTuple

import numpy as np

from livectr.compiled import Doubles, Floats
from livectr.errors import LivectrError
from livectr.features.rows import OVERRUN, Rows
from livectr.model import Model
from livectr_service.files.encoding import Encoded
from livectr_service.files.inference.clock import Clock

MAX_WAITING_BYTES = 2 << 30
_TICKS = 20
"""The model catches up this many times in one delay, so a label is at most a twentieth later than asked."""
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


class _Waiting(NamedTuple):
    rows: Rows
    targets: Floats
    due: Doubles


class Delay:
    """Stands before a model. `length` is a number of events, or a duration such as `30m` on the clock."""

    def __init__(self, model: Model, length: str, clock: Clock | None) -> None:
        found = re.fullmatch(r"(\d{1,12})|(\d{1,12}(?:\.\d+)?) ?(s|m|min|h|d)", length.strip())
        if not found:
            raise LivectrError(f"--delay takes a number of events, or a duration such as 30m or 2h, not {length!r}.")
        if found[3] and not clock:
            raise LivectrError("--delay: no column holds times. Name one with --time, or give a number of events.")
        self._model, self._clock = model, clock if found[3] else None
        # An event that waits for n others is learned n + 1 events on.
        self._length = float(found[2]) * _SECONDS[found[3]] if found[3] else int(found[1]) + 1
        self._tick = max(self._length / _TICKS, 1e-3) if found[3] else max(self._length // _TICKS, 1)
        self._now = -1.0
        self.blind = 0
        """How many events were scored before the first label was due."""
        self._waiting: deque[_Waiting] = deque()

    def step(self, encoded: Encoded) -> Doubles:
        """Return a batch's logits, each from a model that has learned only what was due by then."""
        times = self._times(encoded)
        ticks = times // self._tick * self._tick
        logits = np.empty((len(times), len(self._model.blend.weights)))
        if not len(times):
            return logits
        rows = _part(encoded.rows, 0, len(times))
        rows = Rows(rows.starts, rows.keys.copy(), rows.x.copy())
        self._waiting.append(_Waiting(rows, encoded.targets, np.maximum(times + self._length, ticks + self._tick)))
        edges = [0, *(np.flatnonzero(np.diff(ticks)) + 1).tolist(), len(times)]
        for start, end in itertools.pairwise(edges):
            self.learn_due(ticks[start])
            self.blind += 0 if self._model.events_learned else end - start
            logits[start:end] = self._model.all_logits(_part(rows, start, end), "blend")
        if sum(12 * len(waiting.rows.keys) for waiting in self._waiting) > MAX_WAITING_BYTES:
            raise LivectrError(f"--delay holds back more than {MAX_WAITING_BYTES >> 30} GiB of events. Shorten it.")
        return logits

    def learn_due(self, now: float = np.inf) -> None:
        while self._waiting and self._waiting[0].due[0] <= now:
            rows, targets, due = self._waiting.popleft()
            count = int(np.searchsorted(due, now, "right"))
            self._model.learn(_part(rows, 0, count), targets[:count])
            if count < len(due):
                self._waiting.appendleft(_Waiting(_part(rows, count, len(due)), targets[count:], due[count:]))

    def _times(self, encoded: Encoded) -> Doubles:
        """Time never runs back: an event that is late, or has no time, takes that of the one before."""
        if self._clock:
            times = self._clock.read(encoded.batch.column(self._clock.name))[encoded.kept]
        else:
            times = np.arange(len(encoded.kept), dtype=np.float64) + (self._now + 1)
        steady: Doubles = np.fmax.accumulate(np.r_[self._now, times])
        self._now = steady[-1]
        return steady[1:]


def _part(rows: Rows, start: int, end: int) -> Rows:
    span = slice(rows.starts[start], rows.starts[end] + OVERRUN)
    return Rows(rows.starts[start : end + 1] - span.start, rows.keys[span], rows.x[span])
