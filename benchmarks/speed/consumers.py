"""The peers that read Kafka: `python -m benchmarks.speed.consumers NAME SERVERS TOPIC COUNT`."""

import sys
from functools import partial

import msgspec


def bare(servers, topic, count):
    from kafka import KafkaConsumer, TopicPartition

    consumer = KafkaConsumer(
        bootstrap_servers=servers, enable_auto_commit=False, max_poll_records=10_000, max_partition_fetch_bytes=4 << 20
    )
    consumer.assign([TopicPartition(topic, 0)])
    consumer.seek_to_beginning()
    while count > 0:
        count -= sum(map(len, consumer.poll(100).values()))
    consumer.close()


def as_text(record, decode=msgspec.json.decode):
    event = decode(record)
    words = [
        f"{name}={value.bit_length() if type(value) is int else value}" for name, value in event["features"].items()
    ]
    return f"{2 * event['label'] - 1} |f {' '.join(words)}"


def vw(convert, servers, topic, count):
    from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
    from vowpalwabbit import Workspace

    model = Workspace("--loss_function logistic -b 22 --quiet")
    settings = {"group.id": "peer", "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
    consumer = Consumer({"bootstrap.servers": servers} | settings)
    consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
    while count > 0:
        for message in (messages := consumer.consume(min(count, 5000), 0.1)):
            model.learn(convert(message.value()))
        count -= len(messages)
    print(model.get_sum_loss() / model.get_weighted_examples())


{"bare": bare, "vw": partial(vw, as_text), "vw-text": partial(vw, bytes.decode)}[sys.argv[1]](
    sys.argv[2], sys.argv[3], int(sys.argv[4])
)
