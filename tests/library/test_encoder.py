"""The rules of features, one example at a time."""

import itertools
import math

import numpy as np
import pytest

from livectr.errors import InputError
from livectr.features.codes import MAX_BYTES, MAX_DEPTH, MAX_FEATURES
from livectr.features.encoder import Encoder
from livectr.settings import ModelSettings
from tests.library.helpers import event, text

KINDS = {"c": "category", "b": "bucket", "n": "number", "r": "raw", "t": "time", "i": "ignore", "n.id": "category"}
ENCODER = Encoder(ModelSettings(fields=KINDS))


def listed(rows, e=0):
    span = slice(rows.starts[e], rows.starts[e + 1])
    return list(zip(rows.keys[span].tolist(), rows.x[span].tolist(), strict=True))


def encode(features):
    return listed(ENCODER.features([features.encode() if isinstance(features, str) else text(features)]))


@pytest.mark.parametrize(
    "spellings",
    [
        ['{"site":"a"}', '{" SITE\\t":"a"}', '{"\\u0053ite":"\\u0061"}', ' {\n"site" : ["a"]\r}\t'],
        ['{"größe":1}', '{"GRÖßE":1}', '{"\\u00a0Gr\\u00f6\\u00dfe":1}'],
        ['{"οδός":1}', '{"ΟΔΌΣ":1}'],
        ['{"a":123}', '{"a":123.0}', '{"a":"123"}', '{"a":"123.00"}', '{"a":1.23e2}', '{"a":"\\u003123"}'],
        ['{"a":0}', '{"a":-0}', '{"a":0.0}', '{"a":"0"}', '{"a":0e5}'],
        ['{"a":-0.25}', '{"a":"-0.250"}', '{"a":-25E-2}'],
        [f'{{"a":{10**60}}}', f'{{"a":"{10**60}"}}', '{"a":1e60}'],
        ['{"a":true}', '{"a":"true"}', '{"a":"True"}', '{"a":"TRUE"}'],
        ['{"a":"é😀/\\n"}', '{"a":"\\u00e9\\ud83d\\uDE00\\/\\u000a"}'],
        ['{"a":{"b":{"c":1}}}', '{"a.b.c":1}', '{"A.b":{"C":1}}', '{"a":[{"b":[[{"c":1}]]}]}'],
        ["{}", '{"a":null}', '{"a":""}', '{"a":[]}', '{"a":{}}', '{"a":[null,""]}', '{"n":0}', '{"r":[1,-1]}'],
        ["{}", '{"i":"x"}', '{"i":{"deep":[1,2.5]}}', '{"I.x":1}', '{"t":null}', '{"b":""}'],
        ['{"a":["x","y"]}', '{"a":["y","x"]}', '{"a":"x","A":"y"}'],
        ['{"b":4}', '{"b":7.9}', '{"b":"5"}', '{"b":"+06"}'],
        ['{"a":0.51234}', '{"a":0.98765}'],
        ['{"n":{"x":1}}', '{"n.x":1}', '{"n.x":true}'],
    ],
    ids=lambda spellings: ascii(spellings[1]),
)
def test_spellings_of_the_same_features(spellings):
    assert [encode(spelling) for spelling in spellings] == [encode(spellings[0])] * len(spellings)


@pytest.mark.parametrize(
    "distinct",
    [
        [{"a": "b=c"}, {"a=b": "c"}, {"a": "bc"}, {"ab": "c"}],
        [{"a": value} for value in ("x", "X", " x", "x ", "x\0", "null")],
        [{"a": value} for value in (7, "007", "+7", "7.", -7, 70)],
        [{"a": value} for value in (True, False, 1, 0)],
        [{"a": 10**size + last} for size in (15, 19, 31, 32, 400) for last in (0, 1)],
        [{"a": value} for value in ("12e45678", "12e45679", "0e123456", "0e123457")],
        [{"c": 0.51234}, {"c": 0.51235}],
        [{"b": value} for value in (0, 0.5, 1, 2, 4, -1, -2, 3e19)],
    ],
)
def test_different_values_are_different_features(distinct):
    slots = [key & 0xFFFFFFFF for features in distinct for key, _ in encode(features)]
    assert len(set(slots)) == len(slots) == len(distinct)


