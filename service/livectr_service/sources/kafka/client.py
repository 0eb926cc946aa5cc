"""What is asked of a Kafka client library. Partitions are `topic:number`, and every failure is an `OutageError`."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from typing import Literal, NamedTuple, Protocol

from livectr_service.sources.base import Chunk
from livectr_service.sources.kafka.outage import OutageError
from livectr_service.sources.kafka.tls import tls_context
from livectr_service.sources.positions import log_of
from livectr_service.sources.settings import KafkaSettings

DELIVERY_MS = 8000
BATCH_BYTES = 2**18
POLL_RECORDS = 10_000
FETCH_WAIT_MS = 100
"""A busy partition that was left out of a fetch, or is resumed, waits this long while the others are idle."""
EARLIEST, LATEST = -2, -1
"""The times that stand for a partition's two ends in Kafka's protocol."""

Fault = Literal["login", "permission", "tls"]
Envelope = tuple[bytes | None, Iterable[tuple[str, bytes | None]] | None]
"""A record's key and headers, as a library gives them."""


class Topic(NamedTuple):
    """A partition is `offline` while it has no leader."""

    id: str
    """A UUID in hexadecimal with dashes, whichever the client, since stores keep it. Empty before Kafka 2.8."""
    online: list[str]
    offline: list[str]


class Record(NamedTuple):
    value: bytes
    key: bytes | None = None
    headers: Sequence[tuple[str, bytes]] = ()


class Admin(ABC):
    """Questions about topics. Any thread may ask."""

    def describe(self, topic: str, *, create: bool = False) -> Topic:
        if not (found := self._find(topic)) and create:
            self._create(topic)
            found = self._find(topic)
        if not found:
            raise OutageError(f"the Kafka topic {topic!r} to be created")
        identity, led = found
        online, offline = ([f"{topic}:{n}" for n in sorted(led) if led[n] == wanted] for wanted in (True, False))
        if not online:
            raise OutageError(f"a leader for the Kafka topic {topic!r}")
        return Topic(identity, online, offline)

    def spans(self, partitions: Sequence[str]) -> dict[str, range]:
        """Return the offsets of each partition, from the earliest kept up to the first open transaction."""
        starts, ends = (self.offsets_at(partitions, edge) for edge in (EARLIEST, LATEST))
        return {partition: range(starts[partition], ends[partition]) for partition in partitions}

    @abstractmethod
    def offsets_at(self, partitions: Sequence[str], time: int) -> dict[str, int]:
        """Return each partition's first offset from a time in epoch milliseconds on, or -1 if it has none."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _find(self, topic: str) -> tuple[str, dict[int, bool]] | None:
        """Return the topic's id and whether each partition has a leader, or None if there is no such topic."""

    @abstractmethod
    def _create(self, topic: str) -> None:
        """Create the topic unless it exists, and wait for it to show."""


class Consumer(Protocol):
    """Reads committed records from given offsets on. It must not be used again after an error."""

    def poll(self, timeout: float, paused: Set[str]) -> list[Chunk]:
        """Return each partition's chunks in order, and none of one that is `paused` or whose offset is out of range."""

    def offsets(self) -> dict[str, int]:
        """Return the next offsets, which lie past any transaction markers and aborted records that were polled."""

    def close(self) -> None: ...


class Producer(Protocol):
    """Writes records to all in-sync replicas, in order. Any thread may use it."""

    def write(self, partitions: Sequence[str], records: Sequence[Record]) -> list[int]:
        """Write the records to one of a topic's `partitions`, and return the indexes of any too large for Kafka."""

    def close(self) -> None: ...


class Cluster(ABC):
    """How to reach the brokers. It holds no connection."""

    request_ms = 4000

    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self._tls = tls_context(settings) if settings.uses_tls else None

    @abstractmethod
    def admin(self) -> Admin: ...

    @abstractmethod
    def consumer(self, offsets: Mapping[str, int], *, envelopes: bool) -> Consumer: ...

    @abstractmethod
    def producer(self, *, idempotent: bool) -> Producer:
        """An `idempotent` one never stores a record twice, but is not to be used again after one that is too large."""

    @abstractmethod
    def commit(self, offsets: Mapping[str, int]) -> None:
        """Record the offsets under the consumer group."""

    def chunk(
        self,
        partition: str,
        offsets: Sequence[int],
        values: Sequence[bytes],
        times: list[int],
        envelopes: Sequence[Envelope],
    ) -> Chunk:
        """Fill in what records may lack. Looking for gaps first keeps Python loops off the usual path."""
        if min(times) < 0:
            now = time.time_ns() // 10**6
            times = [now if stamp < 0 else stamp for stamp in times]
        return Chunk(
            partition,
            self.settings.roles[log_of(partition)],
            offsets,
            values,
            times,
            [key for key, _ in envelopes],
            [[(name, value or b"") for name, value in headers] if headers else () for _, headers in envelopes],
        )

    @contextmanager
    def explained(self, failures: Iterable[Exception] = ()) -> Iterator[None]:
        """Turn any error into an `OutageError` that names the likeliest cause, of it and the `failures` before it."""
        try:
            yield
        except OutageError:
            raise
        except Exception as error:  # Codecs and sockets raise errors of their own through a client.
            servers = self.settings.servers
            needs: dict[Fault | None, str] = {
                "login": f"Kafka at {servers} to accept the username, password and mechanism",
                "permission": f"permission from Kafka at {servers}",
                "tls": f"a TLS connection to Kafka at {servers}",
                None: f"a Kafka broker to answer at {servers} over {self.settings.security_protocol}",
            }
            fault, detail = min(map(self._diagnose, [*failures, error]), key=lambda cause: cause[0] is None)
            raise OutageError(needs[fault], detail) from error

    @abstractmethod
    def _diagnose(self, error: Exception) -> tuple[Fault | None, str]:
        """Return which fault the error shows, if any, and its text."""


def split(partition: str) -> tuple[str, int]:
    topic, _, number = partition.rpartition(":")
    return topic, int(number)
