"""What the learner and a worker note, on a log in memory."""

import json
import time
from types import SimpleNamespace

import numpy as np
import pytest
from pydantic import ValidationError

from livectr.features.encoder import Encoder
from livectr.settings import ModelSettings
from livectr_service.config import Config
from livectr_service.learner.ledger import Ledger
from livectr_service.watch import learning
from livectr_service.watch.calibration import MAX_SLICES
from livectr_service.watch.fields import MAX_FIELDS, Fields, field_hash
from livectr_service.watch.names import OTHER, Names, keys_of
from livectr_service.watch.times import Times
from tests.join.rig import T0, Rig, click, impression


@pytest.fixture(autouse=True)
def _every_batch_is_sampled(monkeypatch):
    ticks = iter(range(0, 10**9, 10))
    monkeypatch.setattr(learning, "time", SimpleNamespace(monotonic=lambda: next(ticks), time=time.time))


def watch(rig, events, most=5):
    rig.append(events)
    rig.drain(most)
    return rig.pipeline.watch.report(0, 0)


def labelled(label=0, **features):
    return {"label": label, "features": features}


def test_served_calibration_weighs_events_as_the_model_does():
    events = [
        labelled(1) | {"probability": 0.5},
        labelled(0) | {"probability": 0.25},
        labelled(0) | {"probability": 0.125, "weight": 4},
        labelled(1),
        labelled(1) | {"probability": 7},
    ]
    rig = Rig(negative_rate=0.1)
    calibration = watch(rig, events).calibration
    served, progressive = calibration.served.total, calibration.progressive.total
    assert (served.events, served.predicted, served.observed) == (3, 0.5 + 10 * 0.25 + 4 * 0.125, 1)
    expected = rig.model.quality["blend"].lifetime()["calibration"]
    assert progressive.predicted / progressive.observed == pytest.approx(expected)


def test_joined_events_have_slices_and_served_calibration():
    rig = Rig(slice_field=" Geo.Country", join={"guard": False})
    shown = [impression(f"i{i}", i, geo={"country": "fr" if i % 4 else "de"}) | {"probability": 0.5} for i in range(40)]
    watch(rig, [*shown, click("i0", 40), click("i4", 41), click("i5", 42)])
    rig.finish()
    calibration = watch(rig, []).calibration
    totals = {value: (tally.total.events, tally.total.observed) for value, tally in calibration.slices.items()}
    assert totals == {"de": (10, 2), "fr": (30, 1), OTHER: (0, 0)}
    assert (calibration.served.total.predicted, calibration.served.total.observed) == (20, 3)


@pytest.mark.parametrize(
    ("how", "values", "expected"),
    [
        ({}, [7.0, "7", 7, None], {"7": 3, OTHER: 1}),
        ({}, [["a", "b"], "a", []], {"a": 2, "b": 1, OTHER: 1}),
        ({"split": "|"}, ["a|b", "b"], {"a": 1, "b": 2}),
        ({"default": "none", "serve_as": "top"}, [None, "side"], {"none": 1, "side": 1}),
    ],
)
def test_slices_are_values_as_the_model_sees_them(how, values, expected):
    rig, events = Rig(slice_field="f", fields={"f": how}), [labelled(f=value) for value in values]
    before, after = (watch(rig, events * times, 1).calibration.slices for times in (3, 1))
    counts = {value: after[value].total.events - before[value].total.events for value in after}
    assert counts == {OTHER: 0} | expected


def test_a_measurement_cannot_be_the_slice_field():
    with pytest.raises(ValidationError, match="must be categorical"):
        Config(slice_field="Price", fields={"price": "number"})


def test_invented_names_and_values_take_bounded_room():
    rig = Rig(slice_field="site")
    once = watch(rig, [labelled(site=f"once{i}", **{f"once{i}": 1}) for i in range(50)])
    assert list(once.field_counts) == ["site"]
    assert list(once.calibration.slices) == [OTHER]
    events = [labelled(site=f"s{i // 5}", **{f"f{i // 5}_{j}": 1 for j in range(9)}) for i in range(300)]
    often = watch(rig, events + [b"\xff" * 5000] * 30)
    assert len(often.field_counts) == len(often.example) == MAX_FIELDS
    assert len(often.calibration.slices) == MAX_SLICES + 1
    assert sum(tally.total.events for tally in often.calibration.slices.values()) == 350
    assert [len(reject.value) for reject in often.rejects] == [301] * 10


