"""The command that backtests on files, and warm-starts a store."""

import contextlib
import itertools
import json
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option, echo

from livectr.errors import LivectrError
from livectr_service.cli.file_options import Decimal, Encoding, Label, Missing, Paths, Separator, TimeFormat
from livectr_service.cli.options import ConfigFile, configure

if TYPE_CHECKING:
    from livectr_service.files.encoding import Encoded
    from livectr_service.files.formats import Files
    from livectr_service.files.formats.batch import Batch

ModelName = Literal["blend", "lr", "poly2", "fm", "ffm"]


def train(
    paths: Paths,
    label: Label = None,
    model: Annotated[ModelName | None, Option(help="Train this learner alone, and serve it.")] = None,
    store: Annotated[
        str | None, Option(metavar="DIR|URL", help="Leave the model in this new store, for `run` to continue.")
    ] = None,
    predictions: Annotated[Path | None, Option(help="Write the served model's probability for each row.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the results as JSON.")] = False,
    baseline: Annotated[str | None, Option(metavar="COL", help="Score these probabilities too, unlearned.")] = None,
    by: Annotated[str | None, Option(metavar="FIELD", help="Give results for each value of this field.")] = None,
    delay: Annotated[str | None, Option(help="Hold labels back by a number of events, or a time such as 30m.")] = None,
    clock: Annotated[str | None, Option("--time", metavar="COL", help="The column of the events' times.")] = None,
    clicks: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A file of clicks, to join with the impressions. Repeat for several."),
    ] = None,
    config: ConfigFile = None,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    time_format: TimeFormat = None,
    missing: Missing = None,
) -> None:
    """Compare the models on files: score each row, then learn it."""
    from livectr.model import Model
    from livectr.store.folder import Store
    from livectr.store.snapshot import capture
    from livectr_service.files.backtest import report
    from livectr_service.files.backtest.delay import Delay
    from livectr_service.files.backtest.labelling import Labeller, is_raw
    from livectr_service.files.backtest.run import backtest
    from livectr_service.files.backtest.scores import Scores
    from livectr_service.files.backtest.source import LabelledSource
    from livectr_service.files.formats import Files
    from livectr_service.files.notes import printable
    from livectr_service.files.reading import Reading
    from livectr_service.files.stored import CLOSED
    from livectr_service.learner.ledger import Ledger

    whole = configure(config, models=None if model in (None, "blend") else [model], serve=model, keys={"ts": clock})
    settings = whole.model
    reading = Reading(settings, label, encoding, separator, decimal, time_format, missing or ())
    files = Files(paths, reading)
    if (
        predictions
        and predictions.exists()
        and any(path.exists() and path.samefile(predictions) for path in paths + (clicks or []))
    ):
        raise LivectrError(f"--predictions would overwrite {predictions}, which is being read.")
    if store:
        Store(store).require_empty()
        with Store(store).writing():  # Fails now if a learner is starting there, or if the store cannot be written.
            pass

    rest = iter(files)
    first = list(itertools.islice(rest, 1))
    rows: Iterable[Batch] = itertools.chain(first, rest)
    if raw := bool(clicks or (first and is_raw(first[0], reading))):
        rows = Labeller(rows, Files(clicks or [], reading), reading, whole.join)
        clock, delay = settings.keys.ts, delay or f"{whole.join.window_seconds:.3f}s"
    source = LabelledSource(rows, reading, baseline, by, clock, raw)
    learner = Model(source.plan.settings)
    held = None if delay is None else Delay(learner, delay, source.clock)
    scores = Scores(learner.columns, settings.serve, settings.negative_rate, source.baseline, source.by)
    with (
        predictions.open("wb") if predictions else contextlib.nullcontext() as out,
        _progress(source, files) as batches,
    ):
        seconds = backtest(batches, learner, held, scores, out)
    if not learner.events_learned:
        raise LivectrError(printable(f"No row could be learned. {source.bad_rows.first}"))

    result = report.summary(source, learner, scores, seconds)
    if source.bad_rows.reasons:
        reading.notes.add(f"Left out {source.bad_rows}.")
    if held and held.blind > max(learner.events_learned / 100, 1):
        reading.notes.add(f"The figures include {held.blind:,} events that were scored before any label was due.")
    if baseline and (unscored := learner.events_learned - result["models"]["baseline"]["events"]):
        reading.notes.add(f"The baseline's figures leave out {unscored:,} rows in which it is not a number.")
    if store:
        # Events will name their label as the config does, whatever this file calls it.
        learner.settings = learner.settings.model_copy(update={"keys": settings.keys})
        notes = Ledger(time.time()).notes() | {CLOSED: source.flat}
        result["version"] = str(Store(store).create(capture(learner, notes)))
    if as_json:
        echo(json.dumps(result | {"notes": reading.notes}, indent=2))
        return
    report.show(result)
    if store:
        echo(f"\nSaved. To serve it and go on learning: livectr run --store {store}")


@contextlib.contextmanager
def _progress(source: Iterable["Encoded"], files: "Files") -> Iterator[Iterator["Encoded"]]:
    from rich.console import Console
    from rich.progress import Progress

    def batches() -> Iterator["Encoded"]:
        task, events = bar.add_task("Learning", total=files.size), 0
        for encoded in source:
            yield encoded
            events += len(encoded.kept)
            bar.update(task, completed=files.position, description=f"{events:,} events")

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False) as bar:
        yield batches()