def test_names_that_share_a_prefix_are_different_fields():
    assert len({key >> 32 for key, _ in encode({"site_id": 1, "site_domain": 1, "site": 1, "site id": 1})}) == 4


def test_a_short_decimal_is_both_itself_and_its_size():
    one, other = set(encode({"version": 4.1})), set(encode({"version": 4.2}))
    assert (len(one), len(one & other)) == (2, 1)


@pytest.mark.parametrize(
    ("features", "x"),
    [
        ({"a": ["x"] * 5}, 5),
        ({"a": 3e19}, 1),
        ({"n": 50_000}, math.log1p(50_000)),
        ({"n": "-3"}, -math.log(4)),
        ({"n": {"id": 50_000}}, 1),
        ({"r": -2.5}, -2.5),
        ({"r": [1, 2]}, 3),
        ({"r": [1e300] * 900}, 9e32),
    ],
)
def test_x(features, x):
    assert [amount for _, amount in encode(features)] == [pytest.approx(x, rel=1e-4)]


def test_key_order_changes_no_bit_of_a_sum():
    items = [("r", 0.1), ("R", 1e9), (" r", -1e9), ("r ", 0.7), ("a", "x")]
    assert len({tuple(encode(dict(order))) for order in itertools.permutations(items)}) == 1


def test_more_names_than_the_memo_holds_keep_their_meaning():
    before = encode({"n": 3, "a": 3})
    rows = ENCODER.features([text({f"name-{i}": 1}) for i in range(30_000)])
    assert len(set(rows.keys[:30_000].tolist())) == 30_000
    assert encode({"n": 3, "a": 3}) == before


def test_hashes_are_those_of_stored_models():
    assert [key for key, _ in encode({"site": "espn", "id": 12, "b": 5, "n": 1})] == [
        -6511329387581596565,
        -3531092943618626896,
        -3522710026178947074,
        4575568204488712974,
    ]


def test_an_event_has_the_features_of_a_request():
    features = {"site": "espn", "label": "red", "weight": 70, "features": {"n": 1}, "n": 2}
    flat = {"label": 1, "c": "x", "n": {"x": 2}, "clicked_at": 5}
    rows = ENCODER.events([event(1, features, c="outside"), text(flat), event(0, features)]).rows
    assert [listed(rows, e) for e in range(3)] == [encode(features), encode({"c": "x", "n.x": 2}), encode(features)]


def test_keys_can_be_renamed():
    keys = {"label": "outcome.clicked", "weight": "w", "features": "request"}
    record = text({"request": {"a": 1}, "Outcome": {"Clicked": True}, "w": "2.5", "label": 7})
    encoded = Encoder(ModelSettings(keys=keys)).events([record])
    assert (listed(encoded.rows), encoded.targets[0, :2].tolist()) == (encode({"a": 1}), [1, 2.5])


def test_spellings_of_labels():
    labels = [1, True, "1", 1.0, "True", 0, False, "0", -1, "false"]
    encoded = ENCODER.events([text({"label": label, "features": {}}) for label in labels])
    assert encoded.targets[:, 0].tolist() == [1] * 5 + [0] * 5


def inside(features):
    return b'{"label":1,"features":%b}' % features


