"""Finds a delimited file's separator and header."""

import contextlib
import csv
import io
import itertools
import re
from collections import Counter
from typing import NamedTuple

from livectr.errors import LivectrError
from livectr.settings import field_name
from livectr_service.files.formats.table import column_names
from livectr_service.files.formats.text import NOT_TEXT, UNREADABLE
from livectr_service.files.reading import LABELS, Reading

_SEPARATORS = "\t;|,\x01"
_ROWS = 100
_VALUE = re.compile(r"\s*([-+]?[\d.,]*\d([eE][-+]?\d+)?|true|false)\s*", re.IGNORECASE)
_POSITIONAL = re.compile(r"c\d+")


class Layout(NamedTuple):
    separator: str
    names: list[str]
    headed: bool
    skip: int
    """The lines before the first row."""


class _Row(NamedTuple):
    start: int
    end: int
    cells: list[str]


def find_layout(file: str, head: str, reading: Reading) -> Layout:
    given = reading.separator and reading.separator.replace("\\t", "\t")
    if given and (len(given.encode()) != 1 or given in '"\r\n'):
        raise LivectrError(f"--separator takes one ASCII character, or \\t, and not {given!r}.")
    splits = {separator: _split(head, separator) for separator in given or _SEPARATORS}
    known = {*LABELS, reading.key("label"), field_name(reading.label or ""), *reading.settings.fields}
    known = {name for name in known if name and not name.isdecimal()}
    separator = max(splits, key=lambda separator: _regularity(splits[separator], known))
    rows = splits[separator]
    if not rows:
        raise LivectrError(f"{file} has no row that can be read.")
    width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    # A spreadsheet pads a title to the width of the table.
    full = (row for row in rows if len(row.cells) == width and sum(map(bool, row.cells)) > min(width - 1, 1))
    first = next(full, rows[0])
    # The header may also be a row of another width above that one, or the last of several rows of words.
    words = list(itertools.takewhile(_wordy, rows[rows.index(first) :]))
    others = rows[: rows.index(first)] + (words[-1:] if rows[-1] not in words else [])
    first = max([first, *others], key=lambda row: _matches(row, known))
    if UNREADABLE.decode() in "".join(first.cells) or head.startswith("PK\x03\x04"):
        raise LivectrError(f"{file} is {NOT_TEXT}. Save a workbook as CSV, and unpack anything but gzip and zstd.")

    positional = reading.settings.fields and all(map(_POSITIONAL.fullmatch, reading.settings.fields))
    # A header may have numbers for names. Then a `Y` or a `click` is one only if it does not come again below.
    below = {(i, cell) for row in rows if row.start > first.start for i, cell in enumerate(row.cells)}
    named = any(field_name(cell) in known and (i, cell) not in below for i, cell in enumerate(first.cells))
    if named or (_wordy(first) and (_matches(first, known) or not positional)):
        if any(row.start < first.start for row in rows):
            reading.notes.add(f"{file}: the header is on line {first.start + 1}, and the lines above it are skipped.")
        return Layout(separator, column_names(file, first.cells), True, first.end)
    return Layout(separator, _positions(file, width, reading), False, 0)


def _split(head: str, separator: str) -> list[_Row]:
    reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=separator != " ")
    rows, start = [], 0
    with contextlib.suppress(csv.Error):  # A cell that is too long ends the search.
        for cells in reader:
            if "".join(cells).strip():
                rows.append(_Row(start, reader.line_num, cells))
            start = reader.line_num
            if len(rows) == _ROWS:
                break
    return rows


def _regularity(rows: list[_Row], known: set[str]) -> tuple[int, int, int, int]:
    """Rank a separator: by the names that it reveals, by the rows that it cuts alike, then by the values it frees."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    width, alike = widths.most_common(1)[0] if widths else (1, 0)
    values = sum(bool(_VALUE.fullmatch(cell)) for row in rows[:10] for cell in row.cells)
    return max((_matches(row, known) for row in rows if _wordy(row)), default=0), alike, values, width


def _matches(row: _Row, known: set[str]) -> int:
    return len(known.intersection(map(field_name, row.cells)))


def _wordy(row: _Row) -> bool:
    return not any(map(_VALUE.fullmatch, row.cells))


def _positions(file: str, width: int, reading: Reading) -> list[str]:
    """Name the columns of a file with no header. One to be scored may lack the label that the model's file had."""
    fields = reading.settings.fields
    if not reading.scoring or not fields or not all(map(_POSITIONAL.fullmatch, fields)) or width == len(fields):
        return column_names(file, [""] * width)
    labels = [reading.key("label")] if reading.key("label") in fields else [n for n in fields if fields[n] == "ignore"]
    if width != len(fields) - 1 or len(labels) != 1:
        raise LivectrError(f"{file} has {width} columns and no header, and the model's file had {len(fields)}.")
    return [name for name in column_names(file, [""] * len(fields)) if name != labels[0]]
