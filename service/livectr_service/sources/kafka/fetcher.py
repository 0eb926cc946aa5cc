"""The thread that follows a topic through outages, new partitions, retention and recreation."""

import logging
import threading
import time
from contextlib import closing, suppress
from queue import Empty, Queue

from livectr_service.sources.base import Chunk, Position
from livectr_service.sources.kafka.client import Admin, Cluster, Consumer
from livectr_service.sources.kafka.outage import OutageError
from livectr_service.sources.positions import advance, reconcile

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.1
PROBE_SECONDS = 1.0
RETRY_SECONDS = 1.0


class Fetcher(threading.Thread):
    """Fills `batches` with records and the position after them. Whatever a broker does, only this thread waits."""

    def __init__(self, cluster: Cluster, position: Position) -> None:
        super().__init__(name="livectr-fetcher", daemon=True)
        self.batches: Queue[tuple[list[Chunk], Position]] = Queue(maxsize=1)
        self.ends: dict[str, int] = {}
        """Where each partition ends, for those that could be asked."""
        self.outage: OutageError | None = OutageError(f"a first answer from Kafka at {cluster.settings.servers}")
        self.checkpoint: Position | None = None
        """The position to commit to the consumer group."""
        self._committed: Position | None = None
        self._cluster = cluster
        self._topic = cluster.settings.topic
        self._position = position
        self._stopping = threading.Event()

    def run(self) -> None:
        while not self._stopping.is_set():
            try:
                with closing(Admin(self._cluster)) as admin:
                    self._probe(admin)
                    while not self._stopping.is_set():
                        self._follow(admin)
                    self._commit()
            except OutageError as error:
                self.ends = {}
                self._report(error)
                self._stopping.wait(RETRY_SECONDS)

    def stop(self, timeout: float) -> None:
        """Wait up to `timeout` seconds for the last commit. A thread that is waiting for a broker ends later."""
        self._stopping.set()
        with suppress(Empty):
            self.batches.get_nowait()
        self.join(timeout)

    def _follow(self, admin: Admin) -> None:
        """Read until the log changes in a way that needs a new consumer."""
        with closing(Consumer(self._cluster, self._position.offsets)) as consumer:
            probe_at = time.monotonic() + PROBE_SECONDS
            while not self._stopping.is_set():
                if chunks := consumer.poll(POLL_SECONDS):
                    # Records are fetched by topic name, so only asking afterwards proves which topic they came from.
                    topic = admin.describe(self._topic)
                    if topic.id != self._position.logs[self._topic]:
                        self._probe(admin)
                        return
                    self._hand_over(chunks, advance(self._position, {c.partition: c.offsets[-1] + 1 for c in chunks}))
                    self._report_offline(topic.offline)
                if time.monotonic() >= probe_at:
                    if self._probe(admin, consumer):
                        return
                    probe_at = time.monotonic() + PROBE_SECONDS
                self._commit()

    def _probe(self, admin: Admin, consumer: Consumer | None = None) -> bool:
        """Compare the position with what the log holds, and return whether that moved it.

        A consumer says nothing when its broker vanishes, so this is also what notices an outage.
        """
        polled = advance(self._position, consumer.offsets() if consumer else {})
        topic = admin.describe(self._topic)
        held = admin.held(topic.online)
        if admin.describe(self._topic).id != topic.id:
            raise OutageError(f"the Kafka topic {self._topic!r} to settle after being recreated")
        position = reconcile(polled, self._topic, topic.id, held)
        if position != self._position:
            self._hand_over([], position)
        self.ends = {partition: span.stop for partition, span in held.items()}
        # An outage is over only once fetching works: a user may be allowed to describe a topic but not to read it.
        if consumer:
            self._report_offline(topic.offline)
        return position != polled

    def _hand_over(self, chunks: list[Chunk], position: Position) -> None:
        if not self._stopping.is_set():
            self.batches.put((chunks, position))
        self._position = position

    def _commit(self) -> None:
        checkpoint = self.checkpoint
        if checkpoint is None or checkpoint == self._committed or checkpoint.logs != self._position.logs:
            return
        self._committed = checkpoint
        try:
            self._cluster.commit(checkpoint.offsets)
        except OutageError as error:
            group = self._cluster.settings.group
            logger.warning("Could not commit offsets to the group %r, which affects only lag tools. %s", group, error)

    def _report_offline(self, partitions: list[str]) -> None:
        self._report(OutageError(f"a leader for {', '.join(partitions)}") if partitions else None)

    def _report(self, outage: OutageError | None) -> None:
        if outage is None and self.outage is not None:
            logger.info("Reading the Kafka topic %r at %s", self._topic, self._cluster.settings.servers)
        elif outage is not None and (self.outage is None or outage.need != self.outage.need):
            logger.warning("%s", outage)
        self.outage = outage