@pytest.mark.parametrize(
    ("record", "reason", "message"),
    [
        (b"", "invalid_json", "expected a JSON object, got nothing"),
        (b"null", "invalid_json", "expected a JSON object, got null"),
        (b"\xff", "invalid_json", "expected a JSON object, got \ufffd"),
        (b'{"label":1,}', "invalid_json", "not valid JSON at byte 11"),
        (inside(b"{}") + b"x", "invalid_json", "not valid JSON at byte 25"),
        (inside(b'{"a":007}'), "invalid_json", "features.a: not valid JSON at byte 27"),
        (inside(b'{"a":"\xff"}'), "invalid_json", "features.a: the string at byte 27 is cut short, badly escaped or"),
        (inside(b'{"a":"\\ud800"}'), "invalid_json", "features.a: the string at byte 27"),
        (b'{"label":1,"Label":0,"features":{}}', "invalid_json", "Label: the key is given twice"),
        (inside(b'{"cvr":NaN}'), "bad_value", "features.cvr: NaN is not a finite number"),
        (inside(b'{"a":[-Infinity]}'), "bad_value", "features.a: -Infinity is not a finite number"),
        (inside(b'{"price":1e999}'), "bad_value", "features.price: 1e999 is not a finite number"),
        (inside(b'{"r":"1e999"}'), "bad_value", 'features.r: "1e999" is not a finite number'),
        (inside(b'{"n":{"x":"NaN"}}'), "bad_value", 'features.n.x: the field is declared numeric, and "NaN" is not'),
        (inside(b'{"t":"noon"}'), "bad_value", 'features.t: the field is declared a time, and "noon" is neither'),
        (b'{"features":{}}', "no_label", "'label'"),
        (b'{"label":null,"features":{}}', "no_label", "'label'"),
        (event(2, {}), "bad_label", "label: expected 1 or true for a click and 0, -1 or false for none, got 2"),
        (b'{"label":[1],"features":{}}', "bad_label", "label: expected 1"),
        (b'{"label":0.5,"features":{}}', "bad_label", "got 0.5"),
        (event(1, {}, weight=-1), "bad_weight", "weight: expected a number above 0 and up to 1,000,000, got -1"),
        (event(1, {}, weight=0), "bad_weight", "got 0"),
        (event(1, {}, weight=1_000_001), "bad_weight", "got 1000001"),
        (event(1, {}, weight="heavy"), "bad_weight", 'got "heavy"'),
        (b'{"label":1,"site":"espn"}', "no_features", "no 'features', and none of the fields listed in the config"),
        (inside(b'"espn"'), "no_features", 'features: expected an object, got "espn"'),
    ],
)
def test_a_bad_event_is_described_and_its_neighbours_are_kept(record, reason, message):
    encoded = ENCODER.events([event(1, {"a": 1}), record, event(0, {"a": 2})])
    (problem,) = encoded.problems
    assert (problem.index, problem.reason) == (1, reason)
    assert message in str(problem)
    assert [listed(encoded.rows, e) for e in range(encoded.rows.size)] == [encode({"a": 1}), encode({"a": 2})]
    assert encoded.targets[:, 0].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("build", "limit", "message"),
    [
        (lambda size: b'{"a":"%b"}' % (b"x" * (size - 8)), MAX_BYTES, "larger than 1,000,000 bytes"),
        (lambda depth: b'{"a":' * depth + b"1" + b"}" * depth, MAX_DEPTH, "nested more than 32 deep"),
        (lambda count: text({"a": list(range(count))}), MAX_FEATURES, "more than 1,000 features"),
    ],
)
def test_limits(build, limit, message):
    assert encode(build(limit))
    with pytest.raises(InputError, match=message) as caught:
        encode(build(limit + 1))
    assert caught.value.reason == "too_large"


def test_an_error_does_not_echo_a_long_input():
    with pytest.raises(InputError) as caught:
        encode({"n": {"k" * 10_000: "v" * 10_000}})
    assert len(str(caught.value)) < 300


def test_an_error_in_a_rank_request_names_the_candidate():
    with pytest.raises(InputError) as caught:
        ENCODER.candidates(b"{}", [b"{}", b'{"n":"x"}'])
    assert (caught.value.index, caught.value.field) == (2, "n")


def test_dense_records_outgrow_the_first_guess_at_room():
    record = text({"a": list(range(10))}).replace(b" ", b"")
    rows = ENCODER.features([record] * 500)
    assert np.array_equal(rows.keys[:5000], np.tile([key for key, _ in encode(record)], 500))
