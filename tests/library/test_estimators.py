import copy
import pickle
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from river import checks, compose, evaluate, metrics, model_selection

from livectr import BlendClassifier, FFMClassifier, FMClassifier, LRClassifier, Poly2Classifier, StoreScorer
from livectr.errors import InputError, LivectrError
from livectr.store.folder import Store
from livectr.store.snapshot import capture
from tests.library.helpers import (
    VARIED,
    constant_loss,
    learn,
    predict,
    small,
    state,
    text,
    traffic,
    varied,
    varied_events,
)

SINGLES = {"lr": LRClassifier, "poly2": Poly2Classifier, "fm": FMClassifier, "ffm": FFMClassifier}
PROBES = varied(10, seed=5)
NOON = datetime(2024, 3, 1, 12, 30)
ROWS = [
    {"site": "espn", "id": 7, "price": 0.1, "at": NOON, "utc": NOON.replace(tzinfo=UTC), "day": date(2024, 3, 1)},
    {"site": None, "id": None, "price": None, "at": None, "utc": None, "day": None},
    {"site": "nbc", "id": 8, "price": 25.0, "at": NOON.replace(hour=1), "utc": NOON.replace(tzinfo=UTC), "day": None},
]
ROWS = [row | {"tags": tags, 'size "px"': 1} for row, tags in zip(ROWS, [["a", "b"], None, []], strict=True)]


def tiny(name="blend", **parameters):
    if name == "blend":
        return BlendClassifier(**{learner: {"bits": 12} for learner in SINGLES} | parameters)
    return SINGLES[name](bits=12, **parameters)


@pytest.fixture(params=[*SINGLES, "blend"])
def trained(request):
    classifier = tiny(request.param, fields=VARIED | {"site": {"split": "-", "default": "none"}}, negative_rate=0.5)
    teach(classifier)
    return classifier


def teach(classifier):
    for i, features in enumerate(varied(40)):
        classifier.learn_one(features, i % 3 == 0, w=1 + i % 2)


def answers(classifier):
    return [classifier.predict_proba_one(features)[True] for features in PROBES]


def stream(count=1500):
    drawn = traffic("pair-heavy", count)
    return list(zip(pd.DataFrame(drawn.columns).to_dict("records"), map(bool, drawn.labels), strict=True))


@pytest.mark.parametrize("name", [*SINGLES, "blend"])
def test_rivers_checks(name):
    checks.check_estimator(tiny(name))


def test_a_pipeline_under_progressive_validation():
    pipeline = compose.Discard("user") | tiny()
    loss = evaluate.progressive_val_score(stream(), pipeline, metrics.LogLoss()).get()
    assert loss == pytest.approx(pipeline[-1]._model.quality["blend"].lifetime()["log_loss"])
    assert loss < constant_loss([y for _, y in stream()])


def test_model_selection_finds_the_rate_that_learns():
    models = [tiny("lr").clone({"optimiser": "adagrad", "rate": rate}) for rate in (1e-5, 0.1, 1e-4)]
    selector = model_selection.SuccessiveHalvingClassifier(models, metrics.LogLoss(), budget=1500)
    evaluate.progressive_val_score(stream(), selector, metrics.LogLoss())
    assert selector.best_model.rate == 0.1


@pytest.mark.parametrize("fields", [{}, {"at": "time", "utc": "time", "day": "time", "price": "number"}], ids=len)
@pytest.mark.parametrize(
    ("frame", "series"),
    [
        (pd.DataFrame, pd.Series),
        (lambda rows: pd.DataFrame(rows).convert_dtypes(), pd.Series),
        (lambda rows: pd.DataFrame(rows).astype({"site": "category", "price": "float32"}), pd.Series),
        (lambda rows: pd.DataFrame(rows, dtype=object), pd.Series),
        (pa.Table.from_pylist, lambda values: pa.chunked_array([values])),
    ],
    ids=["pandas", "nullable", "compact", "objects", "arrow"],
)
def test_a_frame_is_its_rows_one_by_one(frame, series, fields):
    one, many, labels, weights = tiny(fields=fields), tiny(fields=fields), [True, False, False], [1, 2.5, 1]
    for row in zip(ROWS, labels, weights, strict=True):
        one.learn_one(*row)
    many.learn_many(frame(ROWS), series(labels), series(weights))
    assert state(many._model) == state(one._model)
    clicks = np.asarray(many.predict_proba_many(frame(ROWS)))[:, 1]
    assert clicks.tolist() == [one.predict_proba_one(row)[True] for row in ROWS]
    assert np.asarray(many.predict_many(frame(ROWS))).tolist() == [one.predict_one(row) for row in ROWS]


def test_predictions_keep_a_frames_index():
    frame = pd.DataFrame({0: ["a", "b"], 1: [1, 2]}, index=[10, 5])
    assert tiny().predict_proba_many(frame)[True].to_dict() == {10: 0.5, 5: 0.5}
    assert len(tiny().predict_proba_many(frame[:0])) == 0


