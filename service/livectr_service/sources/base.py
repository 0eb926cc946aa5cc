"""What the learner and the API ask of an event log, be it Kafka or the embedded one."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Literal, NamedTuple, Protocol

import msgspec

from livectr.errors import LivectrError

Role = Literal["events", "impressions", "clicks"]
"""What a log holds. Records of "events" say for themselves what they are."""
StartAt = datetime | Literal["earliest", "latest"]


class Position(msgspec.Struct, frozen=True):
    """How far a source has been read. A checkpoint stores it beside the weights."""

    logs: dict[str, str] = {}
    """The identity of each log by name: a Kafka topic's id, or the embedded log's."""
    offsets: dict[str, int] = {}
    """The next offset to read, by partition (`name:number`)."""
    missed: int = 0
    """Offsets that the log dropped before they were read."""


class Chunk(NamedTuple):
    """Consecutive records of one partition. A record without a value is `b""`."""

    partition: str
    role: Role
    offsets: Sequence[int]
    values: Sequence[bytes]
    times: list[int]
    """In epoch milliseconds: the record's timestamp in Kafka, or the time of its append to the embedded log."""
    keys: list[bytes | None]
    headers: list[Sequence[tuple[str, bytes]]]
    """Like `keys`, empty unless the source was opened with `envelopes`."""

    def cut(self, start: int, stop: int) -> "Chunk":
        """Return the records from index `start` up to `stop`."""
        at = slice(start, stop)
        return Chunk(*self[:2], self.offsets[at], self.values[at], self.times[at], self.keys[at], self.headers[at])


class DeadLetter(NamedTuple):
    """A record that was set aside. `origin` is `partition:offset`, and `reason` is one of a few fixed words."""

    origin: str
    reason: str
    detail: str
    value: bytes


class Progress(NamedTuple):
    """Unread offsets by partition, held or not. One whose end has not been seen lately is left out, with a reason."""

    lag: dict[str, int]
    waiting_for: str | None = None


class UnavailableError(LivectrError):
    """The log cannot take events now. Trying again later may work."""


class BacklogError(UnavailableError):
    """Too many events are waiting for the learner. The log takes more once it has read them."""


class Source(Protocol):
    """An ordered, replayable log, opened at a `Position`. One thread uses it."""

    def read(self, timeout: float) -> list[Chunk]:
        """Return the next records, or nothing after about `timeout` seconds. An outage is not an error."""

    def hold(self, partitions: Collection[str]) -> None:
        """Return nothing from exactly these partitions until the next call, which is cheap."""

    def position(self) -> Position:
        """Return the position just after the last record that `read` returned."""

    def progress(self) -> Progress:
        """Return the latest known lag, without blocking."""

    def set_aside(self, letters: Sequence[DeadLetter]) -> None:
        """Keep rejected records. They are durable when this returns."""

    def checkpointed(self, newest: Position, fallback: Position) -> None:
        """Note that `newest` is durable. Nothing before `fallback`, where a replay may start, is needed again."""

    def close(self) -> None:
        """Release connections and threads."""


class Sink(Protocol):
    """The writing end of a log. Any thread may use it."""

    def append(self, values: Sequence[bytes], role: Role = "events") -> None:
        """Return once the records are durable, in order. Raise `UnavailableError` if they may not be."""

    def close(self) -> None:
        """Release connections and threads."""
