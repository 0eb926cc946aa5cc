"""Producing events to the topics."""

from collections.abc import Sequence

from livectr_service.sources.base import Role, UnavailableError
from livectr_service.sources.kafka import open_cluster
from livectr_service.sources.kafka.client import Record
from livectr_service.sources.kafka.writer import Writer
from livectr_service.sources.settings import KafkaSettings


class KafkaSink:
    """A `Sink` over the topics. An append that fails may have stored some of its records."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._topics = {role: topic for topic, role in settings.roles.items()}
        self._default = settings.topic
        self._writer = Writer(open_cluster(settings), create=False, idempotent=True)

    def append(self, values: Sequence[bytes], role: Role = "events") -> None:
        if self._writer.write(self._topics.get(role, self._default), [Record(value) for value in values]):
            raise UnavailableError(
                f"Kafka refused an event as too large. The largest of these has {max(map(len, values)):,} bytes, "
                "and the others may have been stored."
            )

    def close(self) -> None:
        self._writer.close()
