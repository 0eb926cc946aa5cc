"""Python objects and data frames as JSON, so that they go through the same encoder as everything else."""

import contextlib
import functools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any

import msgspec
import narwhals as nw
import numpy as np

from livectr.compiled import kernel, settled
from livectr.errors import InputError


def _plain(value: Any) -> Any:
    if isinstance(value, np.floating):
        return float(str(value))  # A float32 0.1 means 0.1, not 0.10000000149.
    if isinstance(value, np.datetime64) and isinstance(value.item(), int):  # Finer than a datetime.
        return value.astype("datetime64[us]").item()
    if isinstance(value, np.ndarray) and value.ndim:
        return list(value)
    if isinstance(value, np.generic | np.ndarray):
        return value.item()
    if isinstance(value, Mapping):
        return dict(value)
    if repr(value) in ("<NA>", "NaT"):  # pandas need not be installed.
        return None
    if isinstance(value, datetime):
        return datetime.combine(value.date(), value.timetz())
    return msgspec.to_builtins(value)


_ENCODER = msgspec.json.Encoder(enc_hook=_plain)
_N, _U, _L = b"nul"


@kernel
def _holds_null(text: bytes) -> bool:
    """`b"null" in text` goes byte by byte, and took an eighth of a prediction's time."""
    found = False
    for i in range(len(text) - 3):
        found |= (text[i] == _N) & (text[i + 1] == _U) & (text[i + 2] == _L) & (text[i + 3] == _L)
    return found


@functools.cache
def _null_finder() -> Callable[[bytes], bool]:
    return settled(functools.partial(_holds_null, b"")).func


def record(value: Any) -> bytes:
    """Write one object. NaN and infinity are kept for the encoder to refuse, where msgspec would write null."""
    text = _ENCODER.encode(value)
    return json.dumps(msgspec.to_builtins(value, enc_hook=_plain)).encode() if _null_finder()(text) else text


def values(series: nw.Series[Any]) -> list[Any]:
    """Return a column's values. As is usual in data frames, NaN means missing."""
    if series.dtype.is_float():
        numbers = series.to_numpy()
        listed: list[Any] = numbers.tolist() if numbers.dtype == np.float64 else list(numbers)
        doubtful: Iterable[int] = np.flatnonzero(np.isinf(numbers)).tolist()
    else:
        listed = series.to_list()
        for row in np.flatnonzero(series.is_null().to_numpy()).tolist():
            listed[row] = None
        doubtful = range(len(listed)) if series.dtype.is_nested() or series.dtype == nw.Object else ()
    for row in doubtful:
        listed[row] = msgspec.Raw(record(listed[row]))
    return listed


def rows(frame: nw.DataFrame[Any]) -> Iterable[object]:
    """Return a frame's rows as objects that `records` writes quickly."""
    names = {f"c{i}": str(name) for i, name in enumerate(frame.columns)}
    columns = map(values, frame.iter_columns())
    if not names:
        return [{}] * len(frame)
    if b"\\" in _ENCODER.encode(names):  # A struct takes no name that needs escaping.
        return (dict(zip(names.values(), row, strict=True)) for row in zip(*columns, strict=True))
    return map(msgspec.defstruct("Row", list(names), rename=names, gc=False), *columns)


def records(objects: Iterable[object]) -> list[bytes]:
    return list(map(_ENCODER.encode, objects))


@contextlib.contextmanager
def naming_the_row() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{error.cause} (row {error.index})", error.field, error.reason, error.index) from None
