"""The client on kafka-python."""

import logging
import random
import time
from collections import deque
from collections.abc import Mapping, Sequence, Set
from contextlib import ExitStack, suppress
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition, errors
from kafka.net.compat import KafkaNetClient
from kafka.net.selector import NetworkSelector

from livectr_service.sources.base import Chunk
from livectr_service.sources.kafka.batches import Runs
from livectr_service.sources.kafka.client import (
    BATCH_BYTES,
    DELIVERY_MS,
    FETCH_WAIT_MS,
    POLL_RECORDS,
    Admin,
    Cluster,
    Fault,
    Record,
    split,
)
from livectr_service.sources.kafka.connections import Connections

# kafka-python logs every retry as an error, and at debug level the bytes of a login, password included.
logging.getLogger("kafka").setLevel(logging.CRITICAL)

_POLL_RUNS = 16


class PythonCluster(Cluster):
    def admin(self) -> "PythonAdmin":
        return PythonAdmin(self)

    def consumer(self, offsets: Mapping[str, int], *, envelopes: bool) -> "PythonConsumer":
        return PythonConsumer(self, offsets, envelopes=envelopes)

    def producer(self, *, idempotent: bool) -> "PythonProducer":
        return PythonProducer(self, idempotent=idempotent)

    def commit(self, offsets: Mapping[str, int]) -> None:
        # A consumer of its own keeps the group's troubles, such as a lost coordinator, away from reading.
        consumer = self.connect(KafkaConsumer, group_id=self.settings.group, enable_auto_commit=False)
        with self.explained(), consumer:
            marks = {_parse(partition): OffsetAndMetadata(offset, "", -1) for partition, offset in offsets.items()}
            consumer.commit(marks, timeout_ms=self.request_ms)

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
                bootstrap_timeout_ms=self.request_ms,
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

    def _diagnose(self, error: Exception) -> tuple[Fault | None, str]:
        text = str(error)
        if isinstance(error, errors.SaslAuthenticationFailedError | errors.UnsupportedSaslMechanismError):
            return "login", text
        if isinstance(error, errors.AuthorizationError):
            return "permission", text
        # kafka-python keeps only the text of a TLS error.
        return "tls" if "[SSL" in text or "_ssl.c" in text else None, text


class PythonAdmin(Admin):
    def __init__(self, cluster: PythonCluster) -> None:
        self._cluster = cluster
        # Past its limit of requests in flight, kafka-python fails a request instead of queueing it.
        self._admin = cluster.connect(
            KafkaAdminClient, request_timeout_ms=cluster.request_ms, max_in_flight_requests_per_connection=10_000
        )

    def offsets_at(self, partitions: Sequence[str], time: int) -> dict[str, int]:
        with self._cluster.explained():
            found = self._admin.list_partition_offsets(dict.fromkeys(map(_parse, partitions), time), "read_committed")
        return {_name(partition): at.offset for partition, at in found.items()}

    def close(self) -> None:
        self._admin.close()

    def _find(self, topic: str) -> tuple[str, dict[int, bool]] | None:
        with self._cluster.explained():
            (found,) = self._admin.describe_topics([topic])
            error = errors.for_code(found["error_code"])
            if error is errors.UnknownTopicOrPartitionError:
                return None
            if error is not errors.NoError:
                raise error(topic)
        led = {item["partition_index"]: item["leader_id"] >= 0 for item in found["partitions"]}
        return str(found.get("topic_id") or ""), led

    def _create(self, topic: str) -> None:
        with self._cluster.explained():
            with suppress(errors.TopicAlreadyExistsError):
                self._admin.create_topics([topic])
            self._admin.wait_for_topics([topic], timeout_ms=self._cluster.request_ms)


class PythonConsumer:
    def __init__(self, cluster: PythonCluster, offsets: Mapping[str, int], *, envelopes: bool) -> None:
        self._cluster = cluster
        self._envelopes = envelopes
        self._paused: Set[str] = set()
        self._consumer = cluster.connect(
            KafkaConsumer,
            isolation_level="read_committed",
            auto_offset_reset="none",
            enable_auto_commit=False,
            max_poll_records=POLL_RECORDS if envelopes else _POLL_RUNS,
            max_partition_fetch_bytes=2**22,
            fetch_max_bytes=2**24,
            fetch_max_wait_ms=FETCH_WAIT_MS,
            metrics_enabled=False,
        )
        if not envelopes:
            self._consumer._fetcher.PartitionRecords = Runs
        self._consumer.assign([_parse(partition) for partition in offsets])
        for partition, offset in offsets.items():
            self._consumer.seek(_parse(partition), offset)

    def poll(self, timeout: float, paused: Set[str]) -> list[Chunk]:
        with self._cluster.explained(), suppress(errors.OffsetOutOfRangeError):
            self._consumer.pause(*map(_parse, paused - self._paused))
            self._consumer.resume(*map(_parse, self._paused - paused))
            self._paused = paused
            polled = [(_name(item), records) for item, records in self._consumer.poll(timeout * 1000).items()]
            if self._envelopes:
                return [self._chunk(partition, records) for partition, records in polled]
            return [
                self._cluster.chunk(partition, run.offsets.tolist(), run.values, run.times.tolist(), ())
                for partition, runs in polled
                for run in runs
            ]
        return []

    def offsets(self) -> dict[str, int]:
        with self._cluster.explained():
            return {_name(item): self._consumer.position(item, timeout_ms=0) for item in self._consumer.assignment()}

    def close(self) -> None:
        self._consumer.close()

    def _chunk(self, partition: str, records: list[Any]) -> Chunk:
        return self._cluster.chunk(
            partition,
            [r.offset for r in records],
            [r.value or b"" for r in records],
            [-1 if r.timestamp is None else r.timestamp for r in records],
            [(r.key, r.headers) for r in records],
        )


class PythonProducer:
    def __init__(self, cluster: PythonCluster, *, idempotent: bool) -> None:
        self._cluster = cluster
        self._producer = cluster.connect(
            KafkaProducer,
            acks="all",
            enable_idempotence=idempotent,
            max_in_flight_requests_per_connection=5 if idempotent else 1,
            batch_size=BATCH_BYTES,
            max_block_ms=cluster.request_ms,
            request_timeout_ms=cluster.request_ms,
            delivery_timeout_ms=DELIVERY_MS,
            metrics_enabled=False,
        )

    def write(self, partitions: Sequence[str], records: Sequence[Record]) -> list[int]:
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
    return TopicPartition(*split(partition))


def _name(partition: Any) -> str:
    return f"{partition.topic}:{partition.partition}"
