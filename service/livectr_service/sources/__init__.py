"""Where events come from, and where `POST /v1/events` and rejected events go."""

from pathlib import Path

from livectr.errors import LivectrError
from livectr_service.sources.base import Chunk, Position, Sink, Source, StartAt
from livectr_service.sources.dead_letter_file import DeadLetterFile
from livectr_service.sources.embedded.sink import EmbeddedSink
from livectr_service.sources.embedded.source import EmbeddedSource
from livectr_service.sources.settings import KafkaSettings, LogSettings


def open_source(
    kafka: KafkaSettings,
    log: LogSettings,
    folder: Path,
    position: Position,
    *,
    envelopes: bool = False,
    start_at: StartAt = "earliest",
) -> Source:
    """Open the configured log at `position`, without waiting for a broker. `folder` is the store's.

    With `envelopes`, chunks carry keys and headers. `start_at` applies only if `position` has no offsets, and only to
    the partitions that exist when the log is first seen.
    """
    dead_letters = DeadLetterFile(folder, log.dead_letter_bytes)
    if kafka.servers is None:
        return EmbeddedSource(log, folder, position, dead_letters, envelopes=envelopes, start_at=start_at)
    from livectr_service.sources.kafka.source import KafkaSource

    return KafkaSource(kafka, position, dead_letters, envelopes=envelopes, start_at=start_at)


def open_sink(kafka: KafkaSettings, log: LogSettings, folder: Path) -> Sink:
    """Open the writing end of the configured log, without waiting for a broker."""
    if kafka.servers is None:
        return EmbeddedSink(log, folder)
    from livectr_service.sources.kafka.sink import KafkaSink

    return KafkaSink(kafka)


def sample(kafka: KafkaSettings, count: int) -> list[Chunk]:
    """Return up to `count` of the newest records of each topic, with their envelopes. Nothing is written anywhere."""
    if kafka.servers is None:
        raise LivectrError("Cannot sample a topic, as no Kafka servers are set.")
    from livectr_service.sources.kafka.outage import OutageError
    from livectr_service.sources.kafka.sampling import newest_records

    try:
        return newest_records(kafka, count)
    except OutageError as error:
        raise LivectrError(f"Cannot sample Kafka: gave up waiting for {error.waiting_for}.") from error
