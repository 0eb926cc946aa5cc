"""Files and topics of raw impressions and clicks."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pytest

from livectr_service.simulator.scenarios import SCENARIOS
from livectr_service.simulator.traffic import Simulator

T0, SIZE = 1_700_000_000, 6000


@pytest.fixture(scope="module")
def log():
    """Simulated impressions, a second apart, and their clicks. Then the same as labelled events."""
    traffic = Simulator(SCENARIOS["pair-heavy"], seed=4).draw(0, SIZE)
    shown, clicks = traffic.raw(range(T0, T0 + SIZE), prefix="imp-")
    shown, clicks = list(map(json.loads, shown)), [json.loads(click) for _, click in sorted(clicks)]
    labels = (np.array(traffic.labels) & (traffic.delays <= 600)).tolist()
    return shown, clicks, [event | {"label": label} for event, label in zip(shown, labels, strict=True)]


def lines(events):
    return "".join(json.dumps(event) + "\n" for event in events)


def flat(event):
    return {key: value for key, value in event.items() if key != "features"} | event.get("features", {})


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("livectr_service.files.formats.text.BLOCK", 20_000)


def test_one_file_or_two_give_the_backtest_of_the_labelled_file(train, log, as_csv):
    shown, clicks, labelled = log
    expected = train(lines(labelled), "--delay", "600s")
    mixed = train(lines(sorted(shown + clicks + shown[:50], key=lambda event: event["ts"])))
    assert [line for line in mixed.lines if line] == expected.lines
    assert "50 impressions duplicate" in mixed.said

    Path("clicks").write_text(lines(clicks))
    assert train(lines(shown), "--clicks", "clicks").lines == expected.lines

    Path("clicks").write_text(as_csv([{"ID": click["id"], "When": click["ts"]} for click in clicks]))
    table = as_csv([{"id": event["id"], "when": event["ts"]} | event["features"] for event in shown])
    assert train(table, "--clicks", "clicks", "--time", "when").lines == expected.lines


def test_requests_of_several_slots_give_a_sample_each(train, log):
    shown, clicks, labelled = log
    requests = [
        {"type": "impression", "id": f"r{i}", "ts": T0 + i, "context": {"ad": "none", "page": {"n": i % 3}}}
        | {"candidates": [{"id": event["id"], "features": event["features"]} for event in shown[i : i + 3]]}
        for i in range(0, 900, 3)
    ]
    clicked = [i for i in range(900) if labelled[i]["label"]]
    clicks = [{"type": "click", "id": f"r{i - i % 3}", "candidate": shown[i]["id"], "ts": T0 + i + 1} for i in clicked]
    regrouped = [
        event | {"ts": T0 + i - i % 3, "features": event["features"] | {"page.n": 0}}
        for i, event in enumerate(labelled[:900])
    ]
    joined = train(lines(sorted(requests + clicks, key=lambda event: event["ts"])))
    assert [line for line in joined.lines if line] == train(lines(regrouped), "--delay", "600s").lines


def test_clicks_that_come_after_all_the_impressions_are_refused(refusal, log):
    assert "--clicks" in refusal(lines(log[0] + log[1]))


def test_a_file_without_times_is_refused(refusal, log):
    assert "--time" in refusal(lines({key: value for key, value in event.items() if key != "ts"} for event in log[0]))


def own_shape(event):
    kind, name, ts, *fields = flat(event).items()
    return {"EventType": f"AD_{kind[1].upper()}", "request_id": name[1], "sent_at": int(1000 * ts[1]), **dict(fields)}


def test_init_finds_the_keys_of_one_topic(livectr, kafka, log):
    topic = kafka.create_topic(2)
    events = [*map(own_shape, log[0][:1500] + log[1][:300]), {"EventType": "BID"}]
    kafka.produce(topic, [*(json.dumps(event).encode() for event in events), b"junk"])
    result = livectr("init", "--kafka", kafka.servers, "--topic", topic)
    config = tomllib.loads(result.out)
    assert config["kafka"] == {"servers": kafka.servers, "topic": topic}
    assert config["keys"] == {"type": "eventtype", "id": "request_id", "ts": "sent_at"}
    assert config["types"] == {"impression": "AD_IMPRESSION", "click": "AD_CLICK"}
    assert {name for name, kind in config["fields"].items() if kind != "ignore"} == set(log[0][0]["features"])
    for said in (
        "1,500 impressions",
        "300 clicks",
        "1 of other types",
        "1 rejected as invalid_json",
        "300 of the clicks",
    ):
        assert said in result.err

    Path("livectr.toml").write_text(result.out)
    assert tomllib.loads(livectr("init").out) == config


def test_init_finds_the_ids_of_two_topics(livectr, kafka, log):
    topics = kafka.create_topic(), kafka.create_topic()
    kafka.produce(topics[0], [json.dumps(flat(event)).encode() for event in log[0][:1000]])
    kafka.produce(
        topics[1], [json.dumps({"id": i, "shown": c["id"], "ts": c["ts"]}).encode() for i, c in enumerate(log[1][:100])]
    )
    result = livectr("init", "--kafka", kafka.servers, "--topic", topics[0], "--click-topic", topics[1])
    assert tomllib.loads(result.out)["keys"] == {"click_id": "shown"}
    assert "100 of the clicks name an impression" in result.err


def test_init_finds_a_label_and_names_schema_registry_framing(livectr, kafka, log):
    topic = kafka.create_topic()
    kafka.produce(topic, [b"\0\0\0\0\x05\x02"])
    assert "schema-registry framing" in livectr("init", "--kafka", kafka.servers, "--topic", topic, code=2).err
    kafka.produce(
        topic, [json.dumps(event["features"] | {"Clicked": event["label"]}).encode() for event in log[2][:500]]
    )
    result = livectr("init", "--kafka", kafka.servers, "--topic", topic)
    assert tomllib.loads(result.out)["keys"] == {"label": "clicked"}
    assert "500 labelled events" in result.err


def test_a_bad_or_blank_line_does_not_hide_the_label_of_flat_records(train, rows):
    assert train(lines(rows[:5]) + "junk\n\n" + lines(rows[5:])).events_learned == len(rows)
