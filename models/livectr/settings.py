"""The settings of a model: how events are read, and which learners learn them. This module imports nothing heavy."""

from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)

Kind = Literal["auto", "category", "bucket", "number", "raw", "time", "ignore"]
Optimiser = Literal["variance", "adagrad", "ftrl", "sgd"]
LearnerName = Literal["lr", "poly2", "fm", "ffm"]
ModelName = Literal["blend", LearnerName]


class Settings(BaseModel):
    """A group of settings. An unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def explain_invalid(error: ValidationError) -> str:
    """Say which settings are wrong and why, without their values, which may be secret."""
    problems = (
        (".".join(map(str, item["loc"])), "no such setting" if item["type"] == "extra_forbidden" else item["msg"])
        for item in error.errors()
        if item["type"] != "default_factory_not_called"
    )
    return "; ".join(f"{name}: {cause}".removeprefix(": ").replace("Value error, ", "") for name, cause in problems)


def field_name(name: str) -> str:
    """Return the one spelling of a field's name: without surrounding spaces, and in one letter case."""
    return name.strip().lower() if name.isascii() else "".join(map(fold_case, name.strip()))


def fold_case(letter: str) -> str:
    """Return the letter that stands for all cases of this one."""
    upper = letter.upper()
    return (upper if len(upper) == 1 else letter).lower()[0]


def _listed(value: object) -> object:
    return (value,) if isinstance(value, str | int) else value


Names = Annotated[tuple[str, ...], BeforeValidator(_listed), Field(min_length=1, max_length=8)]
Value = str | int | float | bool


class Keys(Settings):
    """What the parts of an event are called. A dotted name reaches into nested objects."""

    label: str = "label"
    """The key that says whether the ad was clicked."""
    weight: str = "weight"
    """The key that says how many events this one stands for."""
    features: str = "features"
    """The key of the features. An event without it is flat, and only its fields listed under `fields` are learned."""
    type: str = "type"
    """The key that tells an impression from a click."""
    id: Names = ("id",)
    """The key, or keys, that identify an impression. `@key` is the Kafka record's key."""
    click_id: Names | None = None
    """The keys by which a click names its impression, if they are not those of `id`."""
    ts: str = "ts"
    """The key of the event's time."""
    context: str = "context"
    """In an impression of several ad slots, the key of the features that they share."""
    candidates: str = "candidates"
    """In an impression of several ad slots, the key of the list of slots."""
    candidate: str = "candidate"
    """In a click on one of several slots, the key of that slot's id."""
    probability: str = "probability"
    """The key of the probability that was served for this event."""


