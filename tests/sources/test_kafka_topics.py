"""Two topics of several partitions: roles, holding, where to start, and samples."""

from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime

import pytest
from kafka import KafkaProducer

from livectr.errors import LivectrError
from livectr_service.sources import sample
from livectr_service.sources.settings import KafkaSettings
from tests.sources.reading import drain, events, read, read_chunks, read_until, wait_for

pytestmark = pytest.mark.usefixtures("client")


@pytest.fixture
def topics(kafka, store):
    """A topic of impressions with two partitions, and one of clicks."""
    views, clicks = kafka.create_topic(2), kafka.create_topic()
    store.use(servers=kafka.servers, topic=views, click_topic=clicks)
    return views, clicks


def by_role(chunks):
    values = defaultdict(list)
    for chunk in chunks:
        values[chunk.role] += chunk.values
    return values


def test_each_role_has_its_topic(store, topics):
    sink = store.sink()
    sink.append(events(0, 2), "impressions")
    sink.append(events(2, 3), "clicks")
    sink.append(events(3, 4))
    source = store.source()
    values = by_role(read_chunks(source, 4))
    assert (sorted(values["impressions"]), values["clicks"]) == ([*events(0, 2), *events(3, 4)], events(2, 3))
    drain(source)
    assert source.progress().lag == {f"{topics[0]}:0": 0, f"{topics[0]}:1": 0, f"{topics[1]}:0": 0}


def test_a_click_topic_may_be_added_but_not_dropped(kafka, store, topic):
    kafka.produce(topic, events(0, 2))
    source = store.source()
    read(source, 2)
    store.use(servers=kafka.servers, topic=topic, click_topic=f"{topic}.late")
    source = store.source(source.position(), start_at="latest")
    wait_for(source, f"'{topic}.late' to be created")
    kafka.produce(kafka.create_topic(name=f"{topic}.late"), events(2, 4))
    assert drain(source, 2) == events(2, 4)
    store.use(servers=kafka.servers, topic=topic)
    with pytest.raises(LivectrError, match=f"learned from the Kafka topic '{topic}.late'"):
        store.source(source.position())


def test_one_topic_that_is_recreated_leaves_the_other_alone(kafka, store, topics):
    for topic in topics:
        kafka.produce(topic, events(0, 2), partition=0)
    source = store.source()
    read(source, 4)
    with kafka.admin() as admin:
        admin.delete_topics([topics[1]])
    kafka.produce(kafka.create_topic(name=topics[1]), events(2, 7))
    assert drain(source, 5) == events(2, 7)


def test_holds_that_keep_changing_lose_and_repeat_nothing(kafka, store, topics, monkeypatch):
    monkeypatch.setattr("livectr_service.sources.kafka.prefetch.HELD_BYTES", 1)
    values = [b"%50000d" % n for n in range(300)]
    partitions = [(topics[0], 0), (topics[0], 1), (topics[1], 0)]
    for topic, number in partitions:
        kafka.produce(topic, values, partition=number)
    names = [f"{topic}:{number}" for topic, number in partitions]
    source, seen = store.source(), {name: [] for name in names}
    while len(seen[behind := min(names, key=lambda name: len(seen[name]))]) < len(values):
        source.hold(set(names) - {behind})
        for chunk in read_chunks(source, 1):
            assert chunk.partition == behind
            seen[behind] += chunk.values
        assert source.position().offsets == {name: len(seen[name]) for name in names}
    assert all(seen[name] == values for name in names)


def test_little_is_fetched_for_a_held_partition(kafka, store, topics, monkeypatch):
    monkeypatch.setattr("livectr_service.sources.kafka.prefetch.HELD_BYTES", 2**20)
    for topic in topics:
        kafka.produce(topic, [b"x" * 100_000] * 300, partition=0)
    source = store.source()
    source.hold([f"{topics[0]}:0"])
    read(source, 300)
    assert source.read(0.5) == []
    assert 0 < source._prefetch.fetched[f"{topics[0]}:0"] < 200


def test_no_backlogged_partition_starves(kafka, store):
    topic = kafka.create_topic(8)
    store.use(servers=kafka.servers, topic=topic)
    for number in range(8):
        kafka.produce(topic, [b"x" * 200_000] * 80, partition=number)
    source = store.source()
    read_until(source, lambda _: 80 in source.position().offsets.values())
    assert min(source.position().offsets.values()) > 0


def test_an_end_seen_long_ago_is_not_known(store, topic, monkeypatch):
    source = store.source()
    drain(source)
    monkeypatch.setattr("livectr_service.sources.kafka.source.FRESH_SECONDS", 0)
    assert source.progress() == ({}, "Kafka to say where the partitions end")


def test_a_start_time_is_found_in_each_partition_and_later_ones_are_read_whole(kafka, store, topics):
    views, clicks = topics
    start = 1_700_000_000_000
    with closing(KafkaProducer(bootstrap_servers=kafka.servers)) as producer:
        for number, offset in [(0, -1), (0, 0), (0, -5), (1, -1)]:
            producer.send(views, b"%d" % offset, partition=number, timestamp_ms=start + offset).get(30)
    source = store.source(start_at=datetime.fromtimestamp(start / 1000, UTC))
    assert drain(source, 2) == [b"0", b"-5"]
    assert source.position().offsets == {f"{views}:0": 3, f"{views}:1": 1, f"{clicks}:0": 0}
    with kafka.admin() as admin:
        admin.create_partitions({clicks: 2})
    read_until(source, lambda _: len(source.position().offsets) == 4)
    kafka.produce(clicks, events(0, 1), partition=1)
    assert read(source, 1) == events(0, 1)


def test_a_sample_has_the_newest_records_of_each_topic_with_their_envelopes(kafka, store, topics):
    views, clicks = topics
    assert sample(store.kafka, 10) == []
    kafka.produce(views, events(0, 2), partition=0)
    kafka.produce(views, events(2, 50), partition=1)
    with closing(KafkaProducer(bootstrap_servers=kafka.servers)) as producer:
        producer.send(clicks, b"click", b"key", [("a", b"1"), ("a", b"")], timestamp_ms=1234).get(30)
    chunks = sample(store.kafka, 10)
    assert sorted(by_role(chunks)["impressions"]) == sorted(events(0, 2) + events(42, 50))
    (click,) = (chunk for chunk in chunks if chunk.role == "clicks")
    assert (list(click.values), *click[4:]) == ([b"click"], [1234], [b"key"], [[("a", b"1"), ("a", b"")]])


def test_a_sample_that_cannot_be_taken_says_why(kafka, store, topic):
    store.use(servers=kafka.servers, topic=topic, click_topic="absent")
    with pytest.raises(LivectrError, match="'absent' to be created"):
        sample(store.kafka, 10)
    with pytest.raises(LivectrError, match="no Kafka servers"):
        sample(KafkaSettings(), 10)
