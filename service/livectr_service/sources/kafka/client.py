"""The seam around kafka-python. Partitions are named `topic:number`, and every failure is an `OutageError`."""

import logging
import random
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetAndMetadata, OffsetSpec, TopicPartition, errors
from kafka.net.compat import KafkaNetClient
from kafka.net.selector import NetworkSelector

from livectr_service.sources.base import Chunk
from livectr_service.sources.kafka.connections import Connections
from livectr_service.sources.kafka.outage import OutageError
from livectr_service.sources.kafka.tls import tls_context
from livectr_service.sources.positions import log_of
from livectr_service.sources.settings import KafkaSettings

# kafka-python logs every retry as an error, and at debug level the bytes of a login, password included.
logging.getLogger("kafka").setLevel(logging.CRITICAL)

REQUEST_MS = 4000
DELIVERY_MS = 8000
POLL_RECORDS = 10_000
FETCH_WAIT_MS = 100
"""A busy partition that was left out of a fetch, or is resumed, waits this long while the others are idle."""


class Topic(NamedTuple):
    """`id` is empty before Kafka 2.8. A partition is `offline` while it has no leader."""

    id: str
    online: list[str]
    offline: list[str]


class Record(NamedTuple):
    value: bytes
    key: bytes | None = None
    headers: Sequence[tuple[str, bytes]] = ()


class Cluster:
    """How to reach the brokers. It holds no connection."""

    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self._tls = tls_context(settings) if settings.uses_tls else None

    def commit(self, offsets: Mapping[str, int]) -> None:
        """Record the offsets under the consumer group."""
        # A consumer of its own keeps the group's troubles, such as a lost coordinator, away from reading.
        consumer = self.connect(KafkaConsumer, group_id=self.settings.group, enable_auto_commit=False)
        with self.explained(), consumer:
            marks = {_parse(partition): OffsetAndMetadata(offset, "", -1) for partition, offset in offsets.items()}
            consumer.commit(marks, timeout_ms=REQUEST_MS)

    def connect(self, client: Any, **options: Any) -> Any:
        """Construct one of kafka-python's clients."""
        settings = self.settings
        failures: deque[Exception] = deque(maxlen=20)
        # A constructor that fails leaves its thread and sockets open, so they are made here, where they can be closed.
        with self.explained(failures), ExitStack() as on_failure:

            def network(**config: Any) -> Any:
                selector = NetworkSelector(**config)
                net = KafkaNetClient(selector, Connections(selector, failures.append, **config))
                on_failure.callback(net.close)
                return net

            connected = client(
                kafka_client=network,
                client_id="livectr",
                bootstrap_servers=settings.servers,
                bootstrap_timeout_ms=REQUEST_MS,
                reconnect_backoff_ms=250,
                reconnect_backoff_max_ms=1000,
                security_protocol=settings.security_protocol,
                ssl_context=self._tls,
                sasl_mechanism=settings.sasl_mechanism,
                sasl_plain_username=settings.username,
                sasl_plain_password=settings.password and settings.password.get_secret_value(),
                **options,
            )
            on_failure.pop_all()
        return connected

    @contextmanager
    def explained(self, failures: Sequence[Exception] = ()) -> Iterator[None]:
        """Turn any error into an `OutageError` that names the likeliest cause, of it and the `failures` before it."""
        try:
            yield
        except OutageError:
            raise
        except Exception as error:  # Codecs and sockets raise errors of their own through kafka-python.
            raise self._explain([*failures, error]) from error

    def _explain(self, causes: Sequence[Exception]) -> OutageError:
        servers = self.settings.servers
        for cause in causes:
            if isinstance(cause, errors.SaslAuthenticationFailedError | errors.UnsupportedSaslMechanismError):
                return OutageError(f"Kafka at {servers} to accept the username, password and mechanism", str(cause))
            if isinstance(cause, errors.AuthorizationError):
                return OutageError(f"permission from Kafka at {servers}", str(cause))
            # kafka-python keeps only the text of a TLS error.
            if "[SSL" in str(cause) or "_ssl.c" in str(cause):
                return OutageError(f"a TLS connection to Kafka at {servers}", str(cause))
        return OutageError(
            f"a Kafka broker to answer at {servers} over {self.settings.security_protocol}", str(causes[0])
        )


class Admin:
    """Questions about topics. Any thread may ask."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        # Past its limit of requests in flight, kafka-python fails a request instead of queueing it.
        self._admin = cluster.connect(
            KafkaAdminClient, request_timeout_ms=REQUEST_MS, max_in_flight_requests_per_connection=10_000
        )

    def describe(self, topic: str, *, create: bool = False) -> Topic:
        with self._cluster.explained():
            (found,) = self._admin.describe_topics([topic])
            error = errors.for_code(found["error_code"])
            if error is errors.UnknownTopicOrPartitionError:
                if not create:
                    raise OutageError(f"the Kafka topic {topic!r} to be created")
                with suppress(errors.TopicAlreadyExistsError):
                    self._admin.create_topics([topic])
                self._admin.wait_for_topics([topic], timeout_ms=REQUEST_MS)
                return self.describe(topic)
            if error is not errors.NoError:
                raise error(topic)
        leaders = {f"{topic}:{item['partition_index']}": item["leader_id"] for item in found["partitions"]}
        online = sorted(partition for partition, leader in leaders.items() if leader >= 0)
        if not online:
            raise OutageError(f"a leader for the Kafka topic {topic!r}")
        return Topic(str(found.get("topic_id") or ""), online, sorted(leaders.keys() - online))

    def spans(self, partitions: Sequence[str]) -> dict[str, range]:
        """Return the offsets of each partition, from the earliest kept up to the first open transaction."""
        starts, ends = (self.offsets_at(partitions, edge) for edge in (OffsetSpec.EARLIEST, OffsetSpec.LATEST))
        return {partition: range(starts[partition], ends[partition]) for partition in partitions}

    def offsets_at(self, partitions: Sequence[str], time: int) -> dict[str, int]:
        """Return each partition's first offset from a time in epoch milliseconds on, or -1 if it has none."""
        with self._cluster.explained():
            found = self._admin.list_partition_offsets(dict.fromkeys(map(_parse, partitions), time), "read_committed")
        return {_name(partition): at.offset for partition, at in found.items()}

    def close(self) -> None:
        self._admin.close()


