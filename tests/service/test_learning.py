"""From an event to a changed probability, on each source."""

import json

from tests.service.learned import PROBE, assert_holds, clicks, events, probability, unbroken

PREDICTIONS = 'livectr_request_duration_seconds_count{route="/v1/predict",status="200"}'


def test_a_new_store_serves_at_once_and_events_change_what_it_serves(livectr, source):
    service = livectr.start("run", "--workers", 2)
    assert service.predict(PROBE) == 0.5
    report = service.reports(events_learned=0)
    assert report["models"]["blend"]["log_loss"] is None

    one_bad = service.api.post("/v1/events", content=b"\n".join([*clicks(5), b'{"label": 2, "features": {}}']))
    assert [event["index"] for event in one_bad.json()["events"]] == [5]
    service.send(clicks(50, label=0))
    report = service.reports(events_learned=50, events_rejected=0)
    assert report["models"]["blend"]["recent"]["auc"] is None
    assert not [name for name in service.metrics() if name.startswith("livectr_model_auc")]
    service.until(lambda: service.predict(PROBE) < 0.1)

    livectr.append(clicks(500))
    model = unbroken(livectr.store, clicks(50, label=0) + clicks(500))
    assert probability(model) > 0.5
    service.every_worker(lambda: service.predict(PROBE) == probability(model))
    assert service.stop() == 0
    assert_holds(livectr.store, model)
    assert "error" not in service.output


def test_a_poison_message_is_set_aside_and_can_be_mended(livectr, source, request):
    good, mendable = events(0, 2), b'{"label": "clicked",\n "features": {"ad": "ad-1"}}'
    assert source == "embedded" or livectr.call("dead-letters") == ""
    # Killed before its next checkpoint, the learner sets the same records aside again.
    service = livectr.start("run", snapshots__checkpoint_seconds=600)
    service.until(lambda: livectr.store.files() and livectr.ledger().position.offsets)
    if source == "kafka":
        request.getfixturevalue("kafka").produce(livectr.settings["kafka__topic"], [good[0], b"\xff", None, good[1]])
    else:
        livectr.append([good[0], b"\xff", b"", good[1]])
    service.reports(events_learned=2, rejected_by_reason={"invalid_json": 2})
    service.learner().kill()
    livectr.append([mendable])
    service.reports(events_learned=2, rejected_by_reason={"invalid_json": 2, "bad_label": 1})
    assert service.predict(PROBE) == probability(unbroken(livectr.store, good))

    letters = [json.loads(line) for line in livectr.call("dead-letters").splitlines()]
    if source == "kafka":
        assert list(map(json.loads, livectr.call("dead-letters", kafka__client="confluent").splitlines())) == letters
    assert [(letter["origin"][-4:], letter["reason"], letter["value"]) for letter in letters] == [
        (":0:1", "invalid_json", "\udcff"),
        (":0:2", "invalid_json", ""),
        (":0:4", "bad_label", mendable.decode()),
    ]
    assert "clicked" in letters[2]["detail"]
    assert livectr.call("dead-letters", "--since", "2999-01-01") == ""
    lines = livectr.call("dead-letters", "--events", "--reason", "bad_label", "--since", letters[0]["time"][:19])
    livectr.call("send", "-", stdin=lines.replace('"clicked"', "1").encode(), port=service.api.base_url.port)
    service.reports(events_learned=3, events_rejected=3)
    assert service.stop() == 0
    assert list(livectr.ledger().position.offsets.values()) == [6]


def test_one_record_and_two_restarts_is_learned_once(livectr, source):
    livectr.append(events(0, 1))
    api, version = livectr.start("serve"), "0-0"
    for _ in range(3):
        learner = livectr.start("learn")
        version = api.reports(
            lambda r, old=version: (
                r["version"] != old
                and list(r["learner"]["lag"].values()) == [0]
                and r["learner"]["state"] == "learning"
            ),
            events_learned=1,
        )["version"]
        assert learner.stop() == 0
    assert_holds(livectr.store, unbroken(livectr.store, events(0, 1)))


def test_every_scrape_counts_the_requests_of_all_workers_past_and_present(livectr):
    service = livectr.start("serve", "--workers", 2)
    service.every_worker(lambda: [service.predict(PROBE) for _ in range(5)])
    service.every_worker(lambda: service.metrics()[PREDICTIONS] == 10)
    service.workers()[0].kill()
    service.says("Restarting")
    service.every_worker(lambda: service.metrics()[PREDICTIONS] == 10)


def test_invented_field_names_add_no_metrics(livectr):
    service = livectr.start("run")

    def learn(start, stop):
        livectr.append(
            [
                b'{"label":%d,"features":{"f%d":%s}}' % (n % 2, n, b"1" if n % 4 > 1 else b"NaN")
                for n in range(start, stop)
            ]
        )
        report = service.reports(events_learned=stop // 2, events_rejected=stop // 2)
        assert report["fields"] == {}
        return {
            name
            for name in service.metrics()
            if not name.startswith(("livectr_snapshot_", "livectr_source_", "livectr_learner_"))
        }

    assert learn(0, 100) == learn(100, 10_000)


def test_a_full_backlog_is_a_429_until_the_learner_has_read_it(livectr):
    livectr.settings["log__backlog_bytes"] = 1000
    api = livectr.start("serve")
    api.send(events(0, 100))
    refusal = api.api.post("/v1/events", content=events(100, 101)[0])
    assert (refusal.status_code, refusal.headers["retry-after"]) == (429, "1")
    assert "backlog_bytes" in refusal.json()["detail"]
    livectr.start("learn")
    api.reports(events_learned=100)
    api.send(events(100, 101))
    api.reports(events_learned=101)


def test_a_broker_that_is_gone_does_not_read_as_no_lag(livectr, kafka):
    topic = livectr.use_kafka(kafka)
    lag = f'livectr_source_lag_records{{partition="{topic}:0"}}'
    service = livectr.start("run")
    service.send(events(0, 100))
    service.reports(events_learned=100)
    service.until(lambda: service.metrics().get(lag) == 0)
    before = service.predict(PROBE)
    kafka.stop()
    try:
        report = service.reports(
            lambda report: report["learner"]["state"] == "waiting" and not report["learner"]["lag"]
        )
        assert kafka.servers in report["learner"]["problem"]
        assert lag not in service.metrics()
        assert service.predict(PROBE) == before
        assert service.api.post("/v1/events", content=clicks(1)[0]).status_code == 503
    finally:
        kafka.start()
    service.reports(lambda report: report["learner"]["state"] == "learning")
    service.send(events(100, 200))
    service.reports(events_learned=200)
    assert service.predict(PROBE) == probability(unbroken(livectr.store, events(0, 200)))
