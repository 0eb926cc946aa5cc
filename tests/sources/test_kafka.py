"""Kafka while the broker is up."""

import logging
from contextlib import closing

import pytest
from kafka import KafkaProducer, TopicPartition

from livectr.errors import LivectrError
from livectr_service.sources.base import DeadLetter, Position, UnavailableError
from livectr_service.sources.kafka import open_cluster
from livectr_service.sources.kafka.client import Admin
from tests.sources.reading import CLIENTS, drain, events, filed_letters, read, read_until, wait_for

pytestmark = pytest.mark.usefixtures("client")


def recreate(kafka, topic):
    with kafka.admin() as admin:
        admin.delete_topics([topic])
    kafka.create_topic(name=topic)


def test_every_codec_is_read(kafka, store, topic):
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        kafka.produce(topic, events(0, 200), compression_type=codec, linger_ms=50)
    assert read(store.source(), 800) == events(0, 200) * 4


def test_a_null_value_is_an_empty_record(kafka, store, topic):
    kafka.produce(topic, [b"good", b"\xff", None, b"good"])
    source = store.source()
    assert read(source, 4) == [b"good", b"\xff", b"", b"good"]
    assert source.position().offsets == {f"{topic}:0": 4}


def test_a_late_topic_is_waited_for(kafka, store, caplog, client):
    late = f"late-{client}"
    store.use(servers=kafka.servers, topic=late)
    source, sink = store.source(), store.sink()
    wait_for(source, f"topic '{late}' to be created")
    with pytest.raises(UnavailableError, match=f"topic '{late}' to be created"):
        sink.append(events(0, 1))
    assert source.read(1.5) == []
    kafka.create_topic(name=late)
    sink.append(events(1, 3))
    assert drain(source, 2) == events(1, 3)
    assert caplog.text.count("Waiting for the Kafka topic") == 1


def test_added_partitions_are_read_from_their_start(kafka, store, topic):
    source, sink = store.source(), store.sink()
    sink.append(events(0, 1))
    read(source, 1)
    with kafka.admin() as admin:
        admin.create_partitions({topic: 3})
    read_until(source, lambda _: len(source.position().offsets) == 3)
    kafka.produce(topic, events(1, 4), partition=2)
    assert read(source, 3) == events(1, 4)
    assert source.position().offsets == {f"{topic}:0": 1, f"{topic}:1": 0, f"{topic}:2": 3}
    for _ in range(10):
        sink.append(events(0, 1))
    assert len(read(source, 10)) == 10


def test_one_append_keeps_its_order_on_a_topic_of_many_partitions(kafka, store):
    store.use(servers=kafka.servers, topic=kafka.create_topic(4))
    store.sink().append(events(0, 20_000))
    assert read(store.source(), 20_000) == events(0, 20_000)


def test_a_partition_without_a_leader_does_not_hold_up_the_others(kafka, store, monkeypatch):
    topic = kafka.create_topic(2)
    store.use(servers=kafka.servers, topic=topic)
    describe = Admin.describe
    # A cluster of one broker cannot lose the leader of one partition alone.
    split = {"online": [f"{topic}:0"], "offline": [f"{topic}:1"]}
    monkeypatch.setattr(Admin, "describe", lambda *arguments: describe(*arguments)._replace(**split))
    kafka.produce(topic, events(0, 2), partition=0)
    source = store.source()
    assert read(source, 2) == events(0, 2)
    wait_for(source, f"a leader for {topic}:1")
    assert source.progress().lag == {f"{topic}:0": 0}


def test_aborted_transactions_are_skipped_and_lag_reaches_zero(kafka, store, topic):
    with closing(KafkaProducer(bootstrap_servers=kafka.servers, transactional_id=topic)) as producer:
        producer.init_transactions()
        for value in (b"kept", b"aborted", b"kept", b"aborted"):
            producer.begin_transaction()
            producer.send(topic, value).get(30)
            producer.commit_transaction() if value == b"kept" else producer.abort_transaction()
    source = store.source()
    assert read_until(source, lambda _: source.position().offsets == {f"{topic}:0": 8}) == [b"kept"] * 2
    assert drain(source) == []
    assert source.position().missed == 0


def test_expired_offsets_are_counted_as_missed(kafka, store, topic, caplog):
    source = store.source()
    kafka.produce(topic, events(0, 5))
    read(source, 5)
    source.close()
    kafka.produce(topic, events(5, 60))
    with kafka.admin() as admin:
        admin.delete_records({TopicPartition(topic, 0): 50})
    resumed, newcomer = store.source(source.position()), store.source()
    assert read(resumed, 10) == read(newcomer, 10) == events(50, 60)
    assert (resumed.position().missed, newcomer.position().missed) == (45, 0)
    assert caplog.text.count("Missed 45 offsets") == 1


