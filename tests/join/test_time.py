"""What moves event time, and what must not."""

import time

import pytest

from tests.join.rig import T0, Rig, click, impression

TOPICS = ["impressions:0", "clicks:0"]


def steady(count, start=0, step=1):
    names = [f"i{start + i}" for i in range(count)]
    shown = [impression(name, (start + i) * step) for i, name in enumerate(names)]
    return names, shown, [click(name, (start + i) * step + 5) for i, name in enumerate(names) if i % 2]


def half_clicked(names):
    return {(name, i % 2): 1 for i, name in enumerate(names)}


def test_an_empty_partition_holds_the_join_back_only_for_the_lateness():
    rig = Rig([*TOPICS, "clicks:1"])
    names, shown, clicks = steady(400)
    rig.append(shown[:300], "impressions:0")
    rig.append(clicks[:150], "clicks:0")
    rig.drain()
    assert not rig.learned
    rig.wait(11)
    rig.append(shown[300:], "impressions:0")
    rig.append(clicks[150:], "clicks:0")
    rig.drain()
    assert rig.labels(names[:250]) == half_clicked(names[:250])


def test_traffic_that_stops_is_learned_after_the_window_and_can_resume():
    rig = Rig()
    rig.append([impression("a", 0), impression("b", 0), click("a", 1)])
    rig.read()
    rig.wait(100)
    assert not rig.learned
    rig.wait(15)
    assert rig.labels(["a", "b"]) == {("a", 1): 1, ("b", 0): 1}
    rig.wait(5000)
    rig.append([impression("b", 0), impression("c", 2), click("c", 3)])
    rig.finish()
    assert rig.labels(["b", "c"]) == {("b", 0): 1, ("c", 1): 1}


def test_no_window_closes_while_the_broker_is_away():
    rig = Rig()
    rig.append([impression("a", 0)])
    rig.read()
    rig.waiting_for = "a broker"
    rig.wait(5000)
    rig.waiting_for = None
    rig.wait(1)
    rig.append([click("a", 50)])
    rig.finish()
    assert rig.labels(["a"]) == {("a", 1): 1}


@pytest.mark.parametrize("slow", TOPICS)
def test_a_backlog_far_larger_than_memory_is_joined_whole(slow):
    rig = Rig(TOPICS, join={"memory": "200kB"})
    names, shown, clicks = steady(20_000)
    rig.append(shown, "impressions:0")
    rig.append(clicks, "clicks:0")
    while any(rig.offsets[name] < len(rig.log[name]) for name in TOPICS):
        for name in TOPICS:
            rig.read(name, 40 if name == slow else 400)
        rig.wait(30)
    rig.finish()
    assert rig.labels(names) == half_clicked(names)


def test_a_click_producer_that_runs_an_hour_behind_loses_no_click():
    rig = Rig(TOPICS, join={"memory": "200kB"})
    names, shown, clicks = steady(6000)
    rig.append(shown[:3600], "impressions:0")
    for i in range(0, 6000, 8):
        rig.append(shown[3600 + i : 3608 + i], "impressions:0")
        rig.append(clicks[i // 2 : i // 2 + 4], "clicks:0")
        for name in TOPICS:
            rig.read(name, 100)
        rig.wait(8)
    rig.finish()
    assert rig.labels(names) == half_clicked(names)


@pytest.mark.parametrize("place", [0, 1, 500, 2999])
@pytest.mark.parametrize("ts", [-T0 + 1, 3000, 5_000_000, 9e9])
def test_one_absurd_timestamp_harms_no_other_event(ts, place):
    rig = Rig(join={"memory": "100kB"})
    names, shown, clicks = steady(2000)
    events = sorted(shown + clicks, key=lambda event: event["ts"])
    rig.append([*events[:place], impression("absurd", ts + place), *events[place:]])
    rig.drain(most=20)
    rig.wait(0)
    rig.wait(200)
    assert rig.labels(names) == half_clicked(names)


def test_a_producer_whose_clock_is_hours_fast_is_rejected():
    rig, now = Rig(), time.time()
    rig.append([impression(f"ok{i}", now - T0) for i in range(5)], recorded=now)
    rig.append([impression(f"fast{i}", now - T0 + 8 * 3600) for i in range(50)], recorded=now)
    rig.read()
    assert rig.pipeline.ledger.rejected == {"bad_time": 50}
    assert "in the future" in rig.letters[0].detail
    assert (rig.state.pending_impressions, rig.learned) == (5, [])


def test_a_simulation_may_run_ahead_of_the_wall_clock():
    rig, now = Rig(), time.time()
    names, shown, clicks = steady(2000, start=int(now - T0))
    rig.append(sorted(shown + clicks, key=lambda event: event["ts"]), recorded=now)
    rig.drain(most=700)
    rig.finish()
    assert rig.labels(names) == half_clicked(names)
