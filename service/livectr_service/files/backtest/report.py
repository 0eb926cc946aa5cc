"""The result of a backtest, for scripts and for the terminal."""

from collections.abc import Mapping
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from livectr.model import Model, table_bytes
from livectr_service.files.backtest.scores import Scores
from livectr_service.files.backtest.source import LabelledSource
from livectr_service.files.notes import printable

_FIGURES = {"log_loss": "log loss", "normalised_entropy": "norm. entropy", "auc": "AUC", "calibration": "calibration"}
_BARS = " ▁▂▃▄▅▆▇█"
_HEIGHT = 5


def summary(source: LabelledSource, model: Model, scores: Scores, seconds: Mapping[str, float]) -> dict[str, Any]:
    settings = model.settings
    models: dict[str, dict[str, Any]] = {name: dict(figures) for name, figures in scores.whole().items()}
    for name in model.columns:
        alone = settings if name == "blend" else settings.model_copy(update={"models": (name,)})
        speed = round(model.events_learned / max(seconds[name], 1e-9))
        models[name] |= {"events_per_second": speed, "memory_bytes": table_bytes(alone)}
    return {
        "events_learned": model.events_learned,
        "events_rejected": source.bad_rows.reasons.total(),
        "rejected": dict(source.bad_rows.reasons),
        "label": settings.keys.label,
        "fields": {name: field.kind for name, field in settings.declared.items()},
        "served": settings.serve,
        "models": models,
        "by": source.by,
        "slices": scores.slices(),
        "curve": [{"events": events, "log_loss": loss} for events, loss in scores.curve.points()],
    }


def show(report: dict[str, Any]) -> None:
    console, served = Console(markup=False, highlight=False, emoji=False), report["served"]
    fields = sum(kind != "ignore" for kind in report["fields"].values())
    console.print(
        f"Learned {report['events_learned']:,} events with {fields:,} field{'s' * (fields != 1)}, and a click rate of "
        f"{report['models'][served]['click_rate']:.2%}. Each was scored before it was learned.\n"
    )
    table = _table("model", *_FIGURES.values(), "events/s", "memory")
    for name, figures in report["models"].items():
        cost = (
            [f"{figures['events_per_second']:,}", f"{figures['memory_bytes'] >> 20:,} MiB"]
            if name != "baseline"
            else []
        )
        table.add_row(name + " (served)" * (name == served), *_cells(figures), *cost)
    console.print(table)

    if report["slices"]:
        others = ["baseline"] if "baseline" in report["models"] else []
        table = _table(printable(report["by"]), "events", "click rate", *_FIGURES.values(), *others)
        for value, models in report["slices"].items():
            counts = f"{models[served]['events']:,}", f"{models[served]['click_rate']:.2%}"
            losses = (_cells(models[name])[0] for name in others)
            table.add_row(Text(printable(value[:40]) or "(empty)"), *counts, *_cells(models[served]), *losses)
        console.print(f"\n{served}, by slice" + ", with the baseline's log loss" * len(others), table)
    if len(report["curve"]) > 1 and console.encoding.startswith("utf"):
        console.print(f"\nLog loss of {served}, as it learned\n" + _plot(report["curve"]))


def _table(first: str, *others: str) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column(Text(first), overflow="fold")
    for header in others:
        table.add_column(header, justify="right", overflow="fold")
    return table


def _cells(figures: Mapping[str, float | None]) -> list[str]:
    return ["-" if figures[key] is None else f"{figures[key]:.4f}" for key in _FIGURES]


def _plot(curve: list[dict[str, float]]) -> str:
    losses = [point["log_loss"] for point in curve]
    low, high = min(losses), max(losses)
    eighths = [1 + round((8 * _HEIGHT - 1) * (loss - low) / (high - low or 1)) for loss in losses]
    marks = {0: f"{low:.4f}", _HEIGHT - 1: f"{high:.4f}"}
    lines = [
        f"{marks.get(row, ''):>7} " + "".join(_BARS[min(max(height - 8 * row, 0), 8)] for height in eighths)
        for row in reversed(range(_HEIGHT))
    ]
    return "\n".join([*lines, f"{'0':>9} {curve[-1]['events']:>{max(len(curve) - 2, 1)},} events"])
