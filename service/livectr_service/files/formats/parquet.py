"""Parquet. A flat file is read as columns of text, and one with nested columns as JSON records."""

import io
from collections.abc import Iterator

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from livectr.errors import LivectrError
from livectr_service.files.formats.batch import Batch
from livectr_service.files.formats.records import Records
from livectr_service.files.formats.table import Table, column_names
from livectr_service.files.reading import Reading

_CELLS = 200_000
_JSON = msgspec.json.Encoder(enc_hook=str)


def read(name: str, stream: io.BufferedReader, reading: Reading) -> Iterator[Batch]:
    if not stream.seekable():
        raise LivectrError(f"{name} is Parquet, which is read from its end. Give it as a plain file.")
    file, row = pq.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False), 1
    names = column_names(name, file.schema_arrow.names)
    for batch in file.iter_batches(max(_CELLS // max(len(file.schema), 12), 1), use_threads=False):
        lines, row = np.arange(row, row + len(batch)), row + len(batch)
        cells = {field: _text(column) for field, column in zip(names, batch.columns, strict=True)}
        if any(pa.types.is_nested(column.type) for column in cells.values()):
            rows = pa.table(cells).to_pylist(maps_as_pydicts="lossy")
            yield Records(name, lines, list(map(_JSON.encode, rows)), reading.key("features"), unit="row")
        else:
            yield Table(name, lines, cells, unit="row")


def _text(column: pa.Array) -> pa.Array:
    """Spell a column's values, unless it is nested. As is usual in data frames, NaN means missing."""
    if pa.types.is_nested(column.type):
        return column
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    try:
        text = column.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # Bytes that are not text are spelled as in JSON.
        text = pa.array(msgspec.to_builtins(column.to_pylist(), enc_hook=str), pa.string())
    return text.fill_null("") if text.null_count else text
