"""Works out how to read a topic from a sample of its records."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from livectr.errors import LivectrError
from livectr.features import codes
from livectr.features.encoder import Encoder
from livectr.settings import Keys, ModelSettings, Types, field_name
from livectr_service.files.formats.batch import Columns
from livectr_service.files.formats.records import Records
from livectr_service.files.inference.clock import find_clock
from livectr_service.files.inference.kinds import as_time
from livectr_service.files.inference.label import find_label
from livectr_service.files.inference.plan import Plan, make_plan
from livectr_service.files.inference.sample import Sample, take_sample
from livectr_service.files.reading import Reading
from livectr_service.join.join import ID, KIND
from livectr_service.reading.reader import Reader
from livectr_service.sources.base import Chunk

_TYPE = re.compile(r"(^|[\W_])(type|event|kind|action|event_?(type|name))$")
_IMPRESSION = re.compile(r"(?i)(ad[\W_]?)?(imp|impressions?|shown?|served|display(ed)?)")
_CLICK = re.compile(r"(?i)(ad[\W_]?)?(clk|click(s|ed)?)")


def plan_topic(chunks: Sequence[Chunk], reading: Reading, transform: str | None) -> Plan:
    """Guess the keys that the config does not give, infer the fields, and note how the records would then be read."""
    reader = Reader(Encoder(reading.settings), transform)
    events = {
        role: [e for c in chunks if (c.role == "clicks") == role for e in reader.events(c)[0]] for role in (False, True)
    }
    shown, clicks = _sample(events[False], reading), _sample(events[True], reading)
    if not shown.columns.outer and not shown.columns.features:
        problems = [error for chunk in chunks for error in reader.read(chunk).problems]
        raise LivectrError(
            f"No record can be read: {problems[0]}" if problems else "The topic has no records to sample."
        )

    if not events[True] and find_label(shown, reading):
        plan = make_plan(shown, reading)
    else:
        keys, types = dict(reading.settings.keys.model_dump(exclude_unset=True)), reading.settings.types
        if not events[True]:
            name, types = _find_types(shown.columns, reading)
            keys.setdefault("type", name)
            kinds = [
                field_name(kind)
                for kind in Records("", np.zeros(0, int), events[False], reading.key("features"))
                .column(name)
                .to_pylist()
            ]
            shown, clicks = (
                _sample(
                    [event for event, kind in zip(events[False], kinds, strict=True) if kind in map(field_name, names)],
                    reading,
                )
                for names in (types.impression, types.click)
            )
        if clock := find_clock(Columns({}, shown.columns.outer), None):
            keys.setdefault("ts", clock.name)
        keys = _find_ids(shown.columns, clicks.columns) | keys if "id" not in keys else keys
        given = reading.settings.model_dump(exclude_unset=True) | {"keys": Keys(**keys), "types": types}
        plan = make_plan(shown, replace(reading, settings=ModelSettings.model_validate(given)), labelled=False)
    _rehearse(chunks, Reader(Encoder(plan.settings), transform), reading)
    return plan


def _sample(events: list[bytes], reading: Reading) -> Sample:
    return take_sample([Records("the topic", np.arange(len(events)), events, reading.key("features"))])[0]


def _find_types(columns: Columns, reading: Reading) -> tuple[str, Types]:
    given, types = reading.key("type"), reading.settings.types
    if types.model_fields_set:
        return given, types
    for name in sorted(filter(_TYPE.search, columns.outer), key=lambda name: name != given):
        values = pc.unique(columns.outer[name]).to_pylist()
        if impressions := tuple(filter(_IMPRESSION.fullmatch, values))[:8]:
            return name, Types(impression=impressions, click=tuple(filter(_CLICK.fullmatch, values))[:8] or types.click)
    raise LivectrError(
        "The records have no label, and no type that looks like an impression. Name the label with --label, give "
        "--click-topic, or set keys.type, types.impression and types.click."
    )


def _find_ids(shown: Columns, clicks: Columns) -> dict[str, Any]:
    """Choose, among the keys whose values hardly repeat, the one that most clicks give back."""
    values, cited = (
        {name: set(column.to_pylist()) - {""} for name, column in side.outer.items()} for side in (shown, clicks)
    )
    unique = [
        name
        for name in values
        if len(values[name]) > 0.8 * len(shown.outer[name]) and not as_time(name, shown.outer[name])
    ]
    pairs = [
        (len(values[own] & cited[theirs]), own == theirs, own.endswith("id"), own, theirs)
        for own in unique
        for theirs in cited
    ]
    *evidence, own, theirs = max(
        pairs or [(0, True, name.endswith("id"), name, name) for name in unique], default=(0, 0, 0, "", "")
    )
    return {"id": own} | ({"click_id": theirs} if theirs != own else {}) if evidence[0] or evidence[1] else {}


def _rehearse(chunks: Iterable[Chunk], reader: Reader, reading: Reading) -> None:
    counts, ids = Counter[str](), {codes.IMPRESSION: set[int](), codes.CLICK: set[int]()}
    for chunk in chunks:
        batch = reader.read(chunk)
        counts.update({"labelled events": len(batch.labelled.targets), "of other types, skipped": batch.ignored})
        for (kind, seen), name in zip(ids.items(), ("impressions", "clicks"), strict=True):
            for table in (arrivals.table[arrivals.table[:, KIND] == kind] for arrivals in batch.arrivals):
                counts[name] += len(table)
                seen.update(table[:, ID].tolist())
        for error in batch.problems:
            if not counts[rejected := f"rejected as {error.reason}"]:
                reading.notes.add(f"{chunk.partition}:{chunk.offsets[error.index]} would be rejected: {error}")
            counts[rejected] += 1
    reading.notes.add(
        "With this config the sample reads as " + ", ".join(f"{n:,} {what}" for what, n in (+counts).items()) + "."
    )
    if ids[codes.CLICK]:
        reading.notes.add(
            f"{len(ids[codes.CLICK] & ids[codes.IMPRESSION]):,} of the clicks name an impression in the sample."
        )
