"""The client on confluent-kafka, which wraps librdkafka."""

import random
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence, Set
from concurrent.futures import Future
from contextlib import closing, contextmanager
from functools import partial
from itertools import groupby, starmap
from operator import itemgetter
from typing import Any
from uuid import UUID

import confluent_kafka
from confluent_kafka import (
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec  # type: ignore[attr-defined]

from livectr.features.packed import Packed
from livectr_service.sources.base import Chunk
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

GATHER_SECONDS = 0.02
"""`consume` waits out its timeout unless the batch fills, so this is how long a record may be kept waiting."""
_AT_ONCE = 1000
"""So few messages stay in the cache until they are packed, and their memory serves the next."""

_FAULTS: dict[int, Fault] = {
    KafkaError._AUTHENTICATION: "login",
    KafkaError._SSL: "tls",
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "permission",
    KafkaError.GROUP_AUTHORIZATION_FAILED: "permission",
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: "permission",
}
# Reading needs no group, and a missing topic or partition is for the admin client to name.
_HARMLESS = {
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError._UNKNOWN_TOPIC,
    KafkaError._UNKNOWN_PARTITION,
}


class ConfluentCluster(Cluster):
    def admin(self) -> "ConfluentAdmin":
        return ConfluentAdmin(self)

    def consumer(self, offsets: Mapping[str, int], *, envelopes: bool) -> "ConfluentConsumer":
        return ConfluentConsumer(self, offsets, envelopes=envelopes)

    def producer(self, *, idempotent: bool) -> "ConfluentProducer":
        return ConfluentProducer(self, idempotent=idempotent)

    def commit(self, offsets: Mapping[str, int]) -> None:
        with closing(self.admin()) as admin:
            admin.commit(offsets)

    def connect(self, client: Any, options: Mapping[str, Any]) -> Any:
        """Construct one of confluent-kafka's clients, which connects in the background."""
        settings = self.settings
        security = {
            "security.protocol": settings.security_protocol,
            "sasl.mechanism": settings.sasl_mechanism,
            "sasl.username": settings.username,
            "sasl.password": settings.password and settings.password.get_secret_value(),
            "ssl.ca.location": settings.ca_file,
            "ssl.certificate.location": settings.cert_file,
            "ssl.key.location": settings.key_file or settings.cert_file,
            "ssl.key.password": settings.key_password and settings.key_password.get_secret_value(),
        }
        common = {
            "bootstrap.servers": settings.servers,
            "client.id": "livectr",
            "allow.auto.create.topics": False,
            "reconnect.backoff.ms": 250,
            "reconnect.backoff.max.ms": 1000,
            "enable.metrics.push": False,
            "log_level": 0,  # It would print every retry on standard error.
        }
        with self.explained():
            return client({**common, **{name: str(value) for name, value in security.items() if value}, **options})

    def _diagnose(self, error: Exception) -> tuple[Fault | None, str]:
        if not isinstance(error, KafkaException):
            return None, str(error) or type(error).__name__
        code, text = error.args[0].code(), error.args[0].str()
        # A certificate that the broker refuses after the handshake has the code of any broken connection.
        return "tls" if "SSL routines" in text else _FAULTS.get(code), text


class ConfluentAdmin(Admin):
    def __init__(self, cluster: ConfluentCluster) -> None:
        self._cluster = cluster
        self._seconds = cluster.request_ms / 1000
        self._failures = failures = deque[Exception](maxlen=20)
        self._admin = cluster.connect(AdminClient, {"error_cb": lambda error: failures.append(KafkaException(error))})

    def offsets_at(self, partitions: Sequence[str], time: int) -> dict[str, int]:
        specs = {TopicPartition(*split(partition)): OffsetSpec.for_timestamp(time) for partition in partitions}
        with self._cluster.explained(self._failures):
            found = self._ask("list_offsets", specs, isolation_level=IsolationLevel.READ_COMMITTED)
        return {_name(partition): at.offset for partition, at in found.items()}

    def commit(self, offsets: Mapping[str, int]) -> None:
        group = self._cluster.settings.group
        marks = [TopicPartition(*split(partition), offset) for partition, offset in offsets.items()]
        with self._cluster.explained(self._failures):
            done = self._ask("alter_consumer_group_offsets", [ConsumerGroupTopicPartitions(group, marks)])
            for mark in done[group].topic_partitions:
                if mark.error:
                    raise KafkaException(mark.error)

    def close(self) -> None:
        # Losing its last reference closes it, which cannot happen under a call that another thread is making.
        del self._admin

    def _find(self, topic: str) -> tuple[str, dict[int, bool]] | None:
        with self._cluster.explained(self._failures), _unless(KafkaError.UNKNOWN_TOPIC_OR_PART):
            found = self._ask("describe_topics", TopicCollection([topic]))[topic]
            high, low = found.topic_id.get_most_significant_bits(), found.topic_id.get_least_significant_bits()
            identity = str(UUID(int=high % 2**64 << 64 | low % 2**64)) if high or low else ""
            return identity, {item.id: item.leader is not None and item.leader.id >= 0 for item in found.partitions}
        return None

    def _create(self, topic: str) -> None:
        with self._cluster.explained(self._failures), _unless(KafkaError.TOPIC_ALREADY_EXISTS):
            self._ask("create_topics", [NewTopic(topic)], operation_timeout=self._seconds)
        deadline = time.monotonic() + self._seconds
        while not self._find(topic) and time.monotonic() < deadline:
            time.sleep(0.05)

    def _ask(self, question: str, subject: object, **options: Any) -> dict[Any, Any]:
        futures: dict[Any, Future[Any]] = getattr(self._admin, question)(
            subject, request_timeout=self._seconds, **options
        )
        try:
            answers = {key: future.result(self._seconds + 1) for key, future in futures.items()}
        finally:
            # A request only times out. Why connections failed is told to `error_cb`, and only when polling.
            self._admin.poll(0)
        self._failures.clear()
        return answers


class ConfluentConsumer:
    def __init__(self, cluster: ConfluentCluster, offsets: Mapping[str, int], *, envelopes: bool) -> None:
        self._cluster = cluster
        self._envelopes = envelopes
        self._offsets = dict(offsets)
        self._assigned: set[str] = set()
        options = {
            "group.id": cluster.settings.group,  # It insists on one, though it never joins.
            "isolation.level": "read_committed",
            "auto.offset.reset": "error",
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "check.crcs": True,
            # One queue serves all partitions, and it can overshoot by a fetch from each broker.
            "queued.max.messages.kbytes": 2**14,
            "fetch.max.bytes": 2**23,
            "fetch.queue.backoff.ms": 5,
            "fetch.wait.max.ms": FETCH_WAIT_MS,
        }
        self._consumer = cluster.connect(confluent_kafka.Consumer, options)

    def poll(self, timeout: float, paused: Set[str]) -> list[Chunk]:
        with self._cluster.explained():
            self._assign(self._offsets.keys() - paused)
            chunks, deadline = list[Chunk](), time.monotonic() + min(timeout, GATHER_SECONDS)
            for _ in range(POLL_RECORDS // _AT_ONCE):
                messages = self._consumer.consume(_AT_ONCE, max(deadline - time.monotonic(), 0))
                records = list(filter(self._is_record, messages)) if any(map(Message.error, messages)) else messages
                chunks += starmap(self._chunk, self._sort(records).items())
                if len(records) < _AT_ONCE:
                    break
            return chunks

    def offsets(self) -> dict[str, int]:
        with self._cluster.explained():
            # The position is negative until something has been consumed.
            for at in self._consumer.position(self._marks(self._assigned)):
                self._offsets[_name(at)] = max(self._offsets[_name(at)], at.offset)
        return dict(self._offsets)

    def close(self) -> None:
        self._consumer.close()

    def _assign(self, partitions: set[str]) -> None:
        # Unlike resuming, assigning says at which offset to go on, whatever was fetched and discarded meanwhile.
        if dropped := self._assigned - partitions:
            self._consumer.incremental_unassign(self._marks(dropped))
        if added := partitions - self._assigned:
            self._consumer.incremental_assign(self._marks(added))
        self._assigned = partitions

    def _marks(self, partitions: Set[str]) -> list[TopicPartition]:
        return [TopicPartition(*split(partition), self._offsets[partition]) for partition in partitions]

    def _is_record(self, message: Message) -> bool:
        if not (error := message.error()):
            return True
        if error.code() == KafkaError._AUTO_OFFSET_RESET:
            # The partition has stopped for good, so the next poll assigns it afresh.
            self._assign(self._assigned - {f"{message.topic()}:{message.partition()}"})
        elif error.code() not in _HARMLESS:
            raise KafkaException(error)
        return False

    def _sort(self, messages: list[Message]) -> dict[str, list[Message]]:
        """Sort by partition. Messages come in long runs, so Python does work only once a run."""
        partitions = defaultdict[str, list[Message]](list)
        one_topic = self._cluster.settings.click_topic is None
        for topic, run in [(self._cluster.settings.topic, messages)] if one_topic else groupby(messages, Message.topic):
            for number, records in groupby(run, Message.partition):
                partitions[f"{topic}:{number}"] += records
        return partitions

    def _chunk(self, partition: str, records: list[Any]) -> Chunk:
        span = range(records[0].offset(), records[-1].offset() + 1)
        self._offsets[partition] = span.stop
        return self._cluster.chunk(
            partition,
            span if len(span) == len(records) else [record.offset() for record in records],
            Packed.of([record.value() or b"" for record in records]),
            list(map(itemgetter(1), map(Message.timestamp, records))),
            [(record.key(), record.headers()) for record in records] if self._envelopes else (),
        )


class ConfluentProducer:
    def __init__(self, cluster: ConfluentCluster, *, idempotent: bool) -> None:
        self._cluster = cluster
        self._known: set[str] = set()
        options = {
            "acks": "all",
            "enable.idempotence": idempotent,
            "max.in.flight": 5 if idempotent else 1,
            "message.max.bytes": 2**20,
            "request.timeout.ms": cluster.request_ms,
            "delivery.timeout.ms": DELIVERY_MS,
        }
        self._producer = cluster.connect(confluent_kafka.Producer, options)

    def write(self, partitions: Sequence[str], records: Sequence[Record]) -> list[int]:
        topic, number = split(partition := random.choice(partitions))
        with self._cluster.explained():
            # The producer refuses a partition that was added since it last refreshed its metadata.
            if partition not in self._known:
                self._producer.list_topics(topic, self._cluster.request_ms / 1000)
                self._known.update(partitions)
            return self._write(topic, number, list(enumerate(records)))

    def close(self) -> None:
        # As for the admin client. Its own `close` would also wait for records that cannot be delivered.
        del self._producer

    def _write(self, topic: str, number: int, records: list[tuple[int, Record]]) -> list[int]:
        """Write a batch at a time, to keep the order: librdkafka fails a batch that is too large, without splitting."""
        if len(records) == 1 or sum(len(record.value) + 100 for _, record in records) <= BATCH_BYTES:
            records = self._send(topic, number, records)
            if len(records) <= 1:
                return [index for index, _ in records]
        half = len(records) // 2
        return self._write(topic, number, records[:half]) + self._write(topic, number, records[half:])

    def _send(self, topic: str, number: int, records: list[tuple[int, Record]]) -> list[tuple[int, Record]]:
        """Return the records that were refused as too large, or were in a batch that was."""
        results: dict[int, KafkaError | None] = {}

        def note(index: int, error: KafkaError | None, _: object = None) -> None:
            results[index] = error

        for index, (value, key, headers) in records:
            try:
                self._producer.produce(topic, value, key, number, partial(note, index), headers=list(headers))
            except KafkaException as error:
                note(index, error.args[0])
        deadline = time.monotonic() + DELIVERY_MS / 1000
        while len(results) < len(records):
            if time.monotonic() > deadline:
                raise TimeoutError("records were not acknowledged in time")
            self._producer.poll(0.005)  # Briefly, as another thread's poll may be the one to get these results.
        for failure in filter(None, results.values()):
            if failure.code() != KafkaError.MSG_SIZE_TOO_LARGE:
                raise KafkaException(failure)
        return [(index, record) for index, record in records if results[index]]


@contextmanager
def _unless(code: int) -> Iterator[None]:
    """Suppress the Kafka error that has this code."""
    try:
        yield
    except KafkaException as error:
        if error.args[0].code() != code:
            raise


def _name(partition: TopicPartition) -> str:
    return f"{partition.topic}:{partition.partition}"
