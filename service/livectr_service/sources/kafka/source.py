"""The learner's side of a Kafka topic."""

from collections.abc import Sequence
from queue import Empty

from livectr_service.sources.base import Chunk, DeadLetter, Position, Progress
from livectr_service.sources.dead_letter_file import DeadLetterFile
from livectr_service.sources.kafka.client import Cluster
from livectr_service.sources.kafka.dead_letter_topic import DeadLetterTopic
from livectr_service.sources.kafka.fetcher import Fetcher
from livectr_service.sources.positions import claim
from livectr_service.sources.settings import KafkaSettings

CLOSE_SECONDS = 3.0


class KafkaSource:
    """The `Source` over every partition of a topic. Its position counts what was read, not what was fetched ahead."""

    def __init__(self, settings: KafkaSettings, position: Position, dead_letter_file: DeadLetterFile) -> None:
        self._position = claim(position, settings.topic)
        cluster = Cluster(settings)
        self._dead_letters = DeadLetterTopic(cluster, dead_letter_file)
        self._fetcher = Fetcher(cluster, self._position)
        self._fetcher.start()

    def read(self, timeout: float) -> list[Chunk]:
        try:
            chunks, self._position = self._fetcher.batches.get(timeout=max(0, timeout))
        except Empty:
            if not self._fetcher.is_alive():
                raise RuntimeError("The thread that fetches from Kafka has ended") from None
            return []
        return chunks

    def position(self) -> Position:
        return self._position

    def progress(self) -> Progress:
        offsets, outage = self._position.offsets, self._fetcher.outage
        lag = {partition: max(0, end - offsets.get(partition, 0)) for partition, end in self._fetcher.ends.items()}
        return Progress(lag, outage.waiting_for if outage else None)

    def set_aside(self, letters: Sequence[DeadLetter]) -> None:
        self._dead_letters.write(letters)

    def checkpointed(self, newest: Position, fallback: Position) -> None:
        self._fetcher.checkpoint = newest

    def close(self) -> None:
        self._fetcher.stop(CLOSE_SECONDS)
        self._dead_letters.close()
