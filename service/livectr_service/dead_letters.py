"""Reads back the records that the learner set aside."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from livectr_service.config import Config
from livectr_service.sources.kafka import open_cluster
from livectr_service.sources.kafka.outage import OutageError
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
    for letters in (_filed(config.folder), _in_topic(config.kafka) if config.kafka.servers else ()):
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
    topic = settings.dead_letter_topic
    cluster = open_cluster(settings.model_copy(update={"topic": topic, "click_topic": None}))
    with closing(cluster.admin()) as admin:
        try:
            spans = admin.spans(admin.describe(topic).online)
        except OutageError as error:
            if error.need.endswith("to be created"):  # Nothing has been set aside yet.
                return
            raise
        for partition, span in spans.items():
            with closing(cluster.consumer({partition: span.start}, envelopes=True)) as consumer:
                while consumer.offsets()[partition] < span.stop:
                    if not (chunks := consumer.poll(1, frozenset())):
                        admin.describe(topic)  # A consumer whose broker has gone would wait for ever.
                    for chunk in chunks:
                        yield from map(_letter, chunk.times, chunk.headers, chunk.values)


def _letter(milliseconds: int, headers: Sequence[tuple[str, bytes]], value: bytes) -> Letter:
    origin, reason, detail = (dict(headers).get(name, b"").decode() for name in ("origin", "reason", "detail"))
    time = datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="milliseconds")
    return Letter(time, origin, reason, detail, value.decode("utf-8", "surrogateescape"))
