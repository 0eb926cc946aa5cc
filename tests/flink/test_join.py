"""The Flink job gives the built-in join's labels, as the learner reads them from Kafka."""

import json
import random
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone
from hashlib import md5

import pytest

from livectr_service.sources import open_source
from livectr_service.sources.base import Position
from livectr_service.sources.settings import KafkaSettings, LogSettings
from tests.join.rig import T0, Rig, click, impression
from tests.join.test_labels import LATENESS, WINDOW, streams

PARTITIONS = [f"{topic}:{number}" for topic in ("impressions", "clicks") for number in range(2)]
FEATURES = (
    r'{"name": "odd",  "big":123456789012345678901234567890, "x":1.10, "y":1e-7, "s":"\u00e9é", "a":[{"b":null}]}'
)
JUNK = [b"junk", b"", b"\xff\xfe{", b"[1]", b'{"id": "cut', b'{"ts": 1700000000}', b'{"id": "x", "ts": "soon"}']
TIME_FORMS = [
    lambda ts: ts,
    lambda ts: round(ts * 1000),
    lambda ts: datetime.fromtimestamp(ts, UTC).isoformat().replace("+00:00", "Z"),
    lambda ts: datetime.fromtimestamp(ts, UTC).replace(tzinfo=None).isoformat(),
    lambda ts: datetime.fromtimestamp(ts, timezone(timedelta(hours=5, minutes=30))).isoformat(),
]


def records(seed, size):
    """Return each record with its partition, out of order by up to the lateness."""
    rng = random.Random(seed)
    impressions, clicks = streams(rng, size)
    for n, delay in enumerate([-LATENESS - 0.001, -LATENESS, WINDOW, WINDOW + 0.001]):
        impressions.append((f"edge{n}", 700))
        clicks.append((f"edge{n}", 700 + delay))
    events = [(impression(*shown), "impressions") for shown in impressions] + [(click(*c), "clicks") for c in clicks]
    events.sort(key=lambda event: event[0]["ts"] + rng.uniform(0, LATENESS * 0.99))
    made = [(f'{{"id":"odd","ts":{T0},"features":{FEATURES}}}'.encode(), "impressions:0")]
    for event, topic in events:
        event["ts"] = rng.choice(TIME_FORMS)(event["ts"])
        made.append((json.dumps(event).encode(), f"{topic}:{rng.randrange(2)}"))
        if rng.random() < 0.02:
            made.append((rng.choice(JUNK), rng.choice(PARTITIONS)))
    return made, [*dict(impressions), "odd"]


def built_in_labels(made, names):
    rig = Rig(PARTITIONS, join={"guard": False})
    for value, partition in made:
        rig.append([value], partition)
    rig.finish()
    return rig.labels(names)


class Job:
    def __init__(self, flink, kafka, folder, **variables):
        self.flink, self.kafka, self.output = flink, kafka, []
        self.topics = {name: kafka.create_topic(2) for name in ("impressions", "clicks", "output")}
        settings = KafkaSettings(servers=kafka.servers, topic=self.topics["output"])
        self.source = open_source(settings, LogSettings(), folder, Position())
        self.variables = variables

    def submit(self):
        self.id = self.flink.submit(
            kafka_servers=self.kafka.servers, output_topic=self.topics["output"],
            impression_topic=self.topics["impressions"], click_topic=self.topics["clicks"],
            window_seconds=WINDOW, lateness_seconds=LATENESS, checkpoint_seconds=2, **self.variables,
        )  # fmt: skip

    def produce(self, made):
        for partition in PARTITIONS:
            topic, number = partition.split(":")
            self.kafka.produce(self.topics[topic], [value for value, to in made if to == partition], int(number))

    def read(self):
        while chunks := self.source.read(0.2):
            self.output += [value for chunk in chunks for value in chunk.values]
        return self.output

    def checkpoints(self):
        return self.flink.get(f"jobs/{self.id}/checkpoints")["counts"]

    def finish(self, at_least):
        """Return the output, once there is enough of it and two further checkpoints have committed any surplus."""
        self.flink.until(lambda: len(self.read()) >= at_least)
        done = self.checkpoints()["completed"]
        self.flink.until(lambda: self.checkpoints()["completed"] >= done + 2)
        return [json.loads(value) for value in self.read()]

    def close(self):
        self.source.close()


# Only later events close a window. These are orphans, or stay pending.
CLOSING = [(json.dumps(impression(f"end{to}", 5000)).encode(), to) for to in PARTITIONS]


def labels(events):
    return Counter((event["features"]["name"], event["label"]) for event in events)


def test_the_labels_are_those_of_the_built_in_join_exactly_once_across_a_crash(flink, kafka, tmp_path):
    made, names = records(seed=1, size=3000)
    expected, half = built_in_labels(made, names), len(made) // 2
    assert {("edge0", 0), ("edge1", 1), ("edge2", 1), ("edge3", 0)} < set(expected)

    with closing(Job(flink, kafka, tmp_path)) as job:
        job.produce(made[:half])
        job.submit()
        flink.until(job.read)
        flink.kill("taskmanager")
        job.produce(made[half:] + CLOSING)
        flink.start("taskmanager")
        events = job.finish(len(expected))

        assert job.checkpoints()["restored"] >= 1
        assert {vertex["parallelism"] for vertex in flink.get(f"jobs/{job.id}")["vertices"]} == {2}
    assert labels(events) == expected
    assert sum(FEATURES.encode() in value for value in job.output) == 1

    learner = Rig()
    learner.append(job.output)
    learner.drain()
    assert learner.labels(names) == expected


def test_sampling_keeps_every_click_and_weighs_the_non_clicks_it_keeps(flink, kafka, tmp_path):
    made, names = records(seed=2, size=3000)
    everything = built_in_labels(made, names)
    expected = Counter((name, label) for name, label in everything if label or md5(name.encode()).digest()[0] < 64)

    with closing(Job(flink, kafka, tmp_path, keep_one_in=4)) as job:
        job.produce(made + CLOSING)
        job.submit()
        events = job.finish(len(expected))

    assert labels(events) == expected
    assert {(event["label"], event.get("weight")) for event in events} == {(1, None), (0, 4)}
    assert sum(event.get("weight", 1) for event in events) == pytest.approx(len(everything), rel=0.1)
