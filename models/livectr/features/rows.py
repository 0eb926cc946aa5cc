"""Encoded features, and how a rank request's candidates share their context."""

from typing import NamedTuple

import numpy as np

from livectr.compiled import Floats, Ints, inline, kernel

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
        sizes = self.starts[1:] - self.starts[:-1]
        return int(sizes @ (sizes // 2 + self.starts[0]))


def share_context(rows: Rows) -> Rows:
    """Turn a context (the first event) and candidates (the rest) into events that share what none of them overrides."""
    contested = np.zeros(rows.starts[1], np.uint8)
    _mark_contested(*rows, contested)
    room = rows.starts[-1] + np.count_nonzero(contested) * rows.size + OVERRUN
    shared = Rows(np.empty(rows.size, np.int64), np.empty(room, np.int64), np.empty(room, np.float32))
    _share(*rows, contested, *shared)
    return shared


@inline
def _next_field(keys: Ints, j: int, end: int, key: int) -> tuple[int, bool]:
    """Advance `j` through sorted keys to the field of `key`, and say whether that field is there."""
    while j < end and keys[j] >> 32 < key >> 32:
        j += 1
    return j, j < end and keys[j] >> 32 == key >> 32


@kernel
def _mark_contested(starts: Ints, keys: Ints, x: Floats, contested: np.ndarray) -> None:
    for e in range(1, len(starts) - 1):
        j = starts[e]
        for i in range(starts[1]):
            j, overridden = _next_field(keys, j, starts[e + 1], keys[i])
            contested[i] |= overridden


@kernel
def _share(starts: Ints, keys: Ints, x: Floats, contested: np.ndarray, ends: Ints, out: Ints, out_x: Floats) -> None:
    n = 0
    for e in range(len(starts) - 1):
        j = starts[e]
        for i in range(starts[1] if e else 0):
            if contested[i]:
                j, overridden = _next_field(keys, j, starts[e + 1], keys[i])
                if x[i] != 0 and not overridden:
                    out[n], out_x[n], n = keys[i], x[i], n + 1
        for i in range(starts[e], starts[e + 1]):
            if x[i] != 0 and (e > 0 or not contested[i]):
                out[n], out_x[n], n = keys[i], x[i], n + 1
        ends[e] = n
