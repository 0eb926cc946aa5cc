"""The thread that follows the topics through outages, new partitions, retention and recreation."""

import logging
import threading
import time
from collections.abc import Mapping
from contextlib import closing
from math import inf
from typing import NamedTuple

from livectr_service.sources.base import Position, StartAt
from livectr_service.sources.kafka.client import Admin, Cluster, Consumer, Topic
from livectr_service.sources.kafka.outage import OutageError
from livectr_service.sources.kafka.prefetch import Prefetch
from livectr_service.sources.positions import advance, first_offsets, reconcile

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.1
PROBE_SECONDS = 1.0
RETRY_SECONDS = 1.0


class Sighting(NamedTuple):
    """Where the partitions that could be asked ended, at a monotonic time, and what is wrong."""

    ends: dict[str, int]
    at: float
    outage: OutageError | None


class Fetcher(threading.Thread):
    """Fills `prefetch`. Whatever a broker does, only this thread waits."""

    def __init__(self, cluster: Cluster, prefetch: Prefetch, *, envelopes: bool, start_at: StartAt) -> None:
        super().__init__(name="livectr-fetcher", daemon=True)
        self.sighting = Sighting({}, -inf, OutageError(f"a first answer from Kafka at {cluster.settings.servers}"))
        self.checkpoint: Position | None = None
        """The position to commit to the consumer group."""
        self._committed: Position | None = None
        self._cluster = cluster
        self._prefetch = prefetch
        self._envelopes = envelopes
        self._start_at = start_at
        self._stopping = threading.Event()

    def run(self) -> None:
        while not self._stopping.is_set():
            try:
                with closing(self._cluster.admin()) as admin:
                    self._probe(admin)
                    while not self._stopping.is_set():
                        self._follow(admin)
                    self._commit()
            except OutageError as error:
                self._report(Sighting({}, -inf, error))
                self._stopping.wait(RETRY_SECONDS)

    def stop(self, timeout: float) -> None:
        """Wait up to `timeout` seconds for the last commit. A thread that is waiting for a broker ends later."""
        self._stopping.set()
        self.join(timeout)

    def _follow(self, admin: Admin) -> None:
        """Read until the log changes in a way that needs a new consumer."""
        prefetch = self._prefetch
        with closing(self._cluster.consumer(prefetch.fetched, envelopes=self._envelopes)) as consumer:
            probe_at = time.monotonic() + PROBE_SECONDS
            while not self._stopping.is_set():
                if prefetch.wanted(POLL_SECONDS) and (chunks := consumer.poll(POLL_SECONDS, prefetch.full())):
                    # Records are fetched by topic name, so only asking afterwards proves which topic they came from.
                    topics = self._describe(admin)
                    if _ids(topics) != prefetch.position.logs:
                        self._probe(admin)
                        return
                    # Records prove that fetching works, and the lag is whole if every partition's end has been seen.
                    if self.sighting.outage and prefetch.fetched.keys() <= self.sighting.ends.keys():
                        self._report(self.sighting._replace(outage=_leaderless(topics)))
                    prefetch.put(chunks)
                if time.monotonic() >= probe_at:
                    if self._probe(admin, consumer):
                        return
                    probe_at = time.monotonic() + PROBE_SECONDS
                self._commit()

    def _probe(self, admin: Admin, consumer: Consumer | None = None) -> bool:
        """Compare the position with what the topics hold, and return whether that moved it.

        A consumer says nothing when its broker vanishes, so this is also what notices an outage.
        """
        polled = consumer.offsets() if consumer else {}
        asked, topics = time.monotonic(), self._describe(admin)
        spans = admin.spans([partition for topic in topics.values() for partition in topic.online])
        first, leaderless = {}, _leaderless(topics)
        if not self._prefetch.position.offsets and self._start_at != "earliest":
            # A partition left out now would pass for a new one later, and be read from its start.
            if leaderless:
                raise leaderless
            first = first_offsets(self._start_at, spans, lambda time: admin.offsets_at(list(spans), time))
        if _ids(self._describe(admin)) != _ids(topics):
            raise OutageError("a Kafka topic to settle after being recreated")

        def move(position: Position) -> Position:
            position = advance(position, first)
            for name, topic in topics.items():
                position = reconcile(position, name, topic.id, {p: spans[p] for p in topic.online})
            return position

        # No lag is known while the position and the ends may be those of different logs.
        if _ids(topics) != self._prefetch.position.logs:
            self.sighting = self.sighting._replace(at=-inf)
        moved = self._prefetch.settle(polled, spans, move)
        # An outage is over only once fetching works: a user may be allowed to describe a topic but not to read it.
        outage = leaderless if consumer else self.sighting.outage or leaderless
        self._report(Sighting({partition: span.stop for partition, span in spans.items()}, asked, outage))
        return moved

    def _describe(self, admin: Admin) -> dict[str, Topic]:
        return {name: admin.describe(name) for name in self._cluster.settings.roles}

    def _commit(self) -> None:
        checkpoint = self.checkpoint
        if checkpoint is None or checkpoint == self._committed or checkpoint.logs != self._prefetch.position.logs:
            return
        self._committed = checkpoint
        try:
            self._cluster.commit(checkpoint.offsets)
        except OutageError as error:
            group = self._cluster.settings.group
            logger.warning("Could not commit offsets to the group %r, which affects only lag tools. %s", group, error)

    def _report(self, sighting: Sighting) -> None:
        before, outage, settings = self.sighting.outage, sighting.outage, self._cluster.settings
        if outage is None and before is not None:
            for topic in settings.roles:
                logger.info("Reading the Kafka topic %r at %s", topic, settings.servers)
        elif outage is not None and (before is None or outage.need != before.need):
            logger.warning("%s", outage)
        self.sighting = sighting


def _ids(topics: Mapping[str, Topic]) -> dict[str, str]:
    return {name: topic.id for name, topic in topics.items()}


def _leaderless(topics: Mapping[str, Topic]) -> OutageError | None:
    offline = [partition for topic in topics.values() for partition in topic.offline]
    return OutageError(f"a leader for {', '.join(offline)}") if offline else None
