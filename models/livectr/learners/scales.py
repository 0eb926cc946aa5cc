"""Brings each real-valued field to about unit size, so that a count of 50,000 learns as a rate of 0.5 does.

A field's values are divided by their running 99th percentile, if that is above 1. That is a change of units, and the
model stays linear in the value up to `LIMIT`, where any x is cut off.
"""

import math
from functools import partial

import numpy as np

from livectr.compiled import Call, Floats, Ints, inline, kernel
from livectr.compiled.machine import at, put
from livectr.features.rows import Rows
from livectr.features.values import is_real
from livectr.learners.table import Table, touch

LIMIT = np.float32(6)
_SLOTS = 1 << 16
_TAIL = 0.01
_LEAST_STEP = 0.02


class Scales:
    """For each real-valued field, the log of its unit and how many values it has had."""

    def __init__(self, serving: bool) -> None:
        self.table = Table((_SLOTS, 1 if serving else 2, 1))

    def apply(self, rows: Rows) -> Rows:
        """Return the rows in their fields' units."""
        scaled = Rows(rows.starts, rows.keys, np.empty_like(rows.x))
        self.applying(rows, scaled.x)()
        return scaled

    def applying(self, rows: Rows, out: Floats) -> Call:
        return partial(_apply, *rows, self.table.data, out)

    def learning(self, rows: Rows, out: Floats) -> Call:
        """As `applying`, and each value moves its field's unit afterwards."""
        return partial(_learn, *rows, self.table.data, self.table.touched, out)


@inline
def _scaled(table: Floats, key: int, x: float) -> float:
    if is_real(key):
        x *= math.exp(-table[key & _SLOTS - 1, 0, 0])
    return min(max(x, -LIMIT), LIMIT)  # type: ignore[return-value]


@kernel
def _apply(starts: Ints, keys: Ints, x: Floats, table: Floats, out: Floats) -> None:
    for t in range(starts[-1]):
        put(out, t, _scaled(table, at(keys, t), at(x, t)))


@kernel
def _learn(starts: Ints, keys: Ints, x: Floats, table: Floats, touched: Ints, out: Floats) -> None:
    for t in range(starts[-1]):
        put(out, t, _scaled(table, at(keys, t), at(x, t)))
        if is_real(at(keys, t)):
            slot = at(keys, t) & _SLOTS - 1
            table[slot, 1, 0] += 1
            step = max(2 / math.sqrt(table[slot, 1, 0]), _LEAST_STEP)
            size = abs(at(out, t))
            table[slot, 0, 0] = max(table[slot, 0, 0] + step * (math.log(size) + _TAIL if size > 1 else -_TAIL), 0)
            touch(touched, slot)
