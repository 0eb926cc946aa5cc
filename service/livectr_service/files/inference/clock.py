"""Finds the column that says when each event happened."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from livectr.compiled import Doubles
from livectr.features.columns import seconds
from livectr_service.files.formats.batch import Columns
from livectr_service.files.formats.dates import packed_format, respell
from livectr_service.files.inference.kinds import as_time


class Clock(NamedTuple):
    name: str
    packed: str | None
    """The format, if the times are digits alone."""

    def read(self, column: pa.Array) -> Doubles:
        return seconds(respell([self.packed], column) if self.packed else column)


def find_clock(columns: Columns, given: str | None) -> Clock | None:
    """Choose the most orderly column of times that nearly every row has. An event's own `ts` is always one."""
    clocks = {}
    for name, column in (columns.features | columns.outer).items():
        if name == given or (not given and (name == "ts" or as_time(name, column))):
            clock = Clock(name, packed_format(column))
            times = clock.read(column)
            if np.isfinite(times).mean() > 0.9:
                clocks[clock] = name == "ts", round((np.diff(times) >= 0).sum() / len(times), 1), len(np.unique(times))
    return max(clocks, key=clocks.__getitem__, default=None)
