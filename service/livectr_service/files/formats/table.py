"""A batch of rows from a table."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from livectr.errors import LivectrError
from livectr.features.encoder import Events
from livectr.settings import ModelSettings, field_name
from livectr_service.files.formats.batch import Batch, Columns, Encoders
from livectr_service.files.reading import kind_of

MAX_COLUMNS = 5000
DOUBTFUL = ("NA", "None", "none", "?")
"""These mean no value among numbers and times. Among categories they may be one, as NA is Namibia."""


@dataclass
class Table(Batch):
    cells: dict[str, pa.Array]
    headed: bool = True

    @property
    def size(self) -> int:
        return sum(column.nbytes for column in self.cells.values())

    def columns(self, rows: slice = slice(None), only: str | None = None) -> Columns:
        cells = {name: column[rows] for name, column in self.cells.items() if only in (None, name)}
        return Columns(cells, cells)

    def flat_names(self, rows: slice) -> list[str]:
        return list(self.cells)

    def tidied(self, settings: ModelSettings) -> dict[str, pa.Array]:
        """Return the cells, with the doubtful markers gone from the columns that hold no categories."""
        weight = field_name(settings.keys.weight)
        return {
            name: without_doubtful(column)
            if name == weight or kind_of(name, settings.fields) in ("bucket", "number", "raw", "time")
            else column
            for name, column in self.cells.items()
        }

    def encode(self, encoders: Encoders) -> Events:
        return encoders.columns(tuple(self.cells)).events(list(self.tidied(encoders.settings).values()))


def without_doubtful(column: pa.Array) -> pa.Array:
    if np.frombuffer(column.buffers()[2] or b"", np.uint8).max(initial=0) <= ord("9"):
        return column
    return pc.if_else(pc.is_in(column, pa.array(DOUBTFUL)), "", column)


def column_names(file: str, header: list[str]) -> list[str]:
    """Spell a header's cells as field names. A column without a name is called by its position: c1, c2, ..."""
    if len(header) > MAX_COLUMNS:
        raise LivectrError(f"{file} has {len(header):,} columns, and the limit is {MAX_COLUMNS:,}.")
    names = [field_name(cell) or f"c{position}" for position, cell in enumerate(header, 1)]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise LivectrError(f"{file} has two columns called {twice!r} (names ignore letter case). Rename one.")
    return names
