"""What every model promises, under every optimiser."""

import functools
import itertools
import json

import numpy as np
import pytest

from livectr.errors import InputError, LivectrError
from livectr.explain import explain
from livectr.model import Model, table_bytes
from livectr.quality import probability
from livectr.settings import ModelSettings
from livectr.store import file
from livectr.store.folder import Store
from livectr.store.follower import Follower
from livectr.store.snapshot import capture, restore
from tests.library.helpers import (
    MODELS,
    OPTIMISERS,
    VARIED,
    constant_loss,
    event,
    is_finite,
    learn,
    log_loss,
    predict,
    rank,
    small,
    state,
    steady,
    text,
    traffic,
    varied,
    varied_events,
)

EVENTS, PROBES = varied_events(300), varied(20, seed=5)
AD = {"site": "espn", "ad": "shoes"}


@pytest.fixture(params=[(name, optimiser) for name in MODELS for optimiser in OPTIMISERS], ids="-".join)
def new(request):
    return functools.partial(small, *request.param, fields=VARIED)


@pytest.fixture
def trained(new):
    model = new(bits=16)
    learn(model, EVENTS)
    return model


@functools.cache
def counts():
    """Return events and labels with heavy-tailed counts up to 200,000, and a few ids."""
    drawn = traffic("criteo-shaped", 6000)
    kept = {name: column for name, column in drawn.columns.items() if name[0] == "I" or name in ("C6", "C9", "C14")}
    return drawn._replace(columns=kept).events(), drawn.labels


@pytest.mark.parametrize("kind", [None, "number", "raw"])
def test_counts_do_not_diverge(new, kind):
    model, (events, labels) = new(bits=14, fields={f"I{i}": kind for i in range(1, 14) if kind}), counts()
    assert log_loss(learn(model, events), labels) < constant_loss(labels)
    assert is_finite(model)


@pytest.mark.parametrize("own", [{}, {"rate": 100}, {"rate": 100, "l2": 100}, {"rate": 1e-30}], ids=str)
def test_nothing_makes_a_number_infinite(new, own):
    model, random = new(own=own), np.random.default_rng(0)
    amounts = random.choice([1e308, -1e308, 1e-44, 1e-20, 1], (500, 2)).tolist()
    features = [
        {"price": a, "score": {"x": b, "y": [a] * 9}, "tags": ["a"] * (i % 50)} for i, (a, b) in enumerate(amounts)
    ]
    weights = [1e6] * 200 + [1e-29] * 200 + random.choice([1e6, 1e-29, 1], 100).tolist()
    learn(model, [event(random.integers(2), x, weight=weight) for x, weight in zip(features, weights, strict=True)])
    p = predict(model, *features)
    assert is_finite(model)
    assert ((p > 0) & (p < 1)).all()


def test_a_rejected_event_leaves_no_trace(new, trained):
    poison = [b'{"label":1,"features":{"new":1,"cvr":NaN}}', b'{"label":1,"features":{"price":1e999}}']
    poison += [event(2, AD), event(1, AD, weight=-1)]
    model = new(bits=16)
    encoded = model.encoder.events(EVENTS[:100] + poison + EVENTS[100:])
    model.learn(encoded.rows, encoded.targets)
    assert [problem.reason for problem in encoded.problems] == ["bad_value", "bad_value", "bad_label", "bad_weight"]
    assert state(model) == state(trained)


@pytest.mark.parametrize(
    "bully", [event(1, AD, weight=1000), event(1, AD | {"ad": ["shoes"] * 5})], ids=["weight", "x"]
)
def test_one_event_does_not_take_over(new, bully):
    model = new()
    learn(model, steady(0.1, 3000, AD))
    before = predict(model, AD)
    learn(model, [bully])
    assert predict(model, AD) < 2 * before
    learn(model, steady(0.1, 3000, AD))
    assert predict(model, AD) == pytest.approx(before, abs=0.02)


@pytest.mark.parametrize("kind", [None, "bucket", "number", "raw"])
def test_learning_goes_on_after_a_huge_value(new, kind):
    model, usual = new(fields={"bid": kind} if kind else {}), AD | {"bid": 2}
    learn(model, [*steady(0.1, 200, usual), event(0, AD | {"bid": 3e19})])
    before = predict(model, usual)
    learn(model, [event(1, usual)] * 50)
    assert predict(model, usual) > before + 0.05


