"""Writes a model as Parquet, for use without livectr."""

import inspect
import json
from collections.abc import Iterable
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from livectr.compiled import Floats, Ints
from livectr.errors import InputError
from livectr.features.values import LOW
from livectr.learners.weights import locate
from livectr.model import Model


def write_weights(model: Model, version: str, folder: Path) -> int:
    """Write each table's learned rows, and `model.json`. Return the number of rows."""
    count = 0
    schema = pa.schema({"slot": pa.uint32(), "weights": pa.list_(pa.float32())})
    for name, table in model.tables.items():
        with pq.ParquetWriter(folder / f"{name}.parquet", schema) as writer:
            for slots, rows in table.contents():
                writer.write_table(pa.table([slots, _lists(rows[:, 0])], schema=schema))
                count += len(slots)
    about = {
        "version": version,
        "events_learned": model.events_learned,
        "slots": {name: len(table.data) for name, table in model.tables.items()},
        "blend": dict(zip([*model.blend.inputs, "bias"], model.blend.weights.tolist(), strict=True)),
        "arrays": {name: array.tolist() for name, array in model.weights.items()},
        "settings": model.settings.model_dump(mode="json"),
    }
    (folder / "model.json").write_text(json.dumps(about, indent=2))
    return count


def write_features(model: Model, values: Iterable[list[tuple[str, str]]], folder: Path) -> int:
    """Write a row for each feature that batches of (field, value) become. Return the number of rows."""
    count = 0
    with pq.ParquetWriter(folder / "features.parquet", _features(model, []).schema) as writer:
        for table in (_features(model, batch) for batch in values):
            writer.write_table(table)
            count += len(table)
    return count


def _features(model: Model, values: list[tuple[str, str]]) -> pa.Table:
    try:
        rows = model.encoder.literally([msgspec.json.encode({field: value}) for field, value in values])
    except InputError as error:
        raise InputError(error.cause, repr(error.field)) from None
    rows = model.scales.apply(rows)
    keys, owners = rows.keys[: rows.starts[-1]], np.repeat(np.arange(len(values)), np.diff(rows.starts))
    columns = {
        "field": pa.array([field for field, _ in values], pa.string()).take(owners),
        "value": pa.array([value for _, value in values], pa.string()).take(owners),
        "key": keys,
        "x": rows.x[: len(keys)],
    }
    for name, learner in model.learners.items():
        found = {part: _weights(table.data, keys) for part, table in learner.tables.items()}
        columns[f"{name}_weight"] = found["linear"][:, 0]
        if name == "fm":
            columns["fm_embedding"] = _lists(found["latents"][:, : learner.settings.k])
    return pa.table(columns)


def _weights(table: Floats, keys: Ints) -> Floats:
    """Return each key's weights, times the gains of its field."""
    places = inspect.unwrap(locate)(table, keys)
    weights: Floats = table[places & LOW, 0] * (1 + table[places >> 32, 0])
    return weights


def _lists(rows: Floats) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1]).cast(pa.list_(pa.float32()))
