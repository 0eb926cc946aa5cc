import json

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from livectr.features.columns import ColumnEncoder
from livectr.features.encoder import Encoder
from livectr.settings import ModelSettings

KINDS = ["auto", "category", "bucket", "number", "raw", "time", "ignore"]
KINDS += [{"split": "."}, {"kind": "time", "split": "e"}, {"default": "x"}, {"kind": "raw", "serve_as": 2}]
CELLS = st.one_of(
    st.text(max_size=70),
    st.text("0123456789.-+eE", max_size=70),
    st.integers().map(str),
    st.floats().map(repr),
    st.datetimes().map(str),
    st.sampled_from(["", "true", "FALSE", "007", "1e308", "1e-320", "9" * 400]),
)
LABELS, WEIGHTS = st.sampled_from(["0", "1", "-1", "True", "1.0", "2", ""]), st.sampled_from(["", "", "2.5", "-1"])


def features(events):
    starts, keys, x = events.rows
    return starts.tolist(), keys[: starts[-1]].tolist(), x[: starts[-1]].tolist(), events.targets.tolist()


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.lists(st.sampled_from(KINDS), min_size=2, max_size=2), st.lists(st.tuples(LABELS, WEIGHTS, CELLS, CELLS)))
def test_a_row_is_what_the_same_json_is(kinds, table):
    model, names = ModelSettings(fields={"a": kinds[0], "é": kinds[1]}), ["Label", "weight", " A", "É.b"]
    table = [("1", "", "", ""), *table]
    events = [{"label": y, "weight": w, "features": {"a": a, "é": {"b": b}}} for y, w, a, b in table]
    expected = Encoder(model).events([json.dumps(event).encode() for event in events])
    columns = [pa.array(["padding", *column])[1:] for column in zip(*table, strict=True)]
    found = ColumnEncoder(Encoder(model), names, labelled=True).events(columns)
    assert features(found) == features(expected)
    assert [problem.index for problem in found.problems] == [problem.index for problem in expected.problems]


def test_limits_are_those_of_an_event():
    names = [f"c{i}" for i in range(1001)]
    columns = [pa.array(["1.5", "", "x" * (2**20 + 1) * (i == 0), "a" * (i < 1000)]) for i in range(1001)]
    events = ColumnEncoder(Encoder(ModelSettings()), names, labelled=False).events(columns)
    assert [problem.reason for problem in events.problems] == ["too_large", "blank", "too_large"]
    assert events.rows.starts.tolist() == [0, 1000]