class Consumer:
    """Reads committed records from the given offsets on. It must not be used again after an error."""

    def __init__(self, cluster: Cluster, offsets: Mapping[str, int], *, envelopes: bool) -> None:
        self._cluster = cluster
        self._envelopes = envelopes
        self._paused: Set[str] = set()
        self._consumer = cluster.connect(
            KafkaConsumer,
            isolation_level="read_committed",
            auto_offset_reset="none",
            enable_auto_commit=False,
            max_poll_records=POLL_RECORDS,
            max_partition_fetch_bytes=2**22,
            fetch_max_bytes=2**24,
            fetch_max_wait_ms=FETCH_WAIT_MS,
            metrics_enabled=False,
        )
        self._consumer.assign([_parse(partition) for partition in offsets])
        for partition, offset in offsets.items():
            self._consumer.seek(_parse(partition), offset)

    def poll(self, timeout: float) -> list[Chunk]:
        """Return the next records. A partition whose offset is out of range has none."""
        with self._cluster.explained(), suppress(errors.OffsetOutOfRangeError):
            return [self._chunk(_name(item), records) for item, records in self._consumer.poll(timeout * 1000).items()]
        return []

    def pause(self, partitions: Set[str]) -> None:
        """Poll nothing from exactly these partitions."""
        self._consumer.pause(*map(_parse, partitions - self._paused))
        self._consumer.resume(*map(_parse, self._paused - partitions))
        self._paused = partitions

    def offsets(self) -> dict[str, int]:
        """Return the next offsets, which lie past any transaction markers and aborted records that were polled."""
        with self._cluster.explained():
            return {_name(item): self._consumer.position(item, timeout_ms=0) for item in self._consumer.assignment()}

    def close(self) -> None:
        self._consumer.close()

    def _chunk(self, partition: str, records: list[Any]) -> Chunk:
        now, enveloped = time.time_ns() // 10**6, records if self._envelopes else []
        return Chunk(
            partition,
            self._cluster.settings.roles[log_of(partition)],
            [r.offset for r in records],
            [r.value or b"" for r in records],
            [now if r.timestamp is None or r.timestamp < 0 else r.timestamp for r in records],
            [r.key for r in enveloped],
            [[(name, value or b"") for name, value in r.headers] for r in enveloped],
        )


class Producer:
    """Writes records to all in-sync replicas, in order. Any thread may use it.

    An `idempotent` one never stores a record twice, but once the broker has found one too large it says so of all.
    """

    def __init__(self, cluster: Cluster, *, idempotent: bool) -> None:
        self._cluster = cluster
        self._producer = cluster.connect(
            KafkaProducer,
            acks="all",
            enable_idempotence=idempotent,
            max_in_flight_requests_per_connection=5 if idempotent else 1,
            batch_size=2**18,
            max_block_ms=REQUEST_MS,
            request_timeout_ms=REQUEST_MS,
            delivery_timeout_ms=DELIVERY_MS,
            metrics_enabled=False,
        )

    def write(self, partitions: Sequence[str], records: Sequence[Record]) -> list[int]:
        """Write the records to one of a topic's `partitions`, and return the indexes of any too large for Kafka."""
        topic = _parse(partitions[0]).topic
        sent, too_large = {}, []
        with self._cluster.explained():
            # The producer refuses a partition that was added since it last refreshed its metadata.
            number = random.choice(
                list(self._producer.partitions_for(topic) & {_parse(p).partition for p in partitions})
            )
            for index, (value, key, headers) in enumerate(records):
                try:
                    sent[index] = self._producer.send(topic, value, key, list(headers), number)
                except errors.MessageSizeTooLargeError:
                    too_large.append(index)
            deadline = time.monotonic() + DELIVERY_MS / 1000
            for index, future in sent.items():
                try:
                    future.get(max(0, deadline - time.monotonic()))
                except errors.MessageSizeTooLargeError:
                    too_large.append(index)
        return too_large

    def close(self) -> None:
        # `close` alone raises, and leaves the thread running, if any record is still undelivered.
        self._producer._sender.force_close()
        self._producer._sender.join(1)
        with suppress(errors.KafkaError):
            self._producer.close(timeout=0)


def _parse(partition: str) -> Any:
    topic, _, number = partition.rpartition(":")
    return TopicPartition(topic, int(number))


def _name(partition: Any) -> str:
    return f"{partition.topic}:{partition.partition}"
