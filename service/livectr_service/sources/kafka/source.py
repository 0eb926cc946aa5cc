"""The learner's side of Kafka."""

import time
from collections.abc import Collection, Sequence

from livectr_service.sources.base import Chunk, DeadLetter, Position, Progress, StartAt
from livectr_service.sources.dead_letter_file import DeadLetterFile
from livectr_service.sources.kafka import open_cluster
from livectr_service.sources.kafka.dead_letter_topic import DeadLetterTopic
from livectr_service.sources.kafka.fetcher import Fetcher
from livectr_service.sources.kafka.prefetch import Prefetch
from livectr_service.sources.positions import claim
from livectr_service.sources.settings import KafkaSettings

CLOSE_SECONDS = 3.0
FRESH_SECONDS = 3.0
"""How long the end of a partition, once seen, counts as known."""


class KafkaSource:
    """The `Source` over all partitions of the topics. Its position counts what was read, not what was fetched ahead."""

    def __init__(
        self,
        settings: KafkaSettings,
        position: Position,
        dead_letter_file: DeadLetterFile,
        *,
        envelopes: bool,
        start_at: StartAt,
    ) -> None:
        self._position = claim(position, settings.roles)
        cluster = open_cluster(settings)
        self._dead_letters = DeadLetterTopic(cluster, dead_letter_file)
        self._prefetch = Prefetch(self._position)
        self._fetcher = Fetcher(cluster, self._prefetch, envelopes=envelopes, start_at=start_at)
        self._fetcher.start()

    def read(self, timeout: float) -> list[Chunk]:
        chunks, self._position = self._prefetch.take(timeout)
        if not chunks and not self._fetcher.is_alive():
            raise RuntimeError("The thread that fetches from Kafka has ended")
        return chunks

    def hold(self, partitions: Collection[str]) -> None:
        self._prefetch.hold(partitions)

    def position(self) -> Position:
        return self._position

    def progress(self) -> Progress:
        ends, seen_at, outage = self._fetcher.sighting
        waiting_for = outage.waiting_for if outage else None
        if time.monotonic() - seen_at > FRESH_SECONDS or ends.keys() - self._position.offsets.keys():
            return Progress({}, waiting_for or "Kafka to say where the partitions end")
        return Progress(self._prefetch.lag(ends), waiting_for)

    def set_aside(self, letters: Sequence[DeadLetter]) -> None:
        self._dead_letters.write(letters)

    def checkpointed(self, newest: Position, fallback: Position) -> None:
        self._fetcher.checkpoint = newest

    def close(self) -> None:
        self._fetcher.stop(CLOSE_SECONDS)
        self._dead_letters.close()
