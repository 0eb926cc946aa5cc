from types import SimpleNamespace

import pytest

from livectr_service.api import verdict
from livectr_service.learner.ledger import Clicks, Point, Watched


def report(age=1.0, state="learning", lag=0, problem=None, entropy=0.9, learned=1000, stalled=False):
    return SimpleNamespace(
        age_seconds=age,
        problem=None,
        events_learned=learned,
        served="blend",
        models={"blend": {"recent": {"normalised_entropy": entropy}}},
        learner=SimpleNamespace(state=state, problem=problem, lag={"a:0": lag}),
        join=SimpleNamespace(click_feed_stalled=stalled),
    )


@pytest.mark.parametrize(
    ("given", "delay", "lateness", "expected"),
    [
        (report(), 0.3, 0, ("good", "Fresh")),
        (report(), 90, 60, ("good", "Fresh")),
        (report(), 90, 0, ("bad", "Behind")),
        (report(age=9000), 90, 0, ("good", "Up to date")),
        (report(age=9000, lag=5), 0.3, 0, ("bad", "Stale")),
        (report(age=9000, learned=900), 0.3, 0, ("bad", "Stale")),
        (report(state="silent"), 0.3, 0, ("bad", "Stale")),
        (report(state="waiting", problem="the broker"), 0.3, 0, ("bad", "Held up")),
        (report(age=None, state="stopped"), None, 0, ("unknown", "No model yet")),
    ],
)
def test_fresh(given, delay, lateness, expected):
    check = verdict.fresh(given, Watched(events_learned=1000), delay, lateness)
    assert (check.level, check.headline) == expected


@pytest.mark.parametrize(
    ("predicted", "observed", "level"),
    [
        (0, 0, "unknown"),
        (30, 5, "unknown"),
        (100, 75, "good"),
        (9500, 10_000, "good"),
        (8000, 10_000, "bad"),
        (60, 0, "bad"),
    ],
)
def test_calibrated(predicted, observed, level):
    assert verdict.calibrated(Clicks(10**6, predicted, observed)).level == level


@pytest.mark.parametrize(
    ("given", "earlier", "headline"),
    [
        (report(), 500, "Learning"),
        (report(), 1000, "Idle"),
        (report(entropy=None), 500, "Warming up"),
        (report(entropy=1.1, learned=99), 0, "Warming up"),
        (report(entropy=1.1), 500, "Worse than the base rate"),
        (report(stalled=True), 1000, "Clicks have stopped"),
        (report(state="stopped"), 1000, "Not learning"),
    ],
)
def test_learning(given, earlier, headline):
    watched = Watched(given.events_learned, [Point(0, earlier, 0, 0, {}), Point(100, given.events_learned, 0, 0, {})])
    assert verdict.learning(given, watched, warm_up=100).headline == headline
