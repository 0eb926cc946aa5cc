"""Python objects and data frames as JSON, so that they go through the same encoder as everything else."""

import json
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any

import msgspec
import narwhals as nw
import numpy as np

from livectr.errors import InputError


def _plain(value: Any) -> Any:
    if isinstance(value, np.floating):
        return float(str(value))  # A float32 0.1 means 0.1, not 0.10000000149.
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else str(value.astype("datetime64[us]"))
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Mapping):
        return dict(value)
    return msgspec.to_builtins(value)


_ENCODER = msgspec.json.Encoder(enc_hook=_plain)


def record(value: Any) -> bytes:
    """Write one object. NaN and infinity are kept for the encoder to refuse, where msgspec would write null."""
    text = _ENCODER.encode(value)
    return json.dumps(value, default=_plain).encode() if b"null" in text else text


def values(series: nw.Series[Any]) -> list[Any]:
    """Return a column's values. As is usual in data frames, NaN means missing."""
    if series.dtype.is_float():
        numbers = series.to_numpy()
        if np.isinf(numbers).any():
            row = int(np.isinf(numbers).argmax())
            raise InputError(f"row {row} is not a finite number", str(series.name), index=row)
        floats: list[Any] = numbers.tolist() if numbers.dtype == np.float64 else list(numbers)
        return floats
    listed = series.to_list()
    for row in np.flatnonzero(series.is_null().to_numpy()).tolist():
        listed[row] = None
    return listed


def rows(frame: nw.DataFrame[Any]) -> Iterable[object]:
    """Return a frame's rows as objects that `records` writes quickly."""
    names = {f"c{i}": str(name) for i, name in enumerate(frame.columns)}
    if not names:
        return [{}] * len(frame)
    return map(msgspec.defstruct("Row", list(names), rename=names, gc=False), *map(values, frame.iter_columns()))


def records(objects: Iterable[object]) -> list[bytes]:
    return list(map(_ENCODER.encode, objects))
