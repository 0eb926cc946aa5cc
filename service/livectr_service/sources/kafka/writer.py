"""Writing to topics across outages."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing

from livectr_service.sources.kafka.client import Admin, Cluster, Producer, Record
from livectr_service.sources.kafka.outage import OutageError


class Writer:
    """Connects when first used, and again after any failure. Any thread may use it."""

    def __init__(self, cluster: Cluster, *, create: bool, idempotent: bool) -> None:
        self._cluster = cluster
        self._create = create
        self._idempotent = idempotent
        self._lock = threading.Lock()
        self._clients: tuple[Admin, Producer] | None = None
        self._refusal: OutageError | None = None

    def write(self, topic: str, records: Sequence[Record]) -> list[int]:
        """Make the records durable, in order on one partition. Return the indexes of any that were too large."""
        admin, producer = clients = self._connect()
        try:
            # Asking first names the cause at once, where a producer would only time out.
            too_large = producer.write(admin.describe(topic, create=self._create).online, records)
        except OutageError:
            self._drop(clients)
            raise
        if too_large and self._idempotent:
            self._drop(clients)
        return too_large

    def close(self) -> None:
        self._drop(self._clients)

    def _connect(self) -> tuple[Admin, Producer]:
        earlier = self._refusal
        with self._lock:
            if self._clients is None:
                # Threads that queued behind a failed attempt share its result, instead of each taking a turn.
                if self._refusal and self._refusal is not earlier:
                    raise OutageError(self._refusal.waiting_for)
                try:
                    with ExitStack() as on_failure:
                        admin = on_failure.enter_context(closing(self._cluster.admin()))
                        self._clients = admin, self._cluster.producer(idempotent=self._idempotent)
                        on_failure.pop_all()
                except OutageError as error:
                    self._refusal = error
                    raise
            return self._clients

    def _drop(self, clients: tuple[Admin, Producer] | None) -> None:
        with self._lock:
            if clients is None or clients is not self._clients:
                return
            self._clients = None
        for client in clients:
            client.close()
