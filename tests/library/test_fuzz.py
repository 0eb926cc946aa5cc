"""Hostile bytes and extreme sizes. test_bounds.py runs all of this again with bounds checks on."""

import contextlib
import json
import math
import random
import re

import numpy as np
import pytest

from livectr.errors import DamagedError, InputError
from livectr.explain import explain
from livectr.features.codes import IMPRESSION, MAX_BYTES
from livectr.features.encoder import Encoder
from livectr.settings import ModelSettings
from livectr.store import file
from livectr.store.snapshot import capture, restore
from tests.library.helpers import OPTIMISERS, event, is_finite, learn, predict, rank, small, state, text

SEEDS = [
    b'{"a":"x","b":[1,-2.50,3e-7,true,false,null],"c":{"d":{"e":[[],{}]}},"f":""}',
    '{"é\\u00e9":"\\ud83d\\ude00😀\\n\\"\\\\", "long": "%s" }'.encode() % (b"0123456789" * 7),
    b'{"n":"1.5e3","r":-0.001,"t":"2024-02-29T23:59:60.123+05:30","k":12345678901234567890123456789012345,"i":1e5}',
]
PIECES = [bytes([byte]) for byte in b'{}[]",:\\ \t\n\0-+.eE019u\x7f\x80\xc0\xc3\xe0\xed\xf0\xf4\xff']
PIECES += [b"\\u", b"\\ud800", b"\\udc00", b"\xed\xa0\x80", b"null", b"true", b"NaN", b"e308", b"e-400", b"[" * 40]
FIELDS = {"n": "number", "r": "raw", "t": "time", "k": "bucket", "i": "ignore"}
FIELDS |= {"long": {"split": "5"}, "f": {"default": 0.5}, "c.d": {"kind": "number", "split": ",", "serve_as": "1,2"}}


def mutants(seeds, count):
    draw = random.Random(0)
    for _ in range(count):
        data = bytearray(draw.choice(seeds))
        for _ in range(draw.randint(1, 3)):
            start = draw.randint(0, len(data))
            data[start : start + draw.choice([0, 0, 1, 1, 3, 500])] = draw.choice([b"", draw.randbytes(1), *PIECES])
        yield bytes(data)


def is_sound(record):
    """Say whether the json module reads an object from a record, with finite numbers and text that UTF-8 can hold."""

    def finite(number):
        if not math.isfinite(float(number)):
            raise ValueError(number)

    try:
        value = json.loads(record.decode(), parse_float=finite, parse_constant=finite, object_pairs_hook=tuple)
        json.dumps(value, ensure_ascii=False).encode()
    except ValueError:
        return False
    return isinstance(value, tuple)


def test_the_encoder_accepts_just_what_the_json_module_does():
    encoder, accepted = Encoder(ModelSettings()), 0
    for record in mutants(SEEDS, 20_000):
        rows = None
        with contextlib.suppress(InputError):
            rows = encoder.features([record])
        assert (rows is not None) == is_sound(record), record
        accepted += rows is not None
    assert 2000 < accepted < 18_000


def test_each_mutated_event_is_learned_or_set_aside_whatever_its_neighbours():
    seeds = [b'{"label":1,"weight":2,"features":%b}' % seed for seed in SEEDS] + [b'{"label":0,' + SEEDS[2][1:]]
    records = list(mutants(seeds, 20_000))
    model, clean = small(bits=9, fields=FIELDS), small(bits=9, fields=FIELDS)
    encoded = model.encoder.events(records)
    model.learn(encoded.rows, encoded.targets)
    bad = {problem.index for problem in encoded.problems}
    for record in (record for i, record in enumerate(records) if i not in bad):
        learn(clean, [record])
    assert 1000 < model.events_learned == len(records) - len(bad)
    assert is_finite(model)
    assert state(model) == state(clean)


def outcomes(parsed):
    """Return each record's features and envelope, or its problem."""
    starts, keys, x = parsed.rows
    found = {problem.index: (problem.reason, str(problem)) for problem in parsed.problems}
    for e, envelope in enumerate(parsed.envelopes):
        span = slice(starts[e], starts[e + 1])
        found[envelope["record"]] = keys[span].tobytes(), x[span].tobytes(), parsed.targets[e].tobytes(), envelope[0]
    return [found[record] for record in range(len(found))]


@pytest.mark.parametrize("overlay", [False, True])
def test_habits_change_neither_features_nor_messages(overlay):
    usual = b'{"a":"x" ,\n"k":12,"i":3,"label":1,"n":2.5,"l":["p","q",1,2],"c":{"d":1,"e":"y"},"c.e":"z","e":"w"}'
    seeds = [usual, b'{"label":0,"k":1,"i":2,"features":%b,"a":"x","n":1}' % usual, usual[:9], usual[10:]]
    records = [record for pair in zip(mutants(seeds, 4000), seeds * 1000, strict=True) for record in pair]
    records += seeds[2:] * 2  # A line feed that a habit holds is not the one between two records.
    encoder, alone = Encoder(ModelSettings(fields=FIELDS)), []
    for record in records:
        encoder.habits[:] = 0
        alone += outcomes(encoder.stream([record], IMPRESSION, overlay=overlay))
    assert outcomes(encoder.stream(records, IMPRESSION, overlay=overlay)) == alone
    assert 2000 < sum(len(outcome) == 2 for outcome in alone) < 6500


