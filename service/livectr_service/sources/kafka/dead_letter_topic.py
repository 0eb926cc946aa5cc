"""Rejected records in Kafka, or on disk when Kafka will not have them."""

import logging
import time
from collections.abc import Sequence

from livectr_service.sources.base import DeadLetter
from livectr_service.sources.dead_letter_file import DeadLetterFile
from livectr_service.sources.kafka.client import Cluster, Record
from livectr_service.sources.kafka.outage import OutageError
from livectr_service.sources.kafka.writer import Writer

logger = logging.getLogger(__name__)

RETRY_SECONDS = 60
"""How long the topic is left alone after a failure, since each attempt can hold the learner up for seconds."""


class DeadLetterTopic:
    """Each record has the origin as its key, the original bytes as its value, and headers that say why."""

    def __init__(self, cluster: Cluster, file: DeadLetterFile) -> None:
        self._topic = cluster.settings.dead_letter_topic
        self._writer = Writer(cluster, create=True, idempotent=False)
        self._file = file
        self._retry_at = 0.0

    def write(self, letters: Sequence[DeadLetter]) -> None:
        """Return once the letters are durable, in one place or the other."""
        if letters and time.monotonic() >= self._retry_at:
            letters = self._produce(letters)
        self._file.write(letters)

    def close(self) -> None:
        self._writer.close()

    def _produce(self, letters: Sequence[DeadLetter]) -> Sequence[DeadLetter]:
        """Return the letters that the topic may not have."""
        try:
            too_large = self._writer.write(self._topic, [_record(letter) for letter in letters])
        except OutageError as error:
            self._retry_at = time.monotonic() + RETRY_SECONDS
            logger.warning(
                "Dead letters go to %s for the next %d s, as the topic %r cannot be written. %s",
                self._file.path,
                RETRY_SECONDS,
                self._topic,
                error,
            )
            return letters
        if too_large:
            logger.warning(
                "Dead letters too large for the topic %r go to %s: %d now", self._topic, self._file.path, len(too_large)
            )
        return [letters[index] for index in sorted(too_large)]


def _record(letter: DeadLetter) -> Record:
    headers = {"origin": letter.origin, "reason": letter.reason, "detail": letter.detail}
    encoded = [(name, text.encode(errors="backslashreplace")) for name, text in headers.items()]
    return Record(letter.value, letter.origin.encode(), encoded)
