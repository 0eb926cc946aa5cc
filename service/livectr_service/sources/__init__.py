"""Where events come from, and where `POST /v1/events` and rejected events go."""

from pathlib import Path

from livectr_service.sources.base import Position, Sink, Source
from livectr_service.sources.dead_letter_file import DeadLetterFile
from livectr_service.sources.embedded.sink import EmbeddedSink
from livectr_service.sources.embedded.source import EmbeddedSource
from livectr_service.sources.settings import KafkaSettings, LogSettings


def open_source(kafka: KafkaSettings, log: LogSettings, folder: Path, position: Position) -> Source:
    """Open the configured log at `position`, without waiting for a broker. `folder` is the store's."""
    dead_letters = DeadLetterFile(folder, log.dead_letter_bytes)
    if kafka.servers is None:
        return EmbeddedSource(log, folder, position, dead_letters)
    from livectr_service.sources.kafka.source import KafkaSource

    return KafkaSource(kafka, position, dead_letters)


def open_sink(kafka: KafkaSettings, log: LogSettings, folder: Path) -> Sink:
    """Open the writing end of the configured log, without waiting for a broker."""
    if kafka.servers is None:
        return EmbeddedSink(log, folder)
    from livectr_service.sources.kafka.sink import KafkaSink

    return KafkaSink(kafka)