def test_one_record_at_a_time_is_as_in_a_batch():
    seeds = [b'{"label":1,"features":%b}' % seed for seed in [*SEEDS, b'{"a":"%b"}' % (b"x" * 16_360)]]
    single, batched = small(bits=9, fields=FIELDS), small(bits=9, fields=FIELDS)
    for record in mutants(seeds, 3000):
        rows, targets, problems = batched.encoder.events([record])
        batched.learn(rows, targets)
        with pytest.raises(InputError, match=re.escape(str(problems[0]))) if problems else contextlib.nullcontext():
            single.learn_one(record)
            assert single.predict_one(record) == predict(batched, record)[0]
    assert single.events_learned > 300
    assert state(single) == state(batched)


def test_each_mutated_impression_is_kept_or_set_aside():
    seeds = [
        b'{"type":"click","id":"a\\u0031","ts":"2024-01-01T10:00Z","candidate":7,"features":%b}' % x for x in SEEDS
    ]
    parsed = Encoder(ModelSettings(fields=FIELDS)).stream(list(mutants(seeds, 10_000)), IMPRESSION)
    assert parsed.rows.size > 500
    assert sorted([*parsed.envelopes["record"], *(problem.index for problem in parsed.problems)]) == [*range(10_000)]


def test_whatever_can_be_scored_can_be_explained_and_ranked():
    model = small(bits=9, fields=FIELDS)
    learn(model, [b'{"label":1,"features":%b}' % seed for seed in SEEDS])
    for record in mutants(SEEDS, 3000):
        try:
            (p,) = predict(model, record)
        except InputError:
            continue
        parts = explain(model, record)
        assert (parts.probability, parts.rest) == (p, pytest.approx(0, abs=1e-5)), record
        assert rank(model, record, {}, record) == pytest.approx([p, p])


@pytest.mark.parametrize("filler", [b"9", b"0", b"\\n", b"\\u00e9", "é".encode(), b"\\"])
@pytest.mark.parametrize("shape", [b'{"a":"%b"}', b'{"a":1%b.0}', b'{"a":"\\u0031%be300"}', b'{"%b":1}', b'{"a":"%b'])
@pytest.mark.parametrize("split", [None, "1"])
def test_one_token_as_long_as_a_record(shape, filler, split):
    encoder = Encoder(ModelSettings(fields={"a": {"split": split}}))
    record = shape % (filler * ((MAX_BYTES - 30) // len(filler) & ~1))
    encoded = encoder.events([b'{"label":1,"features":%b}' % record[: MAX_BYTES - 30], record])
    assert encoded.rows.size + len(encoded.problems) == 2
    with contextlib.suppress(InputError):
        assert encoder.features([record]).starts[-1] == 1


def test_a_damaged_file_is_refused_or_gives_the_same_model(tmp_path):
    model, path, draw = small("fm", bits=9), tmp_path / "model", random.Random(0)
    learn(model, [event(1, {"a": 1, "b": 2})])
    file.write(path, capture(model))
    sound, refused = path.read_bytes(), 0
    header = 8 + int.from_bytes(sound[:8], "little")
    for trial in range(600):
        data = bytearray(sound)
        place = draw.randrange(draw.choice([8, header, header, len(data)]))
        data[place] ^= 1 << draw.randrange(8)
        path.write_bytes(data if trial % 6 else sound[:place])
        try:
            with file.read(path) as snapshot:
                assert state(restore(snapshot)) == state(model)
        except DamagedError:
            refused += 1
    assert refused > 590


@pytest.mark.parametrize("optimiser", OPTIMISERS)
@pytest.mark.parametrize(("k", "max_fields"), [(1, 1), (5, 7), (17, 40)])
def test_every_learner_takes_events_of_any_size(optimiser, k, max_fields):
    own = {"bits": 9, "optimiser": optimiser, "k": k}
    model = small("blend", optimiser, bits=9, fm=own, ffm=own | {"max_fields": max_fields})
    widest, longest = {f"f{i}": i for i in range(1000)}, {"tags": list(range(1000))}
    shapes = [{}, {"a": 1}, widest, {"a": 1, "b": 2}, longest, {}]
    learn(model, [event(i % 2, features) for i, features in enumerate(shapes)])
    learn(model, [])
    served = restore(capture(model), serving=True)
    assert is_finite(model)
    assert np.array_equal(predict(served, *shapes), predict(model, *shapes))
    assert np.isfinite(rank(served, widest, longest, {}, {"f1": None})).all()
    assert rank(served, {}, *shapes[:2]) == pytest.approx(predict(model, *shapes[:2]))
    assert len(rank(served, widest)) == len(predict(served)) == 0
    assert len(explain(served, text({"tags": list(range(60))})).features) == 60