def test_empty_input_is_scored_by_the_bias(new):
    model, empties = new(), [{}, {"tags": []}, {"price": 0}]
    assert predict(model, *empties).tolist() == [0.5] * 3
    learn(model, [event(0, features) for features in empties])
    (p,) = set(predict(model, *empties))
    assert 0 < p < 0.5


def test_a_restart_changes_no_bit(new, tmp_path):
    straight, first = new(), new()
    learn(straight, EVENTS[:20])
    learn(first, EVENTS[:10])
    file.write(tmp_path / "model", capture(first), durable=False)
    with file.read(tmp_path / "model") as snapshot:
        second = restore(snapshot)
    learn(second, EVENTS[10:20])
    assert state(second) == state(straight)
    assert capture(second).header == capture(straight).header


def test_saving_changes_no_bit(new):
    saved, unsaved = new(), new()
    learn(unsaved, EVENTS[:20])
    for record in EVENTS[:20]:
        learn(saved, [record])
        capture(saved), capture(saved, whole=False)
        for table in saved.tables.values():
            table.settle()
    assert state(saved) == state(unsaved)


def test_batches_and_key_order_change_no_bit(new):
    whole, pieces = new(), new()
    reversed_keys = [text(json.loads(record, object_pairs_hook=lambda pairs: dict(pairs[::-1]))) for record in EVENTS]
    cuts = [0, 1, 2, 2, 9, 100, 299, 300]
    logits = [learn(pieces, reversed_keys[start:end]) for start, end in itertools.pairwise(cuts)]
    assert np.array_equal(np.concatenate(logits), learn(whole, EVENTS))
    assert state(pieces) == state(whole)


def test_a_restart_of_an_old_model_changes_no_bit():
    """An old model steps its gains on some events only, and has turned over its recent figures."""
    events, straight, first = traffic("pair-heavy", 40_000).events(), small(), small()
    learn(straight, events)
    learn(first, events[:35_001])
    second = restore(capture(first))
    learn(second, events[35_001:])
    assert state(second) == state(straight)


def test_each_event_is_scored_before_it_is_learned(new):
    model = new()
    for record in EVENTS[:50]:
        served = predict(model, json.loads(record)["features"])
        assert probability(learn(model, [record])) == pytest.approx(served, rel=1e-5)


def test_a_candidate_scores_the_same_in_any_company(trained):
    context, a, b = PROBES[0], {"ad": {"id": 1}}, {"site": "site-1", "price": None, "tags": ["tag-1"]}
    assert rank(trained, context, a, b)[0] == rank(trained, context, b, a)[1] == rank(trained, context, a)[0]


def test_rank_is_predict_on_the_merged_fields(trained):
    candidates = [{name: value for name, value in x.items() if name != "ad"} for x in PROBES[5:]]
    candidates += [{}, {"site": None}, {"tags": []}, {"price": 0}, {"at": ""}, {"new": 1}]
    for context in [{}, *PROBES[:5]]:
        merged = predict(trained, *(context | candidate for candidate in candidates))
        assert rank(trained, context, *candidates) == pytest.approx(merged, rel=1e-6)


def test_rank_is_predict_where_many_candidates_have_values_in_common(trained):
    context = {"site": PROBES[0]["site"], "ad": {"id": 1}}
    candidates = [{"tags": [f"tag-{i % 7}"] * (1 + i % 2), "price": i % 5, "new": i % 5000} for i in range(6000)]
    merged = predict(trained, *(context | candidate for candidate in candidates))
    assert rank(trained, context, *candidates) == pytest.approx(merged, rel=1e-6)


def test_reading_changes_nothing(trained):
    def everything():
        return state(trained), [table.data.tobytes() for table in trained.tables.values() if table.data.size < 2**20]

    before, unseen = everything(), [{"site": i, f"new-{i}": 1, "price": 1e9} for i in range(1000)]
    predict(trained, *unseen), rank(trained, AD, *unseen), explain(trained, text(unseen[0]))
    assert everything() == before


def test_a_value_never_learned_contributes_nothing(new):
    model = new(bits=16)
    learn(model, steady(0.2, 100, AD | {"tags": "a"}))
    assert len(set(predict(model, AD, AD | {"tags": "b"}, AD | {"new": "a"}, AD | {"price": 5}))) == 1


