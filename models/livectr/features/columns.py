"""Encodes columns of text. A cell becomes what the same text does as a JSON string, through the same routines."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from livectr.compiled import NIL, Bytes, Doubles, Floats, Ints, kernel
from livectr.compiled.lanes import store
from livectr.compiled.machine import at, put
from livectr.errors import InputError
from livectr.features import codes
from livectr.features.constants import add_constants
from livectr.features.encoder import Encoder, Events
from livectr.features.merge import merge
from livectr.features.names import ROOT, resolve
from livectr.features.numbers import read_time
from livectr.features.parser import ROOM
from livectr.features.rows import OVERRUN, Rows
from livectr.features.text import BLOCK, QUOTE, SLACK, block
from livectr.features.values import add_value, read_amount

BLANK = "blank"
"""The reason given for a row whose cells are all empty."""
_BLANK = 1


class _Cells(NamedTuple):
    """Cell `i` is `data[starts[i]:starts[i + 1] - 1]`. Room for one value's respelling lies at `spare`."""

    data: Bytes
    starts: Ints
    spare: int


class ColumnEncoder:
    """Turns Arrow string columns with these names into hashed features, to be learned if `labelled` and else scored.

    >>> from livectr.settings import ModelSettings
    >>> encoder = ColumnEncoder(Encoder(ModelSettings()), ["label", "site"], labelled=True)
    >>> encoder.events([pa.array(["1", "2"]), pa.array(["espn", "nbc"])]).problems[0].reason
    'bad_label'
    """

    def __init__(self, encoder: Encoder, names: Sequence[str], *, labelled: bool) -> None:
        self._keys, self._names, self._labelled = encoder.settings.keys, names, labelled
        self._constants = encoder.for_training if labelled else encoder.for_serving
        self._fields = np.empty((len(names), 3), np.int64)
        _resolve(*_cells([pa.array(names, pa.string())])[:2], encoder.names, self._fields)
        _, kinds, roles = self._fields.T
        inert = (kinds == codes.INHERITED) & (roles & (codes.LABEL | codes.WEIGHT) != 0)
        kinds[:] = np.where(inert, codes.IGNORE, np.maximum(kinds, codes.AUTO))
        roles *= labelled

    def events(self, columns: Sequence[pa.Array]) -> Events:
        """Encode each row. A bad or blank one is left out, and described."""
        size = len(columns[0])
        split = (self._fields[:, 1] > codes.KIND_BITS).any()
        most = 2 * len(columns) * size + len(self._constants) * size + split * sum(column.nbytes for column in columns)
        room = min(most, size * ROOM) + OVERRUN
        rows = Rows(np.zeros(size + 1, np.int64), np.empty(room, np.int64), np.empty(room, np.float32))
        targets, faults = np.empty((size, 2), np.float32), np.zeros((size, 2), np.int64)
        scratch = np.empty(ROOM, np.int64), np.empty(ROOM, np.float32), np.zeros(ROOM, np.int64)
        meaning = self._fields, self._constants, self._labelled
        count = _encode(*_cells(columns), *meaning, *scratch, *rows, targets, faults)
        problems = [self._describe(columns, row, *faults[row]) for row in np.flatnonzero(faults[:, 0]).tolist()]
        return Events(rows._replace(starts=rows.starts[: count + 1]), targets[:count], problems)

    def _describe(self, columns: Sequence[pa.Array], row: int, code: int, column: int) -> InputError:
        if code == _BLANK:
            return InputError("every cell is empty", reason=BLANK, index=row)
        reason, message = codes.PROBLEMS[code]
        if column < 0:
            return InputError(message.format(keys=self._keys, nor_type=""), reason=reason, index=row)
        return InputError(
            message.format(value=repr(columns[column][row].as_py()[:80])), self._names[column], reason, row
        )


def amounts(column: pa.Array) -> Doubles:
    """Read each cell as a number, with true and false as 1 and 0. Anything else is NaN."""
    out = np.empty(len(column))
    _read(*_cells([column])[:2], False, out)
    return out


