"""From a backlog in Apache Kafka to a checkpoint. The broker's own CPU time is on neither side."""

import contextlib
import sys

from confluent_kafka import Producer

from benchmarks.peers import run
from benchmarks.speed.bench import FM8, HEAD, LIVECTR, marginal
from livectr.store.folder import Store
from tests import kafka_broker


def fill(broker, file):
    topic, producer = broker.create_topic(), Producer({"bootstrap.servers": broker.servers, "linger.ms": 50})
    with file.open("rb") as lines:
        for n, line in enumerate(lines, 1):
            producer.produce(topic, line.rstrip())
            if not n % 50_000:
                producer.flush()
    producer.flush()
    return topic


def newest(store):
    with contextlib.suppress(IndexError, FileNotFoundError), store.read(*store.files()[-1]) as snapshot:
        return snapshot.header


def learn(bench, broker, topic, count, client):
    store = Store(bench.new_path())

    config = bench.config(FM8 | {"kafka": {"servers": broker.servers, "topic": topic, "client": client}})
    return run(
        LIVECTR,
        "learn",
        "-c",
        config,
        "--store",
        store.folder,
        until=lambda: (header := newest(store)) and header.events_learned == count,
    ), newest(store).lifetime["fm"]["log_loss"]


def measure(bench):
    if not kafka_broker.JARS.exists():
        kafka_broker.fetch_jars()
    (folder := bench.new_path()).mkdir()
    broker, sizes = kafka_broker.Broker(folder), (HEAD, bench.events)
    try:
        broker.start()
        topics = {
            file: [fill(broker, getattr(stream, file)) for stream in (bench.head, bench.whole)]
            for file in ("events", "vw_text")
        }
        for client, peer, file, title, target in (
            ("kafka-python", "bare", "events", "a bare kafka-python poll loop", 0.7),
            ("confluent", "vw", "events", "confluent-kafka feeding VW's LR in Python", 5),
            ("confluent", "vw-text", "vw_text", "the same, from a topic of VW's own text", None),
        ):
            (head, _), (whole, loss) = (
                learn(bench, broker, *pair, client) for pair in zip(topics["events"], sizes, strict=True)
            )
            ours = marginal(whole, head, bench.events - HEAD, loss)
            command = sys.executable, "-m", "benchmarks.speed.consumers", peer, broker.servers
            head, whole = (run(*command, *pair) for pair in zip(topics[file], sizes, strict=True))
            theirs = marginal(
                whole, head, bench.events - HEAD, float(whole.output.split()[-1]) if peer != "bare" else None
            )
            bench.compare(f"Kafka to snapshot, FM k=8, {client}", title, ours, theirs, target)
    finally:
        broker.stop()
