"""Raw impressions and clicks, through real processes."""

import inspect
import json
import random
import time
from datetime import UTC, datetime

import pytest

from livectr_service.simulator.scenarios import SCENARIOS
from livectr_service.simulator.traffic import Simulator
from tests.service.running import Livectr

T0 = 1_700_000_000
QUICK = {"join__window_seconds": 2, "join__lateness_seconds": 2}


def labelled(count, label=1, **features):
    return [json.dumps({"label": label, "features": features}).encode()] * count


def test_kills_leave_the_counts_of_the_offline_join(livectr, kafka):
    rng, size, rounds = random.Random(1), 30_000, 5
    traffic = Simulator(SCENARIOS["additive"], seed=3).draw(0, size)
    times = [T0 + i / 50 for i in range(size)]
    shown, clicks = traffic.raw(times)
    positives = sum(
        label and round(delay, 3) <= 60 for label, delay in zip(traffic.labels, traffic.delays, strict=True)
    )
    streams = {livectr.use_kafka(kafka, 3): list(zip(times, shown, strict=True)), kafka.create_topic(3): clicks}
    livectr.settings |= {
        "kafka__click_topic": list(streams)[1],
        "join__window_seconds": 60,
        "join__lateness_seconds": 5,
    }
    for topic, events in streams.items():
        repeated = events + rng.sample(events, len(events) // 20)
        ordered = [value for _, value in sorted(repeated, key=lambda event: event[0] + rng.uniform(0, 4))]
        # The last windows are closed by a few events far later, which stay pending.
        for partition in range(3):
            ends = [b'{"id":"end%d","ts":%d,"features":{}}' % (i, T0 + 10**5) for i in range(3)]
            kafka.produce(topic, ordered[partition::3] + ends, partition)

    (livectr.folder / "slow.py").write_text(f"import time\n{inspect.getsource(slowly)}")
    api = livectr.start("serve")
    for round_ in range(1, rounds):
        learner = livectr.start("learn", snapshots__checkpoint_seconds=0.05, transform="slow:slowly")
        api.reports(lambda report, least=size * round_ // rounds: report["events_learned"] >= least)
        learner.kill()
        assert livectr.ledger().join.replay
    livectr.start("learn")
    report = api.reports(events_learned=size)
    outcomes = report["join"]["outcomes"]
    assert (outcomes["impressions_clicked"], outcomes["impressions_unclicked"]) == (positives, size - positives)
    assert outcomes["impressions_duplicate"] == size // 20
    assert sum(n for outcome, n in outcomes.items() if outcome.startswith("clicks")) == len(clicks) + len(clicks) // 20
    assert report["models"]["blend"]["click_rate"] == pytest.approx(positives / size)


def slowly(key, headers, value):
    """Give the test time to kill a learner that would otherwise be done in a moment."""
    time.sleep(0.00002)
    yield value


def test_posted_impressions_are_learned_once_traffic_has_stopped(livectr, source, request):
    if source == "kafka":
        livectr.settings["kafka__click_topic"] = request.getfixturevalue("kafka").create_topic()
    service = livectr.start("run", **QUICK)
    events = [{"type": "impression", "id": i, "features": {"ad": i % 2}} for i in range(400)]
    service.post("/v1/events", events + [{"type": "click", "id": i} for i in range(1, 400, 2)])
    report = service.reports(events_learned=400)
    assert report["join"]["clicks_matched_share"] == 1
    assert service.predict({"ad": 0}) < 0.2 < 0.8 < service.predict({"ad": 1})
    metrics = service.metrics()
    assert metrics['livectr_join_events_total{outcome="impressions_clicked"}'] == 200
    assert metrics["livectr_join_click_delay_seconds_count"] == 200
    if source == "kafka":
        assert len(request.getfixturevalue("kafka").consume(livectr.settings["kafka__click_topic"])) == 200
    for bad, field in (({"type": "click"}, "id"), ({"type": "click", "id": 1, "ts": 4e9}, "ts")):
        assert service.api.post("/v1/events", json=bad).json()["field"] == field


def test_a_store_trained_from_files_is_told_where_to_start(livectr, kafka):
    topic = livectr.use_kafka(kafka)
    (livectr.folder / "log.csv").write_text("click,site\n" + "1,espn\n0,nbc\n" * 25)
    livectr.call("train", "log.csv", "--store", livectr.store.folder)
    kafka.produce(topic, labelled(7, site="old"))
    time.sleep(0.01)
    since = datetime.now(UTC).isoformat()
    time.sleep(0.01)
    kafka.produce(topic, labelled(3, site="new"))
    assert "--start-at" in livectr.call("learn", status=2)

    service = livectr.start("run", "--start-at", since)
    service.reports(events_learned=53)
    service.stop()
    kafka.produce(topic, labelled(1, site="new"))
    service = livectr.start("run", "--start-at", "latest")
    service.reports(events_learned=54, events_missed=0)
    assert service.predict({"site": "old"}) == service.predict({"site": "never seen"})


def test_a_cut_over_to_a_new_store_leaves_no_gap(livectr, kafka, tmp_path):
    topic = livectr.use_kafka(kafka)
    kafka.produce(topic, labelled(300, views=100))
    old = livectr.start("run", fields={"views": "category"})
    old.reports(events_learned=300)
    with Livectr(tmp_path / "next", kafka__servers=kafka.servers, kafka__topic=topic, kafka__group="next") as second:
        new = second.start("run", fields={"views": "bucket"}, ready_events=500, ready_lag=0)
        new.reports(events_learned=300)
        assert (old.api.get("/readyz").status_code, new.api.get("/readyz").status_code) == (200, 503)
        kafka.produce(topic, labelled(200, views=100))
        new.until(lambda: new.api.get("/readyz").is_success)
        old.reports(events_learned=500)
        old.stop()
        assert new.predict({"views": 101}) == new.predict({"views": 100}) > 0.9


def test_fields_are_added_and_ignored_in_place(livectr):
    service = livectr.start("run", fields={"site": "category"})
    service.send(labelled(50, site="espn", debug=1) + labelled(50, 0, site="nbc", debug=2))
    service.reports(events_learned=100)
    service.stop()
    service = livectr.start("run", fields={"debug": "ignore", "views": "bucket"})
    service.reports(fields={"site": "category", "debug": "ignore", "views": "bucket"}, events_learned=100)
    assert service.predict({"site": "espn", "debug": 2}) == service.predict({"site": "espn"}) > service.predict({})


def test_a_flat_topic_with_its_own_keys_is_served_with_no_code(livectr, kafka):
    topic, now = kafka.create_topic(), int(1000 * time.time())
    shown = [{"event": "shown", "req": f"r{i}", "at": now + i, "site": ["nbc", "espn"][i % 2]} for i in range(600)]
    clicked = [{"event": "clicked", "req": event["req"], "at": event["at"] + 5} for event in shown[1::2]]
    kafka.produce(topic, [json.dumps(event).encode() for event in shown + clicked])
    (livectr.folder / "livectr.toml").write_text(livectr.call("init", "--kafka", kafka.servers, "--topic", topic))
    service = livectr.start("run", **QUICK)
    service.reports(events_learned=600, events_rejected=0)
    assert service.predict({"site": "nbc"}) < 0.2 < 0.8 < service.predict({"site": "espn"})
