"""CSV, TSV and the like."""

import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from livectr.errors import LivectrError
from livectr.features.codes import MAX_BYTES
from livectr_service.files.formats.batch import Batch
from livectr_service.files.formats.dates import date_spellings
from livectr_service.files.formats.decimals import number_spellings
from livectr_service.files.formats.layout import Layout, find_layout
from livectr_service.files.formats.table import Table
from livectr_service.files.formats.text import NOT_TEXT, UNREADABLE
from livectr_service.files.reading import Reading, kind_of

MISSING = ("NULL", "null", "\\N", "NaN", "nan", "N/A", "n/a", "#N/A", "<NA>")
_END = b"\x02\n"
"""A line put after a block. If it does not come back as a row of its own, the block ended inside quotes."""


def read(name: str, blocks: Iterator[bytes], reading: Reading) -> Iterator[Batch]:
    head = next(blocks)
    layout = find_layout(name, head.decode(), reading)
    spellings, packed = None, {n for n, field in reading.settings.declared.items() if field.split}
    body = itertools.chain([head.split(b"\n", layout.skip)[-1]], blocks)
    for table in _tables(name, body, layout, [*MISSING, *reading.missing]):
        if spellings is None:
            used = {n: cells for n, cells in table.cells.items() if kind_of(n, reading.settings.fields) != "ignore"}
            used = {n: cells for n, cells in used.items() if n not in packed}
            spellings = number_spellings(table, used, reading) | date_spellings(table, used, reading)
        table.cells |= {column: respell(table.cells[column]) for column, respell in spellings.items()}
        yield table


def _tables(name: str, blocks: Iterator[bytes], layout: Layout, missing: list[str]) -> Iterator[Table]:
    line, rest = layout.skip + 1, b""
    for block in filter(None, blocks):
        block, quoted = rest + block, bool(rest) or b'"' in block
        table, spans = _parse(name, block + _END * quoted, line, layout, missing)
        if quoted:
            rest = b"\n".join(block.rsplit(b"\n", spans[-1])[1:]) if spans[-1] < block.count(b"\n") + 1 else block
            table.faults.pop(len(spans) - 1, None)
            table.lines, spans = table.lines[:-1], spans[:-1]
            table.cells = {column: cells[:-1] for column, cells in table.cells.items()}
        line += int(spans.sum())
        for row in table.faults:
            if spans[row] > 1 and table.faults[row] != NOT_TEXT:
                raise _open_quote(name, table.lines[row])
        if len(rest) > MAX_BYTES:
            break
        if len(spans):
            yield table
    if rest:
        raise _open_quote(name, line)


def _open_quote(name: str, line: int) -> LivectrError:
    return LivectrError(
        f"{name}, line {line}: a quote opens and is not closed in its cell, so it swallows the lines after it. "
        'Put the cell in quotes, and write each " in it as "".'
    )


def _parse(name: str, block: bytes, line: int, layout: Layout, missing: list[str]) -> tuple[Table, np.ndarray]:
    """Return the rows, of which those that cannot be split are empty, and how many lines each takes."""
    ragged: list[csv.InvalidRow] = []
    parsed = csv.read_csv(
        pa.py_buffer(block),
        csv.ReadOptions(column_names=layout.names, use_threads=False, block_size=len(block) + 1),
        csv.ParseOptions(
            delimiter=layout.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=lambda row: ragged.append(row) or "skip",  # type: ignore[func-returns-value]
        ),
        csv.ConvertOptions(
            column_types=dict.fromkeys(layout.names, pa.string()),
            check_utf8=False,
            null_values=missing,
            strings_can_be_null=True,
        ),
    )
    columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in parsed.columns]
    size = len(parsed) + len(ragged)
    sound, spans = np.ones(size, bool), np.ones(size, np.int64)
    sound[[row.number - 1 for row in ragged]] = False
    places = np.cumsum(sound) - 1
    if b'"' in block and block.count(b"\n") > size:
        spans[sound] += sum(pc.count_substring(column, "\n").fill_null(0).to_numpy() for column in columns)
        spans[~sound] += np.array([row.text.count("\n") for row in ragged], np.int64)
        spans[-1] = block.count(b"\n") - spans[:-1].sum()

    faults = {
        row.number - 1: f"expected {row.expected_columns} cells, got {row.actual_columns}"
        for row in ragged
        if row.text.replace(layout.separator, "").strip(" \t\x1a")
    }
    if UNREADABLE in block:
        spoilt = [UNREADABLE in text for text in block.split(b"\n")[:-1]]
        for row in np.unique(np.repeat(np.arange(size), spans)[spoilt]).tolist():
            sound[row], faults[row] = False, NOT_TEXT
    if not sound.all():
        columns = [column.take(pa.array(places, mask=~sound)) for column in columns]
    if b" " in block or not block.isascii():
        columns = list(map(pc.utf8_trim_whitespace, columns))
    cells = {n: c.fill_null("") if c.null_count else c for n, c in zip(layout.names, columns, strict=True)}
    return Table(name, line + np.cumsum(spans) - spans, cells, layout.headed, faults=faults), spans
