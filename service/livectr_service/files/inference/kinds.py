"""Infers a column's kind from its values."""

import re
import unicodedata
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from livectr.compiled import Doubles
from livectr.features.columns import amounts, seconds
from livectr.settings import Kind
from livectr_service.files.formats.batch import MANY
from livectr_service.files.formats.dates import DATE, packed_format

_MOSTLY = 0.98
_FEW = 12
_NAMES = 1000
_YEAR = 366 * 86400
_ID_NAME = re.compile(r"(^|[\W_])(id|uuid|key|code|index)$")
_TIME_NAME = re.compile(r"time|date|(^|[\W_])(ts|at)$")
_WITH_UNIT = r"^[-+(]?([$€£¥] ?[-\d.,]+|[\d.,]+ ?[%$€£¥])\)?$"


class Verdict(NamedTuple):
    kind: Kind
    why: str
    notable: bool = False
    """Whether to say so even when the user has not asked for the kinds."""


def infer_kind(name: str, column: pa.Array, labels: Doubles) -> Verdict:
    present = np.asarray(pc.not_equal(column, ""))
    values, labels = column.filter(present), labels[present]
    if not len(values):
        return Verdict("auto", "empty in the first rows")
    if pc.any(pc.match_substring(values, MANY)).as_py():
        return Verdict("auto", "several values a row")
    numbers = amounts(values)
    numeric = np.isfinite(numbers)
    distinct = len(pc.unique(values))
    if verdict := as_time(name, values):
        return verdict
    # A leading zero marks a code, such as a postcode.
    if _mostly(numeric) and not pc.any(pc.match_substring_regex(values, r"^0\d")).as_py():
        numbers, labels = numbers[numeric], labels[numeric]
        distinct = len(np.unique(numbers)) if abs(numbers).max() < 2**53 else distinct
        if _TIME_NAME.search(name) and numbers.min() > 36_000 and numbers.max() < min(numbers.min() + 800, 55_000):
            return Verdict("ignore", "a spreadsheet's day numbers. Save them as dates", True)
        if (numbers % 1).any():
            return _as_real(numbers, distinct)
        if len(numbers) >= 20 and (np.diff(numbers) == 1).mean() > 0.9:
            return Verdict("ignore", "a row number", True)
        if distinct > _FEW and not _ID_NAME.search(name) and _like_counts(numbers) and not _own_rates(numbers, labels):
            return Verdict("bucket", "whole numbers that thin out as they grow, as counts do")
    if distinct >= 0.999 * len(values) and len(values) >= (20 if name == "id" else 500):
        return Verdict("ignore", "a row id: its values do not repeat", True)
    if _mostly(np.asarray(pc.match_substring_regex(values, _WITH_UNIT))):
        return Verdict("category", f"text, as the sign in {values[0].as_py()!r} makes it no number", True)
    if distinct <= _NAMES and (twins := _twins(pc.unique(values).to_pylist())):
        return Verdict("category", f"text, in which {twins[0]!a} and {twins[1]!a} are different values", True)
    what = "whole numbers, unlike counts" if _mostly(numeric) else "text"
    return Verdict("category", f"{what}, with {distinct:,} distinct")


def _twins(values: list[str]) -> list[str] | None:
    """Find two values that a person would read as one. Values are exact, so the model does not."""
    alike = defaultdict(list)
    for value in values:
        alike[unicodedata.normalize("NFKC", value).casefold().strip(" .")].append(value[:60])
    return next((twins for twins in alike.values() if len(twins) > 1), None)


def _mostly(flags: np.ndarray) -> bool:
    """Allow for a few bad rows, and for one even in a small file."""
    return bool(flags.mean() >= _MOSTLY or (len(flags) >= 10 and (~flags).sum() == 1))


def as_time(name: str, column: pa.Array) -> Verdict | None:
    """Return the verdict on a column of times, and None for any other."""
    values = column.filter(pc.not_equal(column, ""))
    if not len(values):
        return None
    times, numbers = seconds(values), amounts(values)
    if _mostly(np.isfinite(times) & np.isnan(numbers)):
        return Verdict("time", "dates, learned as the hour and the weekday")
    if _mostly(np.array([bool(DATE.match(value)) for value in values[:200].to_pylist()])):
        return Verdict("ignore", f"dates that are not in ISO 8601, such as {values[0].as_py()[:40]!r}", True)
    if _ID_NAME.search(name):
        return None
    if spelling := packed_format(values):
        return Verdict("ignore", f"a timestamp spelled {spelling}, which the service would take for a number", True)
    recent = (times > 20 * _YEAR) & (times < 70 * _YEAR)
    if _mostly(recent):
        times = times[recent]
        rising = len(np.unique(times)) > _FEW and (np.diff(times) >= 0).mean() > 0.9
        if _TIME_NAME.search(name) or rising or 0 < np.ptp(times) < _YEAR / 4:
            return Verdict("time", "epoch times, learned as the hour and the weekday")
    return None


def _as_real(numbers: Doubles, distinct: int) -> Verdict:
    if distinct <= _FEW:
        return Verdict("auto", f"fractions, with {distinct} distinct, learned by size and by value")
    low, high = np.quantile(numbers[numbers != 0], [0.05, 0.95])
    if low > 0 and high > 50 * low:
        return Verdict("bucket", "real values over several orders of magnitude")
    return Verdict("number", "real values")


def _like_counts(numbers: Doubles) -> bool:
    """Counts crowd towards zero, and each is about as common as its neighbours. Ids are spread out, or spiky."""
    values, counts = np.unique(numbers, return_counts=True)
    low, middle, high = np.quantile(numbers, [0.01, 0.5, 0.995])
    if high - low < 3.2 * (middle - low) or low > max(middle / 2, 1) or high >= 2**53:
        return False
    adjacent = np.diff(values) == max(np.gcd.reduce(np.diff(values).clip(max=2**53).astype(np.int64)), 1)
    beside = np.maximum(np.r_[0, counts[:-1] * adjacent], np.r_[counts[1:] * adjacent, 0])
    spikes = (counts > 3 * beside + 3) & (values > 1)
    return bool(counts[spikes].sum() < 0.2 * counts[values > 1].sum())


def _own_rates(numbers: Doubles, labels: Doubles) -> bool:
    """Say whether click rates jump between neighbouring values, as they do among ids numbered by popularity."""
    known = np.isfinite(labels)
    _, groups, counts = np.unique(numbers[known], return_inverse=True, return_counts=True)
    rate = labels[known].mean() if known.any() else 0
    common = counts * min(rate, 1 - rate) >= 3
    rates, counts = (np.bincount(groups, labels[known]) / counts)[common], counts[common]
    if len(rates) < 6:
        return False
    # The second difference is blind to a trend. Over its standard error, its square has a mean of 1 by chance.
    chance = rate * (1 - rate) * (1 / counts[:-2] + 4 / counts[1:-1] + 1 / counts[2:])
    jumps = np.minimum(np.diff(rates, 2) ** 2 / chance, 9)
    return bool(jumps.mean() > 1 + 8 / np.sqrt(len(jumps)))
