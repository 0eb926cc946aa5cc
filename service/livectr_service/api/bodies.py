"""The bodies of requests and replies, and how a bad one is answered."""

from typing import Annotated, Generic, TypeVar

import msgspec
from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from livectr.errors import InputError
from livectr.explain import Explanation
from livectr.features.encoder import Encoder
from livectr.quality import Figures
from livectr.settings import ModelSettings

MAX_CANDIDATES = 10_000
Features = TypeVar("Features")
"""Left as bytes when a request is decoded, and an object in the OpenAPI document."""
T = TypeVar("T")
_BOM = b"\xef\xbb\xbf"
_BLIND = Encoder(ModelSettings(fields=dict.fromkeys(("features", "context", "candidates"), "ignore")))


class Predict(Struct, Generic[Features], forbid_unknown_fields=True):
    features: Features
    model: str | None = None


class Candidate(Struct, Generic[Features], forbid_unknown_fields=True, gc=False):
    id: str | int
    features: Features


class Rank(Struct, Generic[Features], forbid_unknown_fields=True, kw_only=True):
    context: Features | UnsetType = UNSET
    candidates: Annotated[list[Candidate[Features]], Meta(max_length=MAX_CANDIDATES)]
    top_k: Annotated[int, Meta(ge=1)] | None = None
    model: str | None = None


class Prediction(Struct):
    probability: float
    model: str
    version: str


class Ranked(Struct, gc=False):
    id: str | int
    probability: float


class Ranking(Struct):
    results: list[Ranked]
    model: str
    version: str


class Explained(Explanation):
    model: str
    version: str


class Accepted(Struct):
    accepted: int


class ModelQuality(Figures):
    """Progressive figures over the model's life, and over its recent events."""

    recent: Figures
    blend_weight: float | None


class LearnerReport(Struct):
    state: str
    """learning, replaying, waiting or stopped; or silent, when its heartbeat has ceased."""
    problem: str | None
    lag: dict[str, int]
    heartbeat_age_seconds: float | None


class JoinReport(Struct):
    pending_impressions: int
    pending_clicks: int
    outcomes: dict[str, int]
    clicks_matched_share: float | None
    click_feed_stalled: bool
    closed_until: float | None
    """Impressions up to this event time, in epoch seconds, have their labels."""


class ModelReport(Struct):
    version: str
    served: str
    age_seconds: float | None
    events_learned: int
    events_rejected: int
    events_ignored: int
    events_skipped: int
    events_missed: int
    rejected_by_reason: dict[str, int]
    drifts: int
    models: dict[str, ModelQuality]
    table_occupancy: dict[str, float]
    fields: dict[str, str]
    join: JoinReport
    learner: LearnerReport
    problem: str | None
    """Why this worker cannot follow the store."""


class Problem(Struct, omit_defaults=True):
    """Why a request was refused."""

    detail: str
    field: str = ""
    reason: str = ""
    events: list["BadEvent"] = []


class BadEvent(Struct):
    index: int
    detail: str
    reason: str


class RefusedError(Exception):
    """Ends a request with a 4xx or 503."""

    def __init__(self, status: int, problem: Problem | str, **headers: str) -> None:
        self.status, self.headers = status, {name.replace("_", "-"): value for name, value in headers.items()}
        self.problem = Problem(problem) if isinstance(problem, str) else problem


def invalid(error: InputError, within: str = "") -> RefusedError:
    error = error.within(within)
    return RefusedError(422, Problem(str(error), error.field, error.reason))


def decode(decoder: msgspec.json.Decoder[T], body: bytes) -> T:
    try:
        return decoder.decode(body.removeprefix(_BOM))
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
        raise invalid(InputError(cause[:200], path.strip("`."), "bad_request")) from None
    except (ValueError, RecursionError) as error:
        cause = str(error)
    try:  # msgspec gives only a byte's position, where the encoder can name the field.
        _BLIND.features([b'{"features":%b}' % body.removeprefix(_BOM)])
    except InputError as error:
        if error.field.startswith("features."):
            cause = cause if error.reason == "invalid_json" else error.cause
            raise invalid(InputError(cause, error.field.removeprefix("features."), error.reason)) from None
    raise invalid(InputError(cause, reason="invalid_json"))


_ONE, _ARRAY = msgspec.json.Decoder(Raw), msgspec.json.Decoder(list[Raw])


def split_events(body: bytes) -> list[bytes]:
    """Split one event, an array of events or JSON Lines into records."""
    body = body.removeprefix(_BOM).strip()
    if body.startswith(b"[") and body.endswith(b"]"):
        return list(map(bytes, decode(_ARRAY, body)))
    try:
        return [bytes(_ONE.decode(body))]  # It may be spread over several lines.
    except (ValueError, RecursionError):
        return [line for line in map(bytes.strip, body.split(b"\n")) if line] or [body]
