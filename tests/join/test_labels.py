"""The join gives the labels of a plain offline join, however the streams arrive."""

import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.join.rig import T0, Rig, click, impression

WINDOW, LATENESS = 100, 10
PARTITIONS = ["impressions:0", "impressions:1", "clicks:0", "clicks:1", "events:0"]


def offline(impressions, clicks):
    first = {}
    for name, ts in sorted(impressions, key=lambda shown: shown[1]):
        first.setdefault(name, ts)
    clicked = {name for name, ts in clicks if name in first and -LATENESS <= round(ts - first[name], 6) <= WINDOW}
    return Counter((name, int(name in clicked)) for name in first)


def streams(rng, size):
    """Return impressions and clicks, with repeats, late clicks and orphans."""
    impressions = [(f"i{n}", round(rng.uniform(0, 1500), 3)) for n in range(size)]
    delays = [0, 0.001, 3, 40, WINDOW, WINDOW + 0.001, 300, -1]
    clicks = [(name, round(ts + rng.choice(delays), 3)) for name, ts in impressions if rng.random() < 0.5]
    clicks += [(f"orphan{n}", rng.uniform(0, 1500)) for n in range(size // 10)]
    clicks += [(name, ts + rng.choice([0, 2])) for name, ts in rng.sample(clicks, len(clicks) // 5)]
    return impressions + [(name, ts + rng.choice([0, 5])) for name, ts in rng.sample(impressions, size // 5)], clicks


@settings(max_examples=120, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32), size=st.integers(1, 300), crashes=st.integers(0, 6), mixed=st.booleans())
def test_any_order_partitioning_and_restarts_give_the_offline_labels(seed, size, crashes, mixed):
    rng = random.Random(seed)
    impressions, clicks = streams(rng, size)
    rig = Rig(PARTITIONS, join={"guard": False})
    events = [(ts, impression(name, ts), "impressions") for name, ts in impressions]
    events += [(ts, click(name, ts), "clicks") for name, ts in clicks]
    for _, event, topic in sorted(events, key=lambda event: event[0] + rng.uniform(0, LATENESS * 0.99)):
        rig.append([event], "events:0" if mixed and rng.random() < 0.5 else f"{topic}:{rng.randrange(2)}")
        if rng.random() < 0.03:
            rig.append([b"junk", {"label": 1, "features": {"plain": 1}}])
    plain = sum(b"plain" in value for value, _, _ in rig.log["events:0"])

    speeds = [rng.choice([1, 30]) for _ in PARTITIONS]
    while any(rig.offsets[name] < len(rig.log[name]) for name in PARTITIONS):
        rig.read(rng.choices(PARTITIONS, speeds)[0], rng.choice([1, 5, 50]))
        rig.wait(rng.choice([0, 0, 0, 30]))
        if crashes and rng.random() < 0.2:
            rig.checkpoint()
        if crashes and rng.random() < 0.02:
            crashes -= 1
            rig.crash()
    rig.finish()

    expected = offline(impressions, clicks)
    assert rig.labels([name for name, _ in expected]) == expected
    assert rig.model.events_learned == len(expected) + plain
    assert len(rig.letters) == sum(rig.pipeline.ledger.rejected.values()) == plain
    assert sum(n for outcome, n in rig.counts.items() if outcome.startswith("impressions")) == len(impressions)
    assert sum(n for outcome, n in rig.counts.items() if outcome.startswith("clicks")) == len(clicks)
    assert rig.state.pending_impressions == rig.state.pending_clicks == 0


def test_one_partition_gives_the_same_weights_whatever_the_restarts():
    def weights(crash):
        rng = random.Random(1)
        impressions, clicks = streams(rng, 500)
        events = [impression(name, ts, site=rng.randrange(5)) for name, ts in impressions] + [click(*c) for c in clicks]
        rig = Rig()
        rig.append(sorted(events, key=lambda event: event["ts"]))
        for step in range(40):
            rig.read(most=rng.randrange(1, 60) if crash else 25)
            if crash and step % 3 == 0:
                rig.checkpoint()
            if crash and step % 7 == 5:
                rig.crash()
        rig.finish()
        return rig.model.tables["lr.linear"].data

    assert weights(crash=False).any()
    np.testing.assert_array_equal(weights(crash=True), weights(crash=False))


def test_each_event_is_counted_under_its_own_outcome():
    rig = Rig()
    rig.append([click("early", 1), impression("early", 0), impression("twice", 1), impression("twice", 1)])
    rig.append(
        [impression("clash", 2, site="a"), impression("clash", 3, site="b"), click("twice", 4), click("twice", 5)]
    )
    rig.append([click("nobody", 6), {"type": "view", "id": "early"}, click("clash", 150)])
    rig.append([impression(f"next{i}", 300) for i in range(3)])
    rig.read()
    rig.append([impression("straggler", 20), click("straggler", 21)])
    rig.read()
    assert rig.counts == {
        "impressions_clicked": 2,
        "impressions_unclicked": 1,
        "impressions_duplicate": 1,
        "impressions_conflict": 1,
        "impressions_late": 1,
        "clicks_matched": 2,
        "clicks_duplicate": 1,
        "clicks_late": 2,
        "clicks_orphan": 1,
    }
    assert (rig.pipeline.ledger.ignored, rig.state.pending_impressions) == (1, 3)
    assert (sum(rig.state.delays), rig.state.delay_seconds) == (2, 4)


def test_a_click_does_not_make_its_impression_be_learned_sooner():
    rig = Rig()
    rig.append([impression("a", 0), click("a", 1), *(impression(f"n{i}", 109) for i in range(3))])
    rig.read()
    assert not rig.learned
    rig.append([impression(f"m{i}", 111) for i in range(3)])
    rig.read()
    assert rig.labels(["a"]) == {("a", 1): 1}


@pytest.mark.parametrize("ts", [T0 + 50.5, (T0 + 50.5) * 1000, str(T0 + 50), "2023-11-14T23:14:10+01:00", None])
def test_times_may_be_seconds_milliseconds_iso_or_the_records_own(ts):
    rig = Rig()
    rig.append([impression("near", 0), impression("far", -60)])
    rig.append([click(name, 0) | {"ts": ts} for name in ("near", "far")], recorded=T0 + 50)
    rig.finish()
    assert rig.labels(["near", "far"]) == {("near", 1): 1, ("far", 0): 1}


def test_a_flood_under_one_id_is_counted_and_takes_no_memory():
    rig = Rig()
    rig.append([impression("same", 0)] * 5000 + [click("same", 1)] * 5000)
    rig.read()
    assert rig.state.pending_impressions + rig.state.pending_clicks < 200
    rig.finish()
    assert rig.labels(["same"]) == {("same", 1): 1}
    assert (rig.counts["impressions_duplicate"], rig.counts["clicks_duplicate"]) == (4999, 4999)
