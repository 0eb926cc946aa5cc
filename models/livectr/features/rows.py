"""Encoded features, and how candidates override their context."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from livectr.compiled import Floats, Ints, kernel
from livectr.compiled.machine import at

OVERRUN = 8
"""Kernels read whole registers, so they need this many spare items after the last feature."""


class Rows(NamedTuple):
    """The features of several events. Event `e` has `keys[starts[e]:starts[e + 1]]`, with the same span of `x`.

    When scoring, any features before `starts[0]` are a context that belongs to every event.
    """

    starts: Ints
    keys: Ints
    x: Floats

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    def pairs(self) -> int:
        """Return about how many pairs of features there are to score."""
        return _count_pairs(self.starts)

    def take(self, events: Ints) -> "Rows":
        """Return some of the events."""
        return overlay(self, events, Rows(np.zeros(len(events) + 1, np.int64), self.keys, self.x))


def overlay(under: Rows, chosen: Ints, over: Rows, start: int = 0) -> Rows:
    """Return each event of `over` on top of its `chosen` event of `under`, after `start` blank features."""
    room = start + over.starts[-1] + int((under.starts[1:] - under.starts[:-1])[chosen].sum()) + OVERRUN
    rows = Rows(np.empty(len(over.starts), np.int64), np.empty(room, np.int64), np.empty(room, np.float32))
    rows.starts[0] = start
    _overlay(*under, chosen, *over, *rows)
    return rows


def share_context(rows: Rows) -> Rows:
    """Return the events after the first on top of it, with the part of it that none overrides held once."""
    candidates, contested = Rows(rows.starts[1:], rows.keys, rows.x), np.zeros(rows.starts[1], np.bool_)
    if not _mark_contested(*candidates, contested):
        return candidates
    keys, x = rows.keys[: len(contested)], rows.x[: len(contested)]
    rest = Rows(np.array([0, np.count_nonzero(contested)]), keys[contested], x[contested])
    shared = len(keys) - len(rest.keys)
    rows = overlay(rest, np.zeros(candidates.size, np.int64), candidates, shared)
    rows.keys[:shared], rows.x[:shared] = keys[~contested], x[~contested]
    return rows


@kernel
def _count_pairs(starts: Ints) -> int:
    pairs = 0
    for e in range(len(starts) - 1):
        size = starts[e + 1] - starts[e]
        pairs += size * (size // 2 + starts[0])
    return pairs


@kernel
def _mark_contested(starts: Ints, keys: Ints, x: Floats, contested: NDArray[np.bool_]) -> bool:
    """Mark the context's features whose field a candidate has. Say whether any is, or any field is given as absent."""
    found = False
    for e in range(len(starts) - 1):
        i = 0
        for t in range(starts[e], starts[e + 1]):
            while i < len(contested) and at(keys, i) >> 32 <= at(keys, t) >> 32:
                if at(keys, i) >> 32 == at(keys, t) >> 32:
                    contested[i] = found = True
                i += 1
            found |= at(x, t) == 0
    return found


@kernel
def _overlay(
    under_starts: Ints,
    under: Ints,
    under_x: Floats,
    chosen: Ints,
    over_starts: Ints,
    over: Ints,
    over_x: Floats,
    starts: Ints,
    keys: Ints,
    x: Floats,
) -> None:
    """Merge two sorted lists of keys. Where both have a field, only that of `over` counts."""
    n = starts[0]
    for e in range(len(chosen)):
        i, end = under_starts[chosen[e]], under_starts[chosen[e] + 1]
        for j in range(over_starts[e], over_starts[e + 1] + 1):
            last = j == over_starts[e + 1]
            while i < end and (last or under[i] >> 32 <= over[j] >> 32):
                if last or under[i] >> 32 < over[j] >> 32:
                    keys[n], x[n], n = under[i], under_x[i], n + 1
                i += 1
            if not last and over_x[j] != 0:
                keys[n], x[n], n = over[j], over_x[j], n + 1
        starts[e + 1] = n
