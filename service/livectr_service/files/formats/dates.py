"""Times that are not written in ISO 8601."""

import re
from datetime import UTC, datetime
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from livectr.errors import LivectrError
from livectr.features.columns import seconds
from livectr_service.files.formats.decimals import Respell
from livectr_service.files.formats.table import Table, without_doubtful
from livectr_service.files.reading import Reading, kind_of

DATE = re.compile(
    r"(\w{3}, )?(\d{4}[-/.年]\d\d?[-/.月]\d|\d\d?[-/. ]+\w{1,9}[-/., ]+\d{4}|[A-Za-z]{3,9} \d\d?,? \d{4}"
    r"|\d\d?/\d\d?/\d\d|\d\d?-[A-Za-z]{3}-\d\d|\d\d[-.]\d\d[-.]\d\d|\d{8}T\d)"
)
_DAYS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%Y%m%d", "%d.%m.%Y", "%d.%m.%y", "%a, %d %b %Y"),
    *(f"{a}{mark}{b}{mark}{y}" for a, b in (("%d", "%m"), ("%m", "%d")) for mark in "/-" for y in ("%Y", "%y")),
    *(day.replace("%b", month) for day in ("%d %b %Y", "%b %d, %Y", "%b %d %Y") for month in ("%b", "%B")),
    *("%d-%b-%Y", "%d-%b-%y", "%d/%b/%Y"),
]
_CLOCKS = [
    *("", " %I:%M %p", " %I:%M:%S %p", ", %I:%M:%S %p", ":%H:%M:%S %z", "T%H%M%S", "T%H%M%S%z"),
    *(f" %H:%M{rest}{zone}" for rest in ("", ":%S", ":%S.%f") for zone in ("", "%z", " %z", " UTC", " GMT")),
]
_PACKED = {8: ("%Y%m%d", "%y%m%d%H"), 10: ("%Y%m%d%H",), 12: ("%Y%m%d%H%M",), 14: ("%Y%m%d%H%M%S",)}
_TRIED = 200
_YEAR = 366 * 86400


def date_spellings(table: Table, columns: dict[str, pa.Array], reading: Reading) -> dict[str, Respell]:
    """Return how to respell the columns of times that need it."""
    spellings: dict[str, Respell] = {}
    for name, column in columns.items():
        values, declared = _some(column), kind_of(name, reading.settings.fields)
        if declared not in (None, "time") or not values:
            continue
        if reading.time_format and _fits(values, reading.time_format):
            formats = [reading.time_format]
        elif packed := declared and packed_format(column):
            formats = [packed]
        elif DATE.match(values[0]) and np.isnan(seconds(pa.array(values))).mean() > 0.5:
            formats = _formats(values, name, table)
        else:
            continue
        if formats:
            reading.notes.add(f"{name!r} is read as a time, {formats[0]}. The service takes it in ISO 8601.")
            spellings[name] = partial(respell, formats)
    return spellings


def packed_format(column: pa.Array) -> str | None:
    """Recognise a time written as digits alone, such as 14102100. Ids would not all be dates of about one year."""
    values = _some(column)
    if not values or not all(value.isdecimal() and len(value) == len(values[0]) for value in values):
        return None
    for spelling in _PACKED.get(len(values[0]), ()):
        times = seconds(respell([spelling], pa.array(values))) if _fits(values, spelling, 1) else np.zeros(1)
        if times.min() > 35 * _YEAR and times.max() < 70 * _YEAR and np.ptp(times) < _YEAR:
            return spelling
    return None


def respell(formats: list[str], column: pa.Array) -> pa.Array:
    """Write in ISO 8601 the cells that one of the formats fits."""
    coded = column.dictionary_encode()
    values = coded.dictionary.to_pylist()
    spelled = [next(filter(None, (_iso(value, spelling) for spelling in formats)), value) for value in values]
    return pa.array(spelled, pa.string()).take(coded.indices)


def _some(column: pa.Array) -> list[str]:
    values = pc.unique(without_doubtful(column))
    return list(filter(None, values[:: len(values) // _TRIED + 1].to_pylist()))


def _formats(values: list[str], name: str, table: Table) -> list[str]:
    """Return the formats of the one spelling of the day that fits, with each spelling of the time that was seen."""
    shapes = list({re.sub(r"\w+", "0", value): value for value in values}.values())[:4]
    fitting = []
    for day in _DAYS:
        formats = [day + clock for clock in _CLOCKS if any(_iso(value, day + clock) for value in shapes)]
        if formats and np.mean([any(_iso(value, spelling) for spelling in formats) for value in values]) > 0.98:
            fitting.append(formats)
    if len(fitting) > 1 and fitting[1][0].startswith("%m"):
        row = pc.index(table.cells[name], values[0]).as_py()
        raise LivectrError(
            f"{table.place(row)}: {values[0]!r} in {name!r} may have the day or the month first. "
            f"Say which with --time-format {fitting[0][0]!r} or --time-format {fitting[1][0]!r}."
        )
    return fitting[0] if fitting else []


def _fits(values: list[str], spelling: str, share: float = 0.9) -> bool:
    return sum(bool(_iso(value, spelling)) for value in values) >= share * len(values)


def _iso(value: str, spelling: str) -> str | None:
    try:
        time = datetime.strptime(value, spelling)
    except (ValueError, re.error):
        return None
    return time.replace(tzinfo=time.tzinfo or UTC).isoformat()
