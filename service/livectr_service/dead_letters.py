"""Reads back the records that the learner set aside."""

import json
import logging
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from kafka import KafkaConsumer, TopicPartition

from livectr_service.config import Config
from livectr_service.sources.kafka.client import Admin, Cluster
from livectr_service.sources.settings import KafkaSettings

log = logging.getLogger(__name__)


class Letter(NamedTuple):
    """`value.encode("utf-8", "surrogateescape")` is the record, byte for byte."""

    time: str
    origin: str
    reason: str
    detail: str
    value: str


def read_dead_letters(config: Config) -> Iterator[Letter]:
    """Yield each letter once, though a replay writes it again: those in the store's files, then the topic's."""
    seen = set[int]()
    for letters in (_filed(config.store), _in_topic(config.kafka) if config.kafka.servers else ()):
        for letter in letters:
            # A topic that was recreated uses its offsets again.
            if (key := hash((letter.origin, letter.value))) not in seen:
                seen.add(key)
                yield letter


def _filed(folder: Path) -> Iterator[Letter]:
    for path in sorted(folder.glob("dead-letters*.jsonl")):
        with path.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    yield Letter(**json.loads(line))
                except ValueError:
                    log.warning("Line %d of %s was cut short by a crash. The replay writes it again", number, path)


def _in_topic(settings: KafkaSettings) -> Iterator[Letter]:
    cluster, topic = Cluster(settings), settings.dead_letter_topic
    consumer = cluster.connect(KafkaConsumer, auto_offset_reset="earliest", enable_auto_commit=False)
    with cluster.explained(), consumer, closing(Admin(cluster)) as admin:
        if topic not in consumer.topics():
            return
        for name, span in admin.spans(admin.describe(topic).online).items():
            partition = TopicPartition(topic, int(name.rpartition(":")[2]))
            consumer.assign([partition])
            consumer.seek(partition, span.start)
            while consumer.position(partition) < span.stop:
                if not (records := consumer.poll(1000).get(partition, ())):
                    admin.describe(topic)  # A consumer whose broker has gone would wait for ever.
                for record in records:
                    headers = {key: text.decode() for key, text in record.headers}
                    origin, reason, detail = (headers.get(key, "") for key in ("origin", "reason", "detail"))
                    time = datetime.fromtimestamp(record.timestamp / 1000, UTC).isoformat(timespec="milliseconds")
                    yield Letter(time, origin, reason, detail, (record.value or b"").decode("utf-8", "surrogateescape"))