def test_retention_that_overtakes_a_running_source_is_counted(kafka, store, topic):
    sink = store.sink()
    for _ in range(30):  # Several times what the source and its client read ahead.
        sink.append([b"x" * 100_000] * 100)
    source = store.source()
    values = read(source, 1)
    with kafka.admin() as admin:
        admin.delete_records({TopicPartition(topic, 0): 2990})
    values += drain(source)
    assert 0 < source.position().missed == 3000 - len(values)


def test_a_topic_recreated_between_runs_is_read_from_its_start(kafka, store, topic, caplog):
    source = store.source()
    kafka.produce(topic, events(0, 5))
    read(source, 5)
    source.close()
    recreate(kafka, topic)
    kafka.produce(topic, events(5, 25))
    assert read(store.source(source.position()), 20) == events(5, 25)
    assert "deleted and recreated" in caplog.text


def test_a_topic_recreated_between_probes_is_never_read_from_stale_offsets(kafka, store, topic, monkeypatch):
    monkeypatch.setattr("livectr_service.sources.kafka.fetcher.PROBE_SECONDS", 3600)
    source = store.source()
    kafka.produce(topic, events(0, 5))
    read(source, 5)
    recreate(kafka, topic)
    kafka.produce(topic, events(5, 25), linger_ms=100)
    assert read(source, 1)[0] == events(5, 6)[0]


def test_a_position_from_the_embedded_log_is_refused(store, topic):
    with pytest.raises(LivectrError, match=f"from the embedded log, but is now set to read the Kafka topic '{topic}'"):
        store.source(Position({"@embedded": "id"}, {"@embedded:0": 3}))


def test_the_last_checkpoint_is_committed_for_lag_tools(kafka, store, topic, monkeypatch):
    monkeypatch.setattr("livectr_service.sources.kafka.source.CLOSE_SECONDS", 30)
    source, sink = store.source(), store.sink()
    sink.append(events(0, 3))
    read(source, 3)
    checkpoint = source.position()
    sink.append(events(3, 5))
    read(source, 2)
    source.checkpointed(checkpoint, Position())
    source.close()
    with kafka.admin() as admin:
        assert admin.list_group_offsets("livectr")["livectr"][TopicPartition(topic, 0)].offset == 3


def test_only_oversized_dead_letters_go_to_the_file(kafka, store, topic, caplog):
    dead_letters = kafka.create_topic(name=f"{topic}.dead-letters", **{"max.message.bytes": "10000"})
    sizes = [10, 20_000, 10, 2_000_000, 10]
    letters = [DeadLetter(f"{topic}:0:{n}", "malformed", "", b"x" * size) for n, size in enumerate(sizes)]
    source = store.source()
    source.set_aside(letters[:4])
    source.set_aside(letters[4:])
    assert filed_letters(store.folder) == [letters[1], letters[3]]
    assert [record.key.decode() for record in kafka.consume(dead_letters)] == [x.origin for x in letters[::2]]
    assert [record.levelno for record in caplog.records if record.name.startswith("livectr")] == [logging.WARNING]


@pytest.mark.parametrize("size", [20_000, 2_000_000], ids=["for the topic", "for the producer"])
def test_a_sink_names_an_event_that_is_too_large_and_carries_on(kafka, store, size):
    store.use(servers=kafka.servers, topic=kafka.create_topic(**{"max.message.bytes": "10000"}))
    sink = store.sink()
    with pytest.raises(UnavailableError, match=f"too large.* {size:,} bytes"):
        sink.append([b"x" * size])
    sink.append(events(0, 1))
    assert read(store.source(), 1) == events(0, 1)


def test_small_events_keep_their_order_where_a_batch_of_them_is_too_large(kafka, store):
    store.use(servers=kafka.servers, topic=kafka.create_topic(**{"max.message.bytes": "100000"}))
    values = [b"%1000d" % n for n in range(600)]
    store.sink().append(values)
    assert read(store.source(), 600) == values


def test_a_store_carries_on_with_the_other_client(kafka, store, topic, client):
    kafka.produce(topic, events(0, 2))
    source = store.source()
    read(source, 2)
    kafka.produce(topic, events(2, 4))
    (store.client,) = set(CLIENTS) - {client}
    store.use(servers=kafka.servers, topic=topic)
    assert read(store.source(source.position()), 2) == events(2, 4)


def test_records_without_a_timestamp_get_the_time_of_reading(store, monkeypatch):
    store.use(servers="127.0.0.1:9092")
    monkeypatch.setattr("time.time_ns", lambda: 7 * 10**6)
    assert open_cluster(store.kafka).chunk("clicks:0", range(2), [b"a", b"b"], [5, -1], ()).times == [5, 7]