@pytest.mark.parametrize("beside", [{}, {"other": None}], ids=len)
@pytest.mark.parametrize(
    "spellings",
    [
        [7, np.int8(7), np.float32(7), Decimal(7), np.array([7]), np.array(7), (7,), {7}, np.str_("7")],
        [0.1, np.float32(0.1), np.float64(0.1), np.array([0.1], np.float32)],
        [True, np.True_],
        [NOON.isoformat(), NOON, pd.Timestamp(NOON), np.datetime64(NOON), np.datetime64(NOON, "ns")],
        ["2024-03-01T12:30:00Z", NOON.replace(tzinfo=UTC), pd.Timestamp(NOON, tz="UTC")],
        ["2024-03-01", NOON.date(), np.datetime64("2024-03-01")],
        [None, pd.NA, pd.NaT, np.datetime64("NaT", "s")],
        [{"1": 2}, {1: 2}, {np.int64(1): 2}],
    ],
    ids=lambda spellings: str(spellings[0]),
)
def test_python_types_that_mean_the_same(spellings, beside):
    def learned(value):
        classifier = tiny("lr")
        classifier.learn_one({"a": value} | beside, np.True_, np.float32(1))
        return state(classifier._model)

    assert [value for value in spellings if learned(value) != learned(spellings[0])] == []


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda model: model.learn_one({"a": float("nan")}, 1), "a: NaN is not a finite"),
        (lambda model: model.predict_proba_one({"a": np.float32("inf")}), "a: Infinity is not a finite"),
        (lambda model: model.learn_one({}, 2), "label: expected"),
        (lambda model: model.learn_one({}, 1, w=-1), "weight: expected"),
        (lambda model: model.learn_many(pd.DataFrame({"a": [1, 2]}), pd.Series([1, 2])), r"got 2 \(row 1\)"),
        (lambda model: model.learn_many(pd.DataFrame({"a": [1, np.inf]}), pd.Series([1, 0])), "a: .*row 1"),
        (lambda model: model.learn_many(pd.DataFrame({"a": ["x", np.inf]}), pd.Series([1, 0])), "a: .*row 1"),
        (lambda model: model.learn_many(pd.DataFrame({"a": [1]}), pd.Series([1]), np.inf), "weight"),
        (lambda model: model.learn_many(pd.DataFrame({"a": [1]}), pd.Series([1]), np.int64(-1)), "weight"),
        (lambda model: model.predict_proba_many(pd.DataFrame({"price": ["1", "x"]})), "price: .*row 1"),
    ],
)
def test_bad_input_is_named_and_nothing_is_learned(act, message):
    classifier = tiny(fields=VARIED)
    with pytest.raises(InputError, match=message):
        act(classifier)
    assert state(classifier._model) == state(tiny(fields=VARIED)._model)


def test_a_copy_goes_on_learning_as_the_original(trained, tmp_path):
    trained.save(tmp_path / "model")
    copies = [type(trained).load(tmp_path / "model"), pickle.loads(pickle.dumps(trained)), copy.deepcopy(trained)]
    for classifier in [trained, *copies]:
        teach(classifier)
    for classifier in copies:
        assert state(classifier._model) == state(trained._model)
        assert classifier.clone()._model.settings == trained._model.settings


def test_a_store_made_in_python_scores_the_same(trained, tmp_path):
    trained.save_store(tmp_path)
    assert answers(StoreScorer(tmp_path)) == answers(type(trained).load(tmp_path)) == answers(trained)


@pytest.mark.parametrize("name", [*SINGLES, "blend"])
def test_each_model_can_be_taken_from_a_services_checkpoint(name, tmp_path):
    service = small(fields=VARIED, keys={"label": "clicked"}, serve="fm", seed=3)
    events = [record.replace(b'"label"', b'"clicked"') for record in varied_events(200)]
    learn(service, events)
    path = Store(tmp_path).path(Store(tmp_path).create(capture(service, {"offset": 5})), "checkpoint")
    loaded = (SINGLES | {"blend": BlendClassifier})[name].load(path)
    assert answers(loaded) == answers(StoreScorer(tmp_path, name)) == predict(service, *PROBES, name=name).tolist()
    loaded.learn_one(PROBES[0], True)
    learn(service, [text({"clicked": 1, "features": PROBES[0]})])
    assert answers(loaded) == predict(service, *PROBES, name=name).tolist()


def test_what_cannot_be_loaded_says_why(tmp_path):
    tiny("lr").save(tmp_path / "model")
    with pytest.raises(LivectrError, match="holds lr, and no fm"):
        FMClassifier.load(tmp_path / "model")
    for opener in (StoreScorer, LRClassifier.load):
        with pytest.raises(LivectrError, match="holds no model"):
            opener(tmp_path)


def test_a_store_scorer_moves_only_when_refreshed(tmp_path):
    model, store = small(), Store(tmp_path)
    version, scorer = store.create(capture(model)), StoreScorer(tmp_path)
    learn(model, varied_events(50))
    store.write(version.next(), "update", capture(model, whole=False))
    assert (scorer.version, set(answers(scorer))) == (str(version), {0.5})
    scorer.refresh()
    assert (scorer.version, answers(scorer)) == (str(version.next()), predict(model, *PROBES).tolist())


def test_debug_one_is_a_table_of_the_explanation(trained):
    table = trained.debug_one({"site": "espn", "tags": "tag-2"})
    assert "site=espn" in table
    assert table.split()[-1] == f"{trained.explain_one({'site': 'espn', 'tags': 'tag-2'}).logit:.5f}"
