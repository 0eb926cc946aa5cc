"""Scores files, and writes one line for each of their rows."""

from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from livectr.compiled import Doubles
from livectr.errors import LivectrError
from livectr.model import Model
from livectr.settings import Kind
from livectr_service.files.encoding import BadRows, Encoded, encode
from livectr_service.files.formats.batch import Batch, Columns, Encoders
from livectr_service.files.inference.sample import take_sample
from livectr_service.files.notes import listed
from livectr_service.files.reading import Reading, kind_of


def write_predictions(out: BinaryIO, encoded: Encoded, probabilities: Doubles) -> None:
    """A bad row gives `nan`, and a blank row a blank line."""
    lines = np.full(len(encoded.batch.lines), "", object)
    lines[encoded.kept], lines[encoded.bad] = list(map(repr, probabilities.tolist())), "nan"
    out.write("\n".join([*lines, ""]).encode())


def predict(batches: Iterable[Batch], model: Model, name: str, reading: Reading, out: BinaryIO, closed: bool) -> None:
    """Score every row. A `closed` model has learned no field but those that it lists."""
    sample, batches = take_sample(batches)
    fields = model.settings.fields | _unlearned(sample.columns, reading, closed)
    settings = model.settings.model_copy(update={"fields": fields})
    bad_rows = BadRows(reading.notes)
    for encoded in encode(batches, Encoders(settings, labelled=False), bad_rows):
        write_predictions(out, encoded, model.predict(encoded.rows, name))
    if bad_rows.reasons:
        reading.notes.add(f"Wrote nan for {bad_rows}.")


def _unlearned(columns: Columns, reading: Reading, closed: bool) -> dict[str, Kind]:
    """Compare the file's columns with the model's fields, and return those to leave out."""
    fields, names = reading.settings.fields, list(columns.features)
    learned = [field for field in fields if kind_of(field, fields) != "ignore"]
    lacking = [field for field in learned if field not in names and not any(f"{field}." in name for name in names)]
    if closed and names and lacking == learned:
        raise LivectrError(f"The file has none of the model's fields, {listed(learned)}. It has {listed(names)}.")
    declared = reading.settings.declared
    if lacking := [field for field in lacking if declared[field].default is None and declared[field].serve_as is None]:
        reading.notes.add(f"Scored without these fields, which the file lacks: {listed(lacking)}.")
    unknown = [name for name in names if not kind_of(name, fields)]
    if columns.outer.keys() == columns.features.keys() and not closed:
        return dict.fromkeys({reading.key("label"), reading.key("weight")}.intersection(unknown), "ignore")
    if closed and unknown:
        reading.notes.add(f"Left out, as the model has not learned them: {listed(unknown)}.")
    return dict.fromkeys(unknown if closed else (), "ignore")
