"""The one config: `livectr.toml`, overridden by `LIVECTR_*` variables, then by flags."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, ByteSize, Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError
from pydantic_settings.sources import InitSettingsSource

from livectr.errors import LivectrError
from livectr.settings import ModelSettings, Settings, explain_invalid, field_name
from livectr_service.join.settings import JoinSettings
from livectr_service.sources.settings import KafkaSettings, LogSettings

FILE = Path("livectr.toml")
PREFIX = "LIVECTR_"


class SnapshotSettings(Settings):
    """How often the learner publishes, and what it keeps."""

    update_seconds: float = Field(default=0.5, gt=0)
    """The least time between two updates, which carry what was learned to the API. Unless set, 2 in a bucket."""
    checkpoint_seconds: float = Field(default=60, gt=0)
    """The time between checkpoints. After a crash the learner replays from the last one."""
    write_budget: ByteSize = Field(default=ByteSize(50 * 2**20), gt=0)
    """Bytes of updates a second. Past it, updates come less often."""
    keep_hours: int = Field(default=24, ge=0)
    """For how many hours to keep one checkpoint an hour to roll back to, besides the newest two."""


class Config(BaseSettings, ModelSettings):
    """The settings of the model, and of the service around it."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_nested_delimiter="__", env_ignore_empty=True, hide_input_in_errors=True
    )

    store: Annotated[str, Field(pattern="://")] | Path = Field(
        default=Path("livectr-store"), union_mode="left_to_right"
    )
    """The folder of snapshots, and of the embedded log. With Kafka it may be `s3://BUCKET/PREFIX`."""
    local_folder: Path = Path("livectr-local")
    """With a store in a bucket, the learner's folder for dead letters that Kafka cannot take."""
    host: str = "127.0.0.1"
    """The address that the API listens on."""
    port: int = Field(default=8000, ge=0, le=65535)
    """The API's port. 0 takes a free one."""
    workers: int = Field(default=1, ge=1, le=256)
    """The number of API processes."""
    write_token: SecretStr | None = Field(default=None, min_length=8)
    """The bearer token for `POST /v1/events`. Without one, that route works on a loopback address only."""
    read_token: SecretStr | None = Field(default=None, min_length=8)
    """If set, the bearer token for predictions, `/v1/model` and `/metrics`."""
    allowed_hosts: tuple[str, ...] = ()
    """The host names, other than loopback's own, by which a proxy may reach an API that listens on loopback."""
    log_format: Literal["text", "json"] = "text"
    """`json` writes one object a line."""
    start_at: AwareDatetime | Literal["earliest", "latest"] | None = None
    """Where a store that has read nothing yet starts in the log. A new one starts at `earliest` unless told."""
    transform: str | None = Field(default=None, pattern=r"^[\w.]+:[\w.]+$")
    """`module:function`, from a record's key, headers and bytes to zero or more events."""
    ready_events: int = Field(default=0, ge=0)
    """`/readyz` waits until the model has learned this many events."""
    ready_lag: int | None = Field(default=None, ge=0)
    """`/readyz` waits until the learner has first come within this many records of the log's end."""
    slice_field: str | None = None
    """A categorical field, such as the country, for whose common values calibration is reported apart."""
    join: JoinSettings = JoinSettings()
    kafka: KafkaSettings = KafkaSettings()
    log: LogSettings = LogSettings()
    snapshots: SnapshotSettings = SnapshotSettings()

    @model_validator(mode="after")
    def _slices_are_categories(self) -> Self:
        how = self.declared.get(field_name(self.slice_field or ""))
        if how and how.kind not in ("auto", "category"):
            raise ValueError(f"slice_field must be categorical, and {self.slice_field!r} is declared {how.kind}")
        return self

    @property
    def folder(self) -> Path:
        """Where the embedded log and the dead-letter file are."""
        if isinstance(self.store, Path):
            return self.store
        if not self.kafka.servers:
            raise LivectrError("A store in a bucket needs Kafka, as the embedded log needs a folder. Give --kafka.")
        return self.local_folder

    @property
    def url(self) -> str:
        """Where this machine finds the API."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    @property
    def model(self) -> ModelSettings:
        """The model's settings alone, with no secret among them."""
        return ModelSettings.model_validate(
            self.model_dump(include=set(ModelSettings.model_fields), exclude_unset=True)
        )


def load_config(file: Path | None = None, **flags: Any) -> Config:
    """Read the config. A flag that is None was not given. Without a `file`, `livectr.toml` is read if it is there."""
    stray = [
        name
        for name in os.environ
        if name.upper().startswith(PREFIX) and name[len(PREFIX) :].lower().split("__")[0] not in Config.model_fields
    ]
    if stray:
        raise LivectrError(
            f"No setting is called {', '.join(stray)}. A group takes two underscores: {PREFIX}KAFKA__TOPIC."
        )
    try:
        written = tomllib.loads((file or FILE).read_text("utf-8-sig")) if file or FILE.exists() else {}
    except (OSError, ValueError) as error:
        raise LivectrError(f"Cannot read {file or FILE}: {error}") from None

    class Layered(Config):
        @classmethod
        def settings_customise_sources(
            cls, settings_cls: type[BaseSettings], *_: Any, **sources: Any
        ) -> tuple[PydanticBaseSettingsSource, ...]:
            return sources["init_settings"], sources["env_settings"], InitSettingsSource(settings_cls, written)

    try:
        layered = Layered(**_given(flags))
    except SettingsError as error:
        raise LivectrError(f"Bad config: {error}. A list or a table in a variable is written as JSON.") from None
    except ValidationError as error:
        raise LivectrError(f"Bad config: {explain_invalid(error)}") from None
    return Config.model_construct(layered.model_fields_set, **vars(layered))


def _given(flags: dict[str, Any]) -> dict[str, Any]:
    given = {name: _given(value) if isinstance(value, dict) else value for name, value in flags.items()}
    return {name: value for name, value in given.items() if value not in (None, {})}
