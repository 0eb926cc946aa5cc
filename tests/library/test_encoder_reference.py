"""The encoder against a plain Python version of its rules, on generated input."""

import json
import math
import re
from collections import Counter
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from livectr.errors import InputError
from livectr.features.encoder import Encoder
from livectr.settings import ModelSettings

KINDS = {"c": "category", "b": "bucket", "n": "number", "r": "raw", "i": "ignore", "n.c": "category"}
ENCODER = Encoder(ModelSettings(fields=KINDS | {"t": "time"}))
TRUTHS = {spell(str(truth)): truth for truth in (True, False) for spell in (str.lower, str.title, str.upper)}
JSON_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE](?P<power>[-+]?\d+))?", re.ASCII)
ANY_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
seeded = settings(max_examples=300, derandomize=True, deadline=None, database=None)


def leaves(value, path=()):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from leaves(inner, (*path, key.strip().lower()))
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item, path)
    elif value is not None and value != "":
        yield ".".join(path), value


def size_class(number):
    return "size", (number > 0) - (number < 0), math.frexp(number)[1]


def reference(field, value):
    """Return x by the identity of each feature that one value becomes. Raise ValueError for a value to refuse."""
    declared = [name for name in KINDS if f"{field}.".startswith(f"{name}.")]
    kind, text = KINDS[max(declared, key=len)] if declared else None, str(value)
    if kind == "ignore":
        return {}
    if kind in (None, "category"):
        match = JSON_NUMBER.fullmatch(text)
        if not match or (match["power"] and (abs(int(match["power"])) > 324 or math.isinf(float(text)))):
            return {(field, "text", TRUTHS.get(text, text)): 1}
        number = Decimal(text)
        exact = {(field, "number", number): 1}
        if kind or number == number.to_integral_value():
            return exact
        short = len("".join(map(str, number.as_tuple().digits)).strip("0")) <= 3
        return {(field, size_class(float(number))): 1} | (exact if short else {})
    if text not in TRUTHS and not (ANY_NUMBER.fullmatch(text) and math.isfinite(float(text))):
        raise ValueError(text)
    number = float(TRUTHS.get(text, text))
    if kind == "bucket":
        return {(field, size_class(number)): 1}
    x = math.copysign(math.log1p(abs(number)) if kind == "number" else min(abs(number), 1e30), number)
    return {(field,): x} if abs(x) > 1e-45 else {}


def encode(value, **style):
    rows = ENCODER.features([json.dumps(value, **style).encode()])
    return dict(zip(rows.keys[: rows.starts[1]].tolist(), rows.x.tolist(), strict=False))


# A power of two with many digits can be read one bit low, which is the next bucket, so floats here have few.
floats = st.builds("{}e{}".format, st.integers(-99_999, 99_999), st.integers(-25, 25)).map(float)
numbers = st.integers(-20, 20) | st.integers(-(10**14), 10**14) | floats
names = st.sampled_from([*KINDS, "a", "A", " a", "a.a", "C ", "N"]) | st.text('aAéÉ😀 ."\\\n', max_size=20)
scalars = st.one_of(
    st.none(),
    st.booleans(),
    numbers,
    numbers.map(str),
    st.sampled_from(list(TRUTHS)),
    st.text("0123.-+e", max_size=6),
    st.text(st.characters(codec="utf-8"), max_size=70),
)
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(names, inner, max_size=3))
objects = st.dictionaries(names, values, max_size=6)


@seeded
@given(objects, st.booleans(), st.sampled_from([None, 1]))
def test_features_are_those_of_the_reference(features, ensure_ascii, indent):
    try:
        expected = [(field, value, reference(field, value)) for field, value in leaves(features)]
    except ValueError:
        with pytest.raises(InputError):
            encode(features)
        return
    total, meanings = Counter(), {}
    for field, value, identities in expected:
        alone = encode({field: value})
        assert list(alone.values()) == pytest.approx(list(identities.values()), rel=1e-6, abs=1e-37)
        total.update(alone)
        meanings[frozenset(identities)] = frozenset(alone)
    assert len(total) == len(frozenset().union(*meanings))
    found = encode(features, ensure_ascii=ensure_ascii, indent=indent)
    assert found == pytest.approx({key: x for key, x in total.items() if x}, rel=1e-5, abs=1e-37)


@seeded
@given(st.sampled_from("acb"), st.lists(numbers | numbers.map(str) | st.text("012.-e", min_size=1, max_size=4)))
def test_two_values_share_features_just_as_in_the_reference(field, several):
    several = [value for value in several if field != "b" or ANY_NUMBER.fullmatch(str(value))]
    both = [(encode({field: value}).keys(), reference(field, value).keys()) for value in several]
    assert [len(a & b) for a, _ in both for b, _ in both] == [len(a & b) for _, a in both for _, b in both]


@seeded
@given(st.floats(-1e30, 1e30))
def test_any_float_is_read_to_float32_precision(number):
    assert sum(encode({"r": number}).values()) == pytest.approx(number, rel=1e-7, abs=1e-44)


def hour_and_weekday(moment):
    """Encode a moment of one known week that has the same hour and weekday in UTC."""
    moment = moment.astimezone(UTC)
    monday = datetime(2024, 1, 1, tzinfo=UTC)
    return encode({"t": (monday + timedelta(days=moment.weekday(), hours=moment.hour)).timestamp()})


def test_a_week_has_24_hours_and_7_days():
    week = [frozenset(encode({"t": 1_800_000_000 + 3600 * hour})) for hour in range(168)]
    assert (len(set(week)), len(frozenset().union(*week))) == (168, 31)


@seeded
@given(
    st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1)),
    st.integers(-1439, 1439),
    st.sampled_from("T "),
    st.sampled_from(["minutes", "seconds", "milliseconds"]),
)
def test_iso_times_agree_with_datetime(naive, offset, separator, precision):
    zoned, utc = naive.replace(tzinfo=timezone(timedelta(minutes=offset))), naive.replace(tzinfo=UTC)
    plain, full = (moment.isoformat(separator, precision) for moment in (naive, zoned))
    assert encode({"t": full}) == encode({"t": full[:-3] + full[-2:]}) == hour_and_weekday(zoned)
    assert encode({"t": plain}) == encode({"t": plain + "Z"}) == hour_and_weekday(utc)
    assert encode({"t": naive.date().isoformat()}) == hour_and_weekday(utc.replace(hour=0))


@seeded
@given(st.integers(10**8, 4 * 10**9), st.sampled_from([1, 10**3, 10**6, 10**9]))
def test_epoch_times_agree_with_datetime(seconds, unit):
    assert encode({"t": seconds * unit}) == hour_and_weekday(datetime.fromtimestamp(seconds, UTC))


@pytest.mark.parametrize(
    "time", ["2023-02-29", "1900-02-29", "2024-13-01", "2024-04-31", "2024-01-01T24:00", "2024-1-1", "2024-01-01T", -1]
)
def test_impossible_times_are_refused(time):
    with pytest.raises(InputError, match="declared a time"):
        encode({"t": time})
