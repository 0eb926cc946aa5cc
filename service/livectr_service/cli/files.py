"""The commands that score a file, describe it and send it."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, echo

from livectr.errors import LivectrError
from livectr_service.cli.file_options import Decimal, Encoding, Label, Missing, Paths, Separator, TimeFormat
from livectr_service.cli.options import ClickTopic, ConfigFile, Kafka, StoreFolder, Topic, Url, configure


def predict(
    paths: Paths,
    store: StoreFolder = None,
    model: Annotated[str | None, Option(help="The model that answers.", show_default="the served one")] = None,
    config: ConfigFile = None,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    time_format: TimeFormat = None,
    missing: Missing = None,
) -> None:
    """Print a click probability for each row: nan for a bad row, and a blank line for a blank one."""
    from livectr_service.files import predictions
    from livectr_service.files.formats import Files
    from livectr_service.files.reading import Reading
    from livectr_service.files.stored import CLOSED, newest

    stored = newest(configure(config, store=store).store)
    reading = Reading(stored.model.settings, None, encoding, separator, decimal, time_format, missing or (), True)
    closed = bool(stored.header.notes.get(CLOSED))
    predictions.predict(
        Files(paths, reading), stored.model, stored.model.named(model), reading, sys.stdout.buffer, closed
    )


def init(
    paths: Annotated[
        list[Path] | None, Argument(metavar="[FILE]...", help="Files to sample, in place of a topic.")
    ] = None,
    label: Label = None,
    config: ConfigFile = None,
    kafka: Kafka = None,
    topic: Topic = None,
    click_topic: ClickTopic = None,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    time_format: TimeFormat = None,
    missing: Missing = None,
) -> None:
    """Print a config for some files or a Kafka topic, with each field's inferred kind, and why."""
    from livectr_service.files.formats import Files
    from livectr_service.files.inference.plan import make_plan
    from livectr_service.files.inference.sample import ROWS, take_sample
    from livectr_service.files.inference.topic import plan_topic
    from livectr_service.files.reading import Reading
    from livectr_service.files.template import template
    from livectr_service.sources import sample

    settings = configure(config, kafka, topic, click_topic)
    reading = Reading(settings.model, label, encoding, separator, decimal, time_format, missing or ())
    if paths:
        text = template(make_plan(take_sample(Files(paths, reading))[0], reading))
    elif settings.kafka.servers:
        plan = plan_topic(sample(settings.kafka, ROWS), reading, settings.transform)
        reach = settings.kafka.model_dump(mode="json", exclude_unset=True, exclude={"password", "key_password"})
        text = template(plan, settings.model_dump(include={"transform"}, exclude_none=True), reach)
    else:
        raise LivectrError("Give a file to sample, or a topic with --kafka and --topic.")
    echo(text.encode(), nl=False)


def send(
    paths: Paths,
    label: Label = None,
    config: ConfigFile = None,
    url: Url = None,
    kafka: Kafka = None,
    topic: Topic = None,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    time_format: TimeFormat = None,
    missing: Missing = None,
) -> None:
    """Send the rows of files to Kafka or to the API, as events."""
    from livectr_service.files.encoding import BadRows
    from livectr_service.files.events import events
    from livectr_service.files.formats import Files
    from livectr_service.files.reading import Reading
    from livectr_service.sending import sender

    settings = configure(config, kafka, topic)
    reading = Reading(settings.model, label, encoding, separator, decimal, time_format, missing or ())
    files, bad_rows, sent = Files(paths, reading), BadRows(reading.notes), 0
    try:
        with sender(settings, url) as deliver:
            for batch, part in events(files, reading, bad_rows):
                rows, refused = list(part), deliver(list(part.values()))
                sent += len(rows) - len(refused)
                bad_rows.add(
                    batch, {rows[i]: ("refused", refused[i]) for i in sorted(refused)}, len(rows) - len(refused)
                )
    finally:  # After a failure too, the user has to know what not to send again.
        echo(f"Sent {sent:,} events" + (f", and left out {bad_rows}" if bad_rows.reasons else ""))
    raise Exit(1 if bad_rows.reasons else 0)