class Types(Settings):
    """What the types of events are called, in any letter case. Events of other types are skipped and counted."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    impression: Names = ("impression",)
    """The name, or names, of an impression."""
    click: Names = ("click",)
    """The name, or names, of a click."""


class FieldSettings(Settings):
    """How one field is read. Where only the kind is declared, the kind alone will do."""

    kind: Kind = "auto"
    """`auto`, `category`, `bucket`, `number`, `raw`, `time` or `ignore`."""
    split: str | None = Field(default=None, pattern=r"^[\x01-\x7f]$")
    """The one character between the values that are packed in a string."""
    default: Value | None = None
    """The value of the field where it is absent, in training and in serving."""
    serve_as: Value | None = None
    """The value of the field in every prediction, for one that is known only afterwards, such as position."""


def _in_full(how: object) -> object:
    return {"kind": how} if isinstance(how, str) else how


_FIELDS = TypeAdapter(dict[str, Annotated[FieldSettings, BeforeValidator(_in_full)]])


class LearnerSettings(Settings):
    """What every learner can be told."""

    bits: int = Field(default=22, ge=9, le=28)
    """The table has 2^bits slots."""
    optimiser: Optimiser = "variance"
    """How step sizes are chosen: `variance`, `adagrad`, `ftrl` or `sgd`."""
    rate: float | None = Field(default=None, gt=0, le=100)
    """The learning rate. Under `variance` it multiplies the default starting variances. Unset, it fits itself to the
    number of fields."""
    l2: float = Field(default=0, ge=0, le=100)
    """The L2 penalty on the weights that an event touches."""
    l1: float = Field(default=0, ge=0, le=100)
    """The L1 penalty, which makes linear and pair weights exactly zero. It needs `ftrl`."""

    @model_validator(mode="after")
    def _l1_needs_ftrl(self) -> Self:
        if self.l1 and self.optimiser != "ftrl":
            raise ValueError('l1 needs optimiser = "ftrl"')
        return self


class FMSettings(LearnerSettings):
    """The settings of a factorisation machine."""

    bits: int = Field(default=20, ge=9, le=28)
    """The table has 2^bits slots."""
    k: int = Field(default=16, ge=1, le=256)
    """The number of latent factors."""


class FFMSettings(FMSettings):
    """The settings of a field-aware factorisation machine."""

    bits: int = Field(default=18, ge=9, le=28)
    """The table has 2^bits slots."""
    k: int = Field(default=4, ge=1, le=256)
    """The number of latent factors towards each field."""
    max_fields: int = Field(default=40, ge=1, le=1000)
    """How many fields get latent factors of their own. Later ones share them."""


class ModelSettings(Settings):
    """Everything that decides what a model learns from a stream."""

    fields: dict[str, Kind | FieldSettings] = {}
    """The declared fields. A field's kind holds for the fields nested in it too."""
    keys: Keys = Keys()
    types: Types = Types()
    models: tuple[LearnerName, ...] = Field(default=("lr", "poly2", "fm"), min_length=1)
    """The learners that run side by side."""
    serve: ModelName = "blend"
    """The model that answers when a request names none."""
    negative_rate: float = Field(default=1, ge=1e-6, le=1)
    """The share of non-clicks that the stream keeps. It applies to non-clicks that carry no weight of their own."""
    recent_events: int = Field(default=20_000, ge=100)
    """About how many events the recent quality figures cover."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """Seeds the starting values of latent factors."""
    lr: LearnerSettings = LearnerSettings()
    poly2: LearnerSettings = LearnerSettings()
    fm: FMSettings = FMSettings()
    ffm: FFMSettings = FFMSettings()

    @property
    def declared(self) -> dict[str, FieldSettings]:
        """The declared fields, all in full."""
        return {name: FieldSettings(kind=how) if isinstance(how, str) else how for name, how in self.fields.items()}

    @field_validator("fields", mode="before")
    @classmethod
    def _one_spelling(cls, fields: object) -> dict[str, Kind | FieldSettings]:
        spelled: dict[str, Kind | FieldSettings] = {}
        for name, how in _FIELDS.validate_python(fields).items():
            short = how.kind if how == FieldSettings(kind=how.kind) else how
            if spelled.setdefault(field_name(name), short) != short:
                raise ValueError(f"{name!r} is declared twice, differently (names ignore letter case)")
        return spelled

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.models)) < len(self.models):
            raise ValueError("models names a learner twice")
        if self.serve not in ("blend", *self.models):
            raise ValueError(f"serve is {self.serve!r}, which is not among models")
        keys = [field_name(key) for _, key in self.keys if isinstance(key, str)]
        if len(set(keys)) < len(keys):
            raise ValueError("two of the keys have the same name")
        if len(self.keys.click_id or self.keys.id) != len(self.keys.id):
            raise ValueError("keys.click_id must have as many parts as keys.id")
        if set(map(field_name, self.types.impression)) & set(map(field_name, self.types.click)):
            raise ValueError("a type cannot be both an impression and a click")
        if self.fields.get(field_name(self.keys.label), "ignore") != "ignore":
            raise ValueError(f"{self.keys.label!r} is the label, so it cannot be a field too")
        return self
