"""The options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from livectr_service.config import Config

ConfigFile = Annotated[Path | None, Option("--config", "-c", help="The config file.", show_default="livectr.toml")]
StoreFolder = Annotated[
    str | None,
    Option("--store", metavar="DIR|URL", help="A folder, or s3://BUCKET/PREFIX.", show_default="livectr-store"),
]
Host = Annotated[str | None, Option(help="The address to listen on.", show_default="127.0.0.1")]
Port = Annotated[int | None, Option(help="The port to listen on. 0 takes a free one.", show_default="8000")]
Workers = Annotated[int | None, Option(help="The number of API processes.", show_default="1")]
Kafka = Annotated[str | None, Option(metavar="HOST:PORT", help="Kafka brokers, in place of the embedded log.")]
Topic = Annotated[str | None, Option(help="The Kafka topic of events.", show_default="clicks")]
ClickTopic = Annotated[str | None, Option(help="The Kafka topic of clicks. --topic then holds the impressions.")]
StartAt = Annotated[
    str | None,
    Option(metavar="TIME|latest|earliest", help="Where a store that has read nothing starts, as 2027-01-02T15:00Z."),
]
Url = Annotated[str | None, Option(help="The API to send to.", show_default="the configured host and port")]


def configure(
    file: Path | None, kafka: str | None = None, topic: str | None = None, click_topic: str | None = None, **flags: Any
) -> "Config":
    """Load the config under the flags, and start logging as it says."""
    from livectr_service.config import load_config
    from livectr_service.logs import set_up_logs

    config = load_config(file, kafka={"servers": kafka, "topic": topic, "click_topic": click_topic}, **flags)
    set_up_logs(config.log_format, "livectr")
    return config
