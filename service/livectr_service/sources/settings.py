"""The settings of the two event logs."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ByteSize, ConfigDict, Field, SecretStr, model_validator

from livectr_service.sources.base import Role

_SERVER = r"\s*([\w.-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?\s*"
_Topic = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]


class KafkaSettings(BaseModel):
    """Which Kafka topics hold the events, and how to reach them."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    servers: str | None = Field(
        default=None,
        pattern=f"^{_SERVER}(,{_SERVER})*$",
        description="Brokers as host:port, separated by commas. Without any, events go to the embedded log.",
    )
    topic: _Topic = Field(default="clicks", description="The topic of events. livectr never creates it.")
    click_topic: _Topic | None = Field(
        default=None, description="The topic of clicks, if they have their own. Then topic holds the impressions."
    )
    client: Literal["kafka-python", "confluent"] = Field(
        default="kafka-python",
        description="The client library. confluent needs the extra of its name, and is faster only where the key or "
        "headers of each record are read, as with a transform.",
    )
    group: str = Field(
        default="livectr", min_length=1, description="The consumer group under which lag tools see the learner."
    )
    dead_letter_topic: _Topic = Field(
        default_factory=lambda settings: f"{settings.get('topic')}.dead-letters",
        description="Where rejected events are kept, by default <topic>.dead-letters. It is created when needed.",
    )
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = Field(
        default="PLAINTEXT", description="Whether connections use TLS (SSL), a login (SASL), both or neither."
    )
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = Field(
        default=None, description="How to log in. The SASL protocols need it."
    )
    username: str | None = Field(default=None, description="The SASL user.")
    password: SecretStr | None = Field(default=None, description="The SASL user's password.")
    ca_file: Path | None = Field(
        default=None, description="The authorities to trust, as a PEM file, in place of the system's."
    )
    cert_file: Path | None = Field(default=None, description="A client certificate, as a PEM file.")
    key_file: Path | None = Field(default=None, description="The client's private key, if cert_file does not hold it.")
    key_password: SecretStr | None = Field(default=None, description="The password of the client's private key.")

    @property
    def roles(self) -> dict[str, Role]:
        """The topics to read, and what each holds."""
        return {self.topic: "impressions", self.click_topic: "clicks"} if self.click_topic else {self.topic: "events"}

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        login = ["sasl_mechanism", "username", "password"]
        if self.servers is None:
            self._refuse(list(type(self).model_fields), "servers")
        if not self.security_protocol.startswith("SASL"):
            self._refuse(login, "security_protocol SASL_SSL or SASL_PLAINTEXT")
        elif missing := [name for name in login if not getattr(self, name)]:
            raise ValueError(f"security_protocol {self.security_protocol} needs {', '.join(missing)}")
        if not self.uses_tls:
            self._refuse(["ca_file", "cert_file", "key_file", "key_password"], "security_protocol SSL or SASL_SSL")
        if self.cert_file is None:
            self._refuse(["key_file", "key_password"], "cert_file")
        if self.click_topic == self.topic:
            raise ValueError("click_topic must differ from topic. Leave it unset if one topic holds both kinds")
        if self.dead_letter_topic in self.roles:
            raise ValueError(
                "dead_letter_topic must differ from topic and click_topic, or each rejected event would be read again"
            )
        return self

    def _refuse(self, names: list[str], needed: str) -> None:
        fields, values = type(self).model_fields, dict(self)
        if changed := [
            name
            for name in names
            if values[name] != fields[name].get_default(call_default_factory=True, validated_data=values)
        ]:
            raise ValueError(f"{', '.join(changed)} would be ignored without {needed}")


class LogSettings(BaseModel):
    """Disk limits of the embedded log and the dead-letter file, in bytes or as text such as "2GiB"."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    keep_bytes: ByteSize = Field(
        default=ByteSize(256 * 2**20),
        ge=0,
        description="How much of the events already learned to keep, beyond those that recovery needs.",
    )
    backlog_bytes: ByteSize = Field(
        default=ByteSize(2**30), gt=0, description="How much may wait for the learner before new events are refused."
    )
    dead_letter_bytes: ByteSize = Field(
        default=ByteSize(64 * 2**20), gt=0, description="How much of the newest dead letters to keep on disk."
    )
