"""Decides what to do with each column. What the config declares always wins."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from livectr.compiled import Doubles
from livectr.errors import LivectrError
from livectr.features.columns import amounts
from livectr.settings import ModelSettings, explain_invalid, field_name
from livectr_service.files.formats.table import DOUBTFUL, Table, without_doubtful
from livectr_service.files.inference.kinds import Verdict, infer_kind
from livectr_service.files.inference.label import find_label, read_labels
from livectr_service.files.inference.leaks import find_leak
from livectr_service.files.inference.sample import Sample
from livectr_service.files.notes import listed
from livectr_service.files.reading import LABELS, Reading, kind_of


class Plan(NamedTuple):
    settings: ModelSettings
    """The configured settings, with the label's key and every column's kind."""
    verdicts: dict[str, Verdict]


def make_plan(sample: Sample, reading: Reading, withheld: Mapping[str, str] = {}, *, labelled: bool = True) -> Plan:
    """Plan to learn every column but the `withheld`, each of which has its reason."""
    label, notes = _require_label(sample, reading) if labelled else reading.key("label"), reading.notes
    size = len(next(iter((sample.columns.outer | sample.columns.features).values()), ()))
    labels = read_labels(sample.columns.outer[label]) if labelled else np.full(size, np.nan)
    withheld = withheld if labelled or not sample.flat else envelope_of(reading)
    if labelled and np.isin((-1, 0, 1), amounts(sample.columns.outer[label])).all():
        notes.add(f"{label!r} holds -1, 0 and 1. Both -1 and 0 are read as no click.")
    declared = {**sample.first.fields, **{name: field.kind for name, field in reading.settings.declared.items()}}
    verdicts = {name: Verdict(kind, "declared") for name, kind in declared.items()}
    verdicts |= {name: Verdict("ignore", why) for name, why in withheld.items() if name in sample.columns.features}
    if sample.flat:
        verdicts |= {label: Verdict("ignore", "the label")} if labelled else {}
        if (weight := reading.key("weight")) in sample.columns.outer:
            verdicts.setdefault(weight, Verdict("ignore", "the event's weight"))
            notes.add(f"{weight!r} says how many events a row stands for. If it is a feature, rename keys.weight.")

    columns = {n: c for n, c in sample.columns.features.items() if n not in verdicts and not kind_of(n, declared)}
    for name, column in columns.items():
        tidy = without_doubtful(column) if isinstance(sample.first, Table) else column
        verdict = infer_kind(name, tidy, labels)
        if verdict.kind in ("category", "auto") and tidy != column:
            marker = next(marker for marker in DOUBTFUL if pc.index(column, marker).as_py() >= 0)
            notes.add(f"{marker!r} is kept as a category. If it means no value, give --missing {marker!r}.")
        verdicts[name] = _unless_leak(name, verdict, column, labels, reading, alone=len(columns) == 1 and not declared)
        if verdicts[name].notable:
            left_out = verdicts[name].kind == "ignore"
            done = "is left out, unless you declare it under [fields]" if left_out else "is learned"
            notes.add(f"{name!r} {done}: {verdicts[name].why}.")
    if label in verdicts and verdicts[label].kind != "ignore":
        del verdicts[label]  # Among nested features the label's name may be used, but not declared.
    names, kinds = sample.columns.features, {name: verdict.kind for name, verdict in verdicts.items()}
    if sample.flat and all(kind_of(name, kinds) == "ignore" for name in names):
        raise LivectrError(f"No column is left to learn from, among {listed(names)}.")
    if absent := [n for n in reading.settings.fields if n not in names and not any(f"{n}." in c for c in names)]:
        notes.add(f"Declared, but not in the first rows: {listed(absent)}.")

    verdicts = {name: verdicts[name] for name in (*names, *verdicts) if name in verdicts}
    settings = reading.settings.model_dump(exclude_unset=True)
    settings["fields"] = {
        name: settings.get("fields", {}).get(name, kind) if declared.get(name) == kind else kind
        for name, (kind, *_) in verdicts.items()
    }
    settings["keys"] = settings.get("keys", {}) | {"label": label}
    try:
        return Plan(ModelSettings.model_validate(settings), verdicts)
    except ValidationError as error:
        raise LivectrError(f"The config does not fit the file: {explain_invalid(error)}") from None


def envelope_of(reading: Reading) -> dict[str, str]:
    """Return the keys of a raw impression that no prediction will have, unless they are declared."""
    ids = [field_name(key) for key in reading.settings.keys.id]
    keys = {reading.key("type"): "the event's type", reading.key("probability"): "the probability that was served"}
    keys |= {reading.key("ts"): "the event's time"} | ({ids[0]: "the event's id"} if len(ids) == 1 else {})
    return {name: why for name, why in keys.items() if name not in reading.settings.fields}


def _require_label(sample: Sample, reading: Reading) -> str:
    if not sample.columns.outer and not sample.columns.features:
        raise LivectrError(f"{sample.first.file} has no row that can be read.")
    if (label := find_label(sample, reading)) is None:
        raise LivectrError(
            f"{sample.first.file} has no column called {', '.join(LABELS[:-1])} or {LABELS[-1]}. Give the label's name "
            f"or position with --label. The columns are {listed(sample.columns.outer)}."
            + (" If those should be several, give --separator." if len(sample.columns.outer) == 1 else "")
        )
    return label


def _unless_leak(
    name: str, verdict: Verdict, column: pa.Array, labels: Doubles, reading: Reading, *, alone: bool
) -> Verdict:
    if not (leak := find_leak(column, labels)):
        return verdict
    if leak.sure and not alone:
        return Verdict("ignore", f"it gives the label away: {leak.why}", True)
    if verdict.kind != "ignore":
        reading.notes.add(f"{name!r} is learned, but check that it is known before the click: {leak.why}.")
    return verdict
