"""Finds the label's column."""

import numpy as np
import pyarrow as pa

from livectr.compiled import Doubles
from livectr.errors import LivectrError
from livectr.features.columns import amounts
from livectr.settings import field_name
from livectr_service.files.formats.table import Table
from livectr_service.files.inference.sample import Sample
from livectr_service.files.notes import listed
from livectr_service.files.reading import LABELS, Reading


def find_label(sample: Sample, reading: Reading) -> str | None:
    columns = sample.columns.outer
    if reading.label is not None:
        return find_column(list(columns), reading.label, "--label")
    names = [name for name in dict.fromkeys([reading.key("label"), *LABELS]) if name in columns]
    if reading.key("label") in names and "label" in reading.settings.keys.model_fields_set:
        return reading.key("label")
    if isinstance(sample.first, Table) and not sample.first.headed:
        return "c1" if _holds_labels(columns["c1"]) else None
    fitting = [name for name in names if _holds_labels(columns[name])]
    if len(fitting) > 1 and fitting[0] != reading.key("label"):
        raise LivectrError(f"Each of {listed(fitting)} could be the label. Choose with --label.")
    return next(iter(fitting or names), None)


def find_column(names: list[str], given: str, option: str) -> str:
    """Return the column that a name, or a position counted from 1, stands for."""
    if field_name(given) in names:
        return field_name(given)
    if given.isdecimal() and len(given) < 10 and 1 <= int(given) <= len(names):
        return names[int(given) - 1]
    raise LivectrError(f"{option}: there is no column {given!r}. Give a position from 1, or one of {listed(names)}.")


def read_labels(column: pa.Array) -> Doubles:
    """Return 1, 0 or NaN for each cell."""
    values = amounts(column)
    return np.where(np.isin(values, (-1, 0, 1)), np.maximum(values, 0), np.nan)


def _holds_labels(column: pa.Array) -> bool:
    return bool(2 * np.isfinite(read_labels(column)).sum() > len(column))