def test_an_explanation_sums_to_the_logit(trained):
    for features in [{}, *PROBES]:
        parts = explain(trained, text(features))
        terms = [term.contribution for term in parts.features + parts.pairs]
        assert parts.probability == predict(trained, features) == pytest.approx(probability(parts.logit).item())
        assert parts.bias + sum(terms) == pytest.approx(parts.logit, abs=1e-5)


def test_a_follower_has_the_learners_exact_probabilities(new, tmp_path):
    model, store = new(), Store(tmp_path)
    learn(model, [event(1, AD)])
    version = store.create(capture(model))
    follower = Follower(store, new())
    for start in range(0, 300, 100):
        learn(model, EVENTS[start : start + 100])
        version = version.next()
        store.write(version, "update", capture(model, whole=False))
        for table in model.tables.values():
            table.settle()
        for reader in (follower, Follower(store, new())):
            reader.catch_up()
            assert (reader.version, reader.model.events_learned) == (version, model.events_learned)
            assert np.array_equal(predict(reader.model, *PROBES), predict(model, *PROBES))


def test_an_old_model_follows_a_change(new):
    model = new()
    learn(model, steady(0.1, 100_000, AD))
    assert predict(model, AD) == pytest.approx(0.1, abs=0.04)
    learn(model, steady(0.01, 4000, AD))
    assert predict(model, AD) < 0.02


@pytest.mark.parametrize("kept", [0.1, 0.01])
@pytest.mark.parametrize("told_by", ["rate", "weights", "both"])
def test_down_sampling_is_corrected_once(new, kept, told_by):
    model, random = new(negative_rate=1 if told_by == "weights" else kept), np.random.default_rng(0)
    weight = {} if told_by == "rate" else {"weight": 1 / kept}
    sites = [AD | {"site": site} for site in range(20)]
    choices = [(event(0, features, **weight), event(1, features)) for features in sites]
    clicks = (random.random(10_000) < 0.02 / (0.02 + 0.98 * kept)).tolist()
    learn(model, [choices[site][click] for site, click in zip(random.integers(20, size=10_000), clicks, strict=True)])
    recent = model.quality[model.settings.serve].recent()
    assert predict(model, *sites).mean() == pytest.approx(0.02, rel=0.25)
    assert recent["click_rate"] == pytest.approx(0.02, rel=0.1)


@pytest.mark.parametrize("weight", [0.001, 100])
def test_the_unit_of_weights_does_not_matter(new, weight):
    clicks = np.random.default_rng(0).random(10_000) < 0.1
    logits = learn(new(), [event(click, AD, weight=weight) for click in clicks])
    assert probability(logits[5000:]).mean() == pytest.approx(0.1, rel=0.1)


@pytest.mark.parametrize("name", MODELS)
def test_weights_that_vary_leave_the_default_optimiser_calibrated(name):
    random = np.random.default_rng(0)
    drawn = zip(
        random.random(20_000) < 0.1, random.integers(20, size=20_000), random.lognormal(size=20_000), strict=True
    )
    model = small(name)
    learn(model, [event(click, {"site": int(site)}, weight=weight) for click, site, weight in drawn])
    assert model.quality[name].lifetime()["calibration"] == pytest.approx(1, abs=0.05)


def test_figures_without_a_click_are_absent(new):
    model = new()
    learn(model, [event(0, AD)] * 10)
    figures = capture(model).header.recent[model.settings.serve]
    assert (figures["auc"], figures["normalised_entropy"], figures["calibration"]) == (None, None, None)
    assert 0 < figures["log_loss"] < np.log(2)


def test_memory_is_as_stated(new):
    model = new()
    for serving in (False, True):
        tables = [
            table for one in Model(model.settings, serving=serving).learners.values() for table in one.tables.values()
        ]
        assert sum(table.data.nbytes for table in tables) == table_bytes(model.settings, serving=serving)


def test_a_model_too_large_is_refused_with_the_bytes_needed():
    with pytest.raises(LivectrError, match=f"need {2**28 * 8 * (80 * 32 + 1):,} bytes"):
        Model(ModelSettings(models=["ffm"], ffm={"bits": 28, "max_fields": 80, "k": 32}))


def test_a_model_that_is_not_there_is_refused():
    with pytest.raises(InputError, match="model: expected one of lr, blend, got 'fm'"):
        predict(small("lr"), AD, name="fm")


def test_a_serving_model_cannot_learn():
    with pytest.raises(LivectrError, match="opened for scoring"):
        learn(restore(capture(small()), serving=True), EVENTS)
