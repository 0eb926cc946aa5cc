"""Users' own record shapes."""

import json

import numpy as np
import pytest

from livectr.explain import explain
from livectr.features.encoder import Encoder
from livectr.settings import ModelSettings
from tests.join.rig import T0, Rig, click, impression

TOPICS = ["impressions:0", "clicks:0"]


def keys_of(rows, event=0):
    span = slice(rows.starts[event], rows.starts[event + 1])
    return sorted([*zip(rows.keys[span].tolist(), rows.x[span].tolist(), strict=True)])


def test_flat_records_with_their_own_key_names_and_an_id_of_several_keys():
    keys = {"type": "meta.kind", "ts": "at", "id": ["request", "name"], "click_id": ["req", "ad"]}
    types = {"impression": ["shown", "served"], "click": 2}
    rig = Rig(keys=keys, types=types, fields={"name": "category", "bid": "number"})
    shown = {"meta": {"kind": "SHOWN"}, "at": T0, "request": 7, "outcome": "must not be learned"}
    rig.append([shown | {"name": "a"}, shown | {"name": "b"}, shown | {"name": "c", "meta.kind": "served"}])
    rig.append([{"meta.kind": 2, "at": T0 + 1, "req": "7", "ad": "b", "bid": "n/a"}, {"meta": {"kind": "bid"}}])
    rig.append([{"meta.kind": 2, "at": T0 + 1, "req": "b", "ad": 7}])
    rig.finish()
    assert rig.labels(["a", "b", "c"]) == {("a", 0): 1, ("b", 1): 1, ("c", 0): 1}
    assert {len(keys) for keys, _ in rig.learned} == {1}
    assert (rig.letters, rig.pipeline.ledger.ignored, rig.counts["clicks_orphan"]) == ([], 1, 1)


def test_the_topic_gives_the_type_and_the_kafka_key_the_id():
    rig = Rig(TOPICS, keys={"click_id": "@key"})
    rig.append([{"id": name, "features": {"name": name}} for name in ("é", "b")], "impressions:0", recorded=T0)
    rig.append([{}], "clicks:0", key="é".encode(), recorded=T0 + 5)
    rig.append([{}], "clicks:0", recorded=T0 + 5)
    rig.finish()
    assert rig.labels(["é", "b"]) == {("é", 1): 1, ("b", 0): 1}
    assert [(letter.reason, letter.origin) for letter in rig.letters] == [("no_id", "clicks:0:1")]


@pytest.mark.parametrize(
    ("event", "reason", "named"),
    [
        ({"features": {}}, "no_label", "no 'label' and no 'type'"),
        ({"type": "click"}, "no_id", "id: "),
        (click("a", 0) | {"ts": "noon"}, "bad_time", "ts: "),
        ({"type": "impression", "id": "a"}, "no_features", "'features'"),
        ({"type": "impression", "id": "a", "candidates": [{"features": {}}]}, "bad_value", "`id`"),
        (b"\x00\x00\x00\x00\x2a\x08espn", "invalid_json", "schema-registry framing (schema 42)"),
    ],
)
def test_an_event_that_cannot_be_joined_is_rejected_with_its_cause(event, reason, named):
    rig = Rig()
    rig.append([event])
    rig.finish()
    (letter,) = rig.letters
    assert (letter.reason, rig.counts, rig.learned) == (reason, {}, [])
    assert named in letter.detail


def request(name, context, *slots):
    candidates = [{"id": i, "features": features} for i, features in enumerate(slots)]
    return {"type": "impression", "id": name, "ts": T0, "context": context, "candidates": candidates}


def test_a_request_gives_one_sample_a_slot_with_the_features_that_rank_scores():
    context = {"site": "espn", "Size": "wide", "imp": {"floor": 2}, "tags": ["a", "b"]}
    slots = [{"name": "x"}, {"name": "y", "size": "tall", "imp": {"pos": 1}}, {"name": "z", "tags": None}]
    rig = Rig()
    rig.append([request("r", context, *slots), click("r", 1) | {"candidate": 1}, impression("plain", 0)])
    rig.read()
    rig.checkpoint()
    rig.crash()
    rig.finish()
    assert rig.labels(["x", "y", "z"]) == {("x", 0): 1, ("y", 1): 1, ("z", 0): 1}
    ranked = rig.model.encoder.candidates(json.dumps(context).encode(), [json.dumps(slot).encode() for slot in slots])
    shared = ranked.keys[: ranked.starts[0]].tolist()
    for slot in range(3):
        assert sorted(shared + [key for key, _ in keys_of(ranked, slot)]) in [keys for keys, _ in rig.learned]


