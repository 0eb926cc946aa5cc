"""The command that shows rejected events."""

import json
import sys
from datetime import UTC, datetime
from typing import Annotated

from typer import Option

from livectr.errors import LivectrError
from livectr_service.cli.options import ConfigFile, Kafka, StoreFolder, Topic, configure


def dead_letters(
    reason: Annotated[str | None, Option(help="Only those set aside for this reason, such as bad_label.")] = None,
    since: Annotated[
        datetime | None, Option(metavar="TIME", help="Only those from 2027-01-31T09:00:00 (UTC) on.")
    ] = None,
    events: Annotated[bool, Option("--events", help="Print the events alone, to mend for `livectr send -`.")] = False,
    config: ConfigFile = None,
    store: StoreFolder = None,
    kafka: Kafka = None,
    topic: Topic = None,
) -> None:
    """Print the events that were set aside, and why, as JSON Lines."""
    from livectr_service.dead_letters import read_dead_letters
    from livectr_service.reading.reader import REASONS

    settings = configure(config, kafka, topic, store=store)
    if not settings.kafka.servers and not settings.folder.is_dir():
        raise LivectrError(f"There is no store at {settings.store}. Name one with --store.")
    if reason and reason not in REASONS:
        raise LivectrError(f"There is no reason {reason!r}. Choose among {', '.join(REASONS)}.")
    for letter in read_dead_letters(settings):
        if reason in (None, letter.reason) and (
            not since or datetime.fromisoformat(letter.time) >= since.replace(tzinfo=UTC)
        ):
            line = letter.value.replace("\r", " ").replace("\n", " ") if events else json.dumps(letter._asdict())
            sys.stdout.buffer.write(f"{line}\n".encode("utf-8", "surrogateescape"))
