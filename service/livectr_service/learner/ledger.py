"""What the learner commits beside the weights, and what it says of itself meanwhile."""

import time
from typing import Any, Literal, Self

import msgspec

from livectr.store.folder import Store
from livectr.store.snapshot import Header
from livectr_service.join.state import JoinState
from livectr_service.sources.base import Position

State = Literal["learning", "replaying", "waiting", "stopped"]
HEARTBEAT = "learner.json"
_SILENT_SECONDS = 30


class Ledger(msgspec.Struct):
    """Accounts for every record up to `position` that was not learned."""

    time: float = 0
    """When the snapshot was taken, in epoch seconds."""
    position: Position = Position()
    rejected: dict[str, int] = {}
    """Records set aside, by reason."""
    ignored: int = 0
    """Events that are neither labelled, impressions nor clicks."""
    join: JoinState = msgspec.field(default_factory=JoinState)
    skipped: int = 0
    """Events that a rollback took out of the model."""
    drifts: int = 0
    damaged_snapshots: int = 0
    event_times: dict[str, list[float]] = {}
    """In an update, a sample of the times from which its new events could have been learned, by their kind."""

    @classmethod
    def of(cls, header: Header) -> Self:
        return msgspec.convert(header.notes, cls, str_keys=True)

    def notes(self) -> dict[str, Any]:
        notes: dict[str, Any] = msgspec.to_builtins(self, str_keys=True)
        return notes

    def replay_position(self) -> Position:
        """Return where to read from, for the join to get its pending events back."""
        starts = {partition: replay.start for partition, replay in self.join.replay.items()}
        return msgspec.structs.replace(self.position, offsets=self.position.offsets | starts)

    def records(self, events_learned: int) -> int:
        """Return how many records have been dealt with."""
        return events_learned + sum(self.rejected.values()) + self.skipped


class Written(msgspec.Struct):
    """The newest snapshot of one kind."""

    time: float
    size: int
    seconds: float


class Clicks(msgspec.Struct, frozen=True):
    """The clicks of some events, by their weights."""

    events: float = 0
    predicted: float = 0
    observed: float = 0


class Tally(msgspec.Struct, frozen=True):
    total: Clicks = Clicks()
    recent: Clicks = Clicks()


class Calibration(msgspec.Struct, frozen=True):
    progressive: Tally = Tally()
    """Under the served model's prediction just before it learned each event."""
    served: Tally = Tally()
    """Under the probability that events say they were served with."""
    field: str = ""
    slices: dict[str, Tally] = {}


class Point(msgspec.Struct, array_like=True, gc=False):
    """A moment of the learning curves."""

    time: float
    events: int
    lag: int | None
    drifts: int
    normalised_entropy: dict[str, float]


class Reject(msgspec.Struct):
    time: float
    origin: str
    reason: str
    detail: str
    value: str
    """The start of the record."""


class Watched(msgspec.Struct, frozen=True):
    """What the learner has noted for monitoring. Its counts start again with the learner."""

    events_learned: int = 0
    history: list[Point] = []
    reliability: list[tuple[float, float]] = []
    calibration: Calibration = Calibration()
    sampled: int = 0
    field_names: dict[int, str] = {}
    """By the field's hash."""
    field_counts: dict[str, int] = {}
    """How many of the `sampled` events had each field."""
    example: dict[str, str] = {}
    """One value of each field."""
    rejects: list[Reject] = []


class Status(msgspec.Struct):
    """The learner's heartbeat, which the API passes on."""

    time: float = 0
    state: State = "stopped"
    problem: str | None = None
    """What the learner is waiting for, or why it cannot write."""
    lag: dict[str, int] = {}
    written: dict[str, Written] = {}
    write_failures: int = 0
    watched: Watched = Watched()

    @classmethod
    def read(cls, store: Store, *, wait: bool = True) -> Self:
        """Without `wait`, return at once the last heartbeat that was seen."""
        try:
            return msgspec.json.decode((store.get if wait else store.peek)(HEARTBEAT) or b"{}", type=cls)
        except (OSError, ValueError):
            return cls()

    def write(self, store: Store) -> None:
        store.post(HEARTBEAT, msgspec.json.encode(self))

    @property
    def overdue(self) -> bool:
        return time.time() - self.time > _SILENT_SECONDS