@pytest.mark.parametrize(
    ("context", "slot", "named"), [({"n": "x"}, {}, "context.n"), ({}, {"n": "x"}, "[1].features.n")]
)
def test_a_request_with_one_bad_part_is_set_aside_whole(context, slot, named):
    rig = Rig(fields={"n": "number"})
    rig.append([request("bad", context, {"name": "a"}, slot), request("good", {"n": 1}, {"name": "b"})])
    rig.finish()
    assert rig.labels(["a", "b"]) == {("b", 0): 1}
    assert [len(keys) for keys, _ in rig.learned] == [2]
    assert named in rig.letters[0].detail


def several(key, headers, value):
    if value == b"boom":
        raise KeyError("no such schema")
    for name in value.decode().split():
        yield b"{" if name == "broken" else impression(name, 0)


def test_a_transform_gives_any_number_of_events_and_its_failures_are_set_aside():
    rig = Rig(transform=f"{__name__}:several")
    rig.append([b"a b", b"", b"boom", b"c broken", b"d"])
    rig.read()
    rig.checkpoint()
    rig.crash()
    rig.finish()
    assert rig.labels(list("abcd")) == {(name, 0): 1 for name in "abd"}
    assert [(letter.reason, letter.value) for letter in rig.letters] == [
        ("transform", b"boom"),
        ("invalid_json", b"c broken"),
    ]
    assert "no such schema" in rig.letters[0].detail
    assert rig.pipeline.ledger.ignored == 1


def test_packed_values_are_the_features_of_an_array():
    encoder = Encoder(ModelSettings(fields={"seen": {"split": "^"}}))
    rows = encoder.features([rb'{"seen": "1^2.50^^\u00e9^1.0"}', '{"seen": [1, 1, 2.5, "é"]}'.encode()])
    assert keys_of(rows, 0) == keys_of(rows, 1) != []
    assert len(encoder.events([b'{"label":1,"features":{"seen":"%b"}}' % (b"a^" * 5000)]).problems) == 1


FIELDS = {"clicks": {"kind": "number", "default": 3}, "os": {"default": "other"}, "position": {"serve_as": 1}}


def test_defaults_hold_everywhere_and_serve_as_only_in_serving():
    encoder = Encoder(ModelSettings(fields=FIELDS))

    def plain(**features):
        return keys_of(encoder.literally([json.dumps(features).encode()]))

    learned = encoder.events([b'{"label": 1, "features": {"position": 4, "clicks": 0, "os": null}}']).rows
    assert keys_of(learned) == plain(position=4, os="other")
    assert keys_of(encoder.features([b'{"position": 4}'])) == plain(position=1, os="other", clicks=3)
    assert keys_of(encoder.features([b'{"os": "ios"}'])) == plain(position=1, os="ios", clicks=3)


def test_rank_and_explain_agree_with_predict_under_constants():
    model = Rig(fields=FIELDS, models=["fm"], fm={"bits": 12}).model
    features = [{"position": i % 3, "os": ["ios", None][i % 2], "clicks": i % 5} for i in range(200)]
    model.learn(
        *model.encoder.events(
            [json.dumps({"label": i % 3 == 1, "features": x}).encode() for i, x in enumerate(features)]
        )[:2]
    )
    context, candidates = {"os": "ios", "position": 2}, [{}, {"os": None}, {"clicks": 0, "position": 0}]
    ranked = model.predict(
        model.encoder.candidates(json.dumps(context).encode(), [json.dumps(c).encode() for c in candidates])
    )
    merged = [json.dumps(context | candidate).encode() for candidate in candidates]
    np.testing.assert_array_equal(ranked, model.predict(model.encoder.features(merged)))
    assert len(set(ranked)) == 3
    parts = explain(model, b'{"position": 2}')
    assert {(part.field, part.value) for part in parts.features} == {
        ("position", "1"),
        ("os", "other"),
        ("clicks", "3"),
    }
    assert abs(parts.rest) < 1e-6
