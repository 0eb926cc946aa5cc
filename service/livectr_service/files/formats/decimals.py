"""Numbers written with a decimal comma or with groups of thousands."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from livectr.errors import LivectrError
from livectr_service.files.formats.table import Table, without_doubtful
from livectr_service.files.notes import listed
from livectr_service.files.reading import Reading

Respell = Callable[[pa.Array], pa.Array]
_GAPS = " '\u00a0\u202f\u2019"
_GROUPS = {".": f"[,{_GAPS}]", ",": f"[.{_GAPS}]"}
_NUMBERS = {
    mark: rf"^[-+\x{{2212}}]?(\d+|[1-9]\d{{0,2}}({group}\d\d\d)+|[1-9]\d?(,\d\d)+,\d\d\d)([{mark}]\d+)?([eE][-+]?\d+)?$"
    for mark, group in _GROUPS.items()
}
_MOSTLY = 0.9


def number_spellings(table: Table, columns: dict[str, pa.Array], reading: Reading) -> dict[str, Respell]:
    """Return how to respell the columns of numbers that need it."""
    if reading.decimal not in (None, *_NUMBERS):
        raise LivectrError(f"--decimal takes a point or a comma, and not {reading.decimal!r}.")
    marks: dict[str, str] = {}
    doubts: dict[str, str] = {}
    odd = []
    for name, column in columns.items():
        values = pc.unique(without_doubtful(column))
        values = values.filter(pc.not_equal(values, ""))
        fits = {mark: _matches(values, pattern) for mark, pattern in _NUMBERS.items()}
        point, comma = fits["."].sum(), fits[","].sum()
        if max(point, comma) < max(min(_MOSTLY * len(values), len(values) - 1), 1):
            continue
        if point != comma:
            marks[name] = "." if point > comma else ","
        elif len(either := values.filter(fits["."] & _matches(values, "^[^.,]*[.,][^.,]*$"))):
            doubts[name] = either[0].as_py()
        else:
            marks[name] = ""
        if _matches(values, rf"[,\x{{2212}}{_GAPS}]").any():
            odd.append(name)

    shown = set(marks.values()) - {""}
    usual = reading.decimal or (shown.pop() if len(shown) == 1 else None)
    for name, value in doubts.items():
        # In a file with no decimal comma, 1.234 is what it seems. So is 1,234 only beside a decimal point.
        if not usual and ("," in value or "," in marks.values()):
            row = pc.index(columns[name], value).as_py()
            raise LivectrError(
                f"{table.place(row)}: {value!r} in {name!r} may be a fraction or thousands. "
                "Name the decimal mark with --decimal . or --decimal ,"
            )
    chosen = {name: reading.decimal or marks.get(name) or usual or "." for name in marks | doubts}
    if commas := [name for name in odd if chosen[name] == "," and not reading.decimal]:
        reading.notes.add(f"Read with decimal commas: {listed(commas)}. To keep them as text, give --decimal .")
    return {name: partial(_respell, mark) for name, mark in chosen.items() if mark == "," or name in odd}


def _matches(values: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(values, pattern))


def _respell(mark: str, column: pa.Array) -> pa.Array:
    plain = pc.replace_substring(pc.replace_substring_regex(column, _GROUPS[mark], ""), mark, ".")
    return pc.if_else(_matches(column, _NUMBERS[mark]), pc.replace_substring(plain, "\u2212", "-"), column)
