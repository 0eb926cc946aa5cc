"""The first rows of the files, held so that they can be learned too."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from livectr.errors import LivectrError
from livectr_service.files.formats.batch import Batch, Columns

ROWS = 20_000
BYTES = 16 << 20


class Sample(NamedTuple):
    columns: Columns
    """The rows that hold anything."""
    first: Batch
    flat: bool


def take_sample(batches: Iterable[Batch]) -> tuple[Sample, Iterator[Batch]]:
    """Return the sample, and all the batches from the start."""
    rest, rows, size = iter(batches), 0, 0
    held: list[Batch] = []
    parts: list[tuple[Columns, int]] = []
    while rows < ROWS and size < BYTES and (batch := next(rest, None)):
        held.append(batch)
        parts.append((batch.columns(slice(ROWS - rows)), min(len(batch.lines), ROWS - rows)))
        rows, size = rows + len(batch.lines), size + batch.size
    if not held:
        raise LivectrError("There are no rows to read.")
    features, outer = (_join([(part[side], count) for part, count in parts]) for side in (0, 1))
    filled = np.zeros(min(rows, ROWS), bool)
    for column in (features | outer).values():
        filled |= np.asarray(pc.not_equal(column, ""))
    columns = Columns(*({name: column.filter(filled) for name, column in side.items()} for side in (features, outer)))
    return Sample(columns, held[0], all(part.outer is part.features for part, _ in parts)), itertools.chain(held, rest)


def _join(parts: list[tuple[dict[str, pa.Array], int]]) -> dict[str, pa.Array]:
    names = dict.fromkeys(name for columns, _ in parts for name in columns)
    return {
        name: pa.concat_arrays([columns[name] if name in columns else pa.repeat("", size) for columns, size in parts])
        for name in names
    }