def seconds(column: pa.Array) -> Doubles:
    """Read each cell as a `time` field does, in epoch seconds. Anything else is NaN."""
    out = np.empty(len(column))
    _read(*_cells([column])[:2], True, out)
    return out


def _cells(columns: Sequence[pa.Array]) -> _Cells:
    """Lay the columns end to end, with a quote after each cell: the readers of values look for where a numeral ends."""
    filled = [column.fill_null("") if column.null_count else column for column in columns]
    joined = pa.concat_arrays([*filled, pa.array([" " * BLOCK])])
    offsets, text = np.frombuffer(joined.buffers()[1], np.int32, len(joined)), np.frombuffer(joined.buffers()[2], "B")
    spare = int(offsets[-1]) + len(joined) + SLACK // 2
    cells = _Cells(np.empty(3 * spare + SLACK, np.uint8), np.empty(len(joined), np.int64), spare)
    _separate(text, offsets, cells.data, cells.starts)
    return cells


@kernel
def _separate(text: Bytes, offsets: np.ndarray, data: Bytes, starts: Ints) -> None:
    for cell in range(len(starts) - 1):
        start, end = at(offsets, cell), at(offsets, cell + 1)
        store(data, start + cell, block(text, start))
        for i in range(start + BLOCK, end, BLOCK):
            store(data, i + cell, block(text, i))
        put(data, end + cell, QUOTE)
        put(starts, cell + 1, end + cell + 1)
    put(starts, 0, 0)


@kernel
def _resolve(data: Bytes, cells: Ints, names: Ints, fields: Ints) -> None:
    for c in range(len(fields)):
        fields[c, 0], fields[c, 1], fields[c, 2] = resolve(names, data, cells[c], cells[c + 1] - 1, NIL + ROOT)


@kernel
def _read(data: Bytes, cells: Ints, times: bool, out: Doubles) -> None:
    for i in range(len(out)):
        start, end = cells[i], cells[i + 1] - 1
        out[i] = math.nan if start == end else read_time(data, start, end) if times else read_amount(data, start, end)


@kernel
def _encode(
    data: Bytes,
    cells: Ints,
    spare: int,
    fields: Ints,
    constants: Ints,
    labelled: bool,
    row_keys: Ints,
    row_x: Floats,
    ranks: Ints,
    starts: Ints,
    keys: Ints,
    x: Floats,
    targets: Floats,
    faults: Ints,
) -> int:
    """Return the number of events. Each other row gets its problem, and the column of that, in `faults`."""
    event = NIL
    for row in range(len(faults)):
        n, size, culprit = NIL, 0, -1
        label, weight = (math.nan if labelled else 0.0), 0.0
        for c in range(len(fields)):
            start, end = at(cells, c * len(faults) + row), at(cells, c * len(faults) + row + 1) - 1
            if start == end:
                continue
            size += end - start
            role = at(fields, 3 * c + 2)
            n = add_value(row_keys, row_x, n, at(fields, 3 * c), at(fields, 3 * c + 1), data, start, end, True, spare)
            if role & codes.LABEL:
                label = read_amount(data, start, end)
                n = n if abs(label) == 1 or label == 0 else codes.BAD_LABEL
            elif role & codes.WEIGHT:
                weight = read_amount(data, start, end)
                n = n if 1e-30 < weight <= codes.MAX_WEIGHT else codes.BAD_WEIGHT
            if not 0 <= n <= codes.MAX_FEATURES:
                n, culprit = (n, c) if n < 0 else (codes.TOO_MANY, -1)
                break
        if n >= 0 and len(constants):
            n = add_constants(constants, row_keys, row_x, n, NIL != 0)
            n = n if n <= codes.MAX_FEATURES else codes.TOO_MANY
        if n >= 0:
            n = codes.TOO_LARGE if size > codes.MAX_BYTES else codes.NO_LABEL if math.isnan(label) else n
        if n < 0 or size == 0:
            faults[row, 0], faults[row, 1] = (n if size else _BLANK), culprit
            continue
        starts[event + 1] = merge(row_keys, row_x, n, ranks, keys, x, starts[event], False)
        targets[event, 0], targets[event, 1] = max(label, 0.0), weight
        event += 1
    return event