def test_labels_are_short_printable_and_distinct():
    names, texts = Names(10), ["x" * 500 + "a", "x" * 500 + "b", "a\0\n\ud800", OTHER]
    for _ in range(3):
        names.note(set(range(4)), enumerate(texts))
    assert names.of == {0: "x" * 100 + "…", 2: "a\ufffd\ufffd\ufffd"}
    for key in range(10, 20_000):
        names.note({key}, ())
    assert len(names._seen) <= 5001


FIELDS = {"site": "auto", "ad": "auto", "debug": "ignore", "os": {"default": "?"}, "position": {"serve_as": 1}}
FEATURES = {"Site": "a", "ad": {"id": 1}, "debug": {"x": 1}, "position": 3, "blank": ""}
CONTEXT = {"site": "a", "debug": 1, "position": 2}


@pytest.mark.parametrize(
    "event",
    [
        labelled(**FEATURES),
        {"label": 1, "revenue": 3, **FEATURES},
        {"type": "impression", "id": 1, "features": FEATURES},
        {"type": "impression", "id": 1, "context": CONTEXT, "candidates": [{"id": 1, "features": {"ad.id": 1}}]},
    ],
)
def test_a_field_is_present_if_it_reaches_the_model(event):
    watched = watch(Rig(fields=FIELDS), [event] * 10 + [click("1", 0)] * 5)
    assert watched.sampled == 10
    assert watched.field_counts == {"site": 8, "ad.id": 8, "os": 8}  # The third sighting earns the name.


def test_a_ranked_candidate_has_the_fields_of_its_context_too():
    settings = ModelSettings(fields=FIELDS)
    context, *candidates = (json.dumps(part).encode() for part in (CONTEXT, {"ad": 1}, {"site": None}))
    rows, fields = Encoder(settings).candidates(context, candidates), Fields(settings)

    def present(row, learners):
        return [set(fields.present(keys_of(rows, row), [context, candidates[row]], learners)) for _ in range(3)][-1]

    full = {field_hash(name): name for name in ("site", *map(str, range(MAX_FIELDS)))}
    assert present(0, full) == {"site"}
    assert present(0, {}) == {"site", "ad", "os"}
    assert present(1, {}) == {"os"}


def test_an_update_says_from_when_its_events_could_have_been_learned():
    rig = Rig()
    rig.append([labelled(), impression("a", 5)], recorded=T0 + 7)
    rig.finish()
    times = Ledger.of(rig.pipeline.snapshot(whole=False).header).event_times
    assert (set(times["labelled"]), times["joined"]) == ({T0 + 7}, [T0 + 5 + 100])
    assert not Ledger.of(rig.pipeline.snapshot(whole=True).header).event_times


@pytest.mark.parametrize("batch", [1, 7, 2048])
def test_the_sample_of_times_is_small_and_even(batch):
    times = Times()
    for start in range(0, 14_336, batch):
        times.add(list(range(start, start + batch)), 1)
    assert 14 <= len(times.seconds) <= 33
    assert np.median(times.seconds) == pytest.approx(7168, rel=0.1)


def test_the_history_is_bounded_and_outlasts_a_restart():
    rig = Rig()
    watched = [watch(rig, [labelled(i % 2)]) for i in range(310)][-1]
    assert [point.events for point in watched.history] == list(range(11, 311))
    rig.crash()
    rig.pipeline.watch.resume(watched)
    assert rig.pipeline.watch.report(0, 0).history[:-1] == watched.history[1:]


def test_the_calibration_plot_adds_up_to_the_recent_figures():
    random, rig = np.random.default_rng(0), Rig()
    events = [labelled(int(random.random() < (i % 10 + 1) / 20), ad=i % 10) for i in range(10_000)]
    (predicted, observed), recent = (
        np.transpose(watch(rig, events, 2000).reliability),
        rig.model.quality["blend"].recent(),
    )
    assert observed.mean() == pytest.approx(recent["click_rate"], abs=0.01)
    assert observed == pytest.approx(predicted, abs=0.05)
    assert predicted[0] < 0.1 < 0.45 < predicted[-1]
