"""Turns the rows of files into the events that the service takes."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from livectr.errors import LivectrError
from livectr.settings import Keys, ModelSettings
from livectr_service.files.encoding import BadRows, Encoded, encode
from livectr_service.files.formats.batch import Batch, Encoders
from livectr_service.files.formats.records import Records
from livectr_service.files.formats.table import Table
from livectr_service.files.inference.label import find_label
from livectr_service.files.inference.plan import make_plan
from livectr_service.files.inference.sample import take_sample
from livectr_service.files.notes import listed
from livectr_service.files.reading import Reading, kind_of

_REQUEST_BYTES = 1 << 20


def events(batches: Iterable[Batch], reading: Reading, bad_rows: BadRows) -> Iterator[tuple[Batch, dict[int, bytes]]]:
    """Yield events by their row in a batch, about as many at a time as one request should hold."""
    for batch, found in _convert(batches, reading, bad_rows):
        part, size = dict[int, bytes](), 0
        for row, event in found.items():
            if part and size + len(event) > _REQUEST_BYTES:
                yield batch, part
                part, size = {}, 0
            part[row], size = event, size + len(event)
        if part:
            yield batch, part


def _convert(batches: Iterable[Batch], reading: Reading, bad_rows: BadRows) -> Iterator[tuple[Batch, dict[int, bytes]]]:
    """JSON that the configured service would take goes as it is."""
    sample, batches = take_sample(batches)
    as_it_is = isinstance(sample.first, Records) and not sample.first.fields
    if as_it_is and (label := find_label(sample, reading)):
        as_it_is = label == reading.key("label") and (not sample.flat or bool(reading.settings.fields))
    if as_it_is:
        for batch in batches:
            if not isinstance(batch, Records):
                raise LivectrError(f"{batch.file} is a table, and {sample.first.file} holds events. Send them apart.")
            yield batch, {row: event for row, event in enumerate(map(bytes.strip, batch.records)) if event}
        return

    settings = make_plan(sample, reading).settings
    kinds = {
        name: kind_of(name, settings.fields) for name in settings.fields if not kind_of(name, reading.settings.fields)
    }
    if special := [name for name, kind in kinds.items() if kind not in ("auto", "category", "ignore")]:
        reading.notes.add(f"Unless the service declares them, it learns {listed(special)} as auto. See `livectr init`.")
    for encoded in encode(batches, Encoders(settings, labelled=True), bad_rows):
        written = _events(encoded, settings, reading.settings.keys)
        yield encoded.batch, dict(zip(encoded.kept.tolist(), written, strict=True))


def _events(encoded: Encoded, settings: ModelSettings, keys: Keys) -> Iterator[bytes]:
    for (features, outer), (label, weight) in zip(_rows(encoded, settings), encoded.targets.tolist(), strict=True):
        unused = ("ignore", None) if features is outer else ("ignore",)
        used = {
            name: value for name, value in features.items() if value and kind_of(name, settings.fields) not in unused
        }
        event = {keys.label: int(label), keys.features: used}
        yield msgspec.json.encode(event | {keys.weight: weight} if weight else event)


def _rows(encoded: Encoded, settings: ModelSettings) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Yield each event's features and its own keys, which in a flat row are the same."""
    batch = encoded.batch
    if isinstance(batch, Table):
        for cells in zip(*(c.take(encoded.kept).to_pylist() for c in batch.tidied(settings).values()), strict=True):
            row = dict(zip(batch.cells, cells, strict=True))
            yield row, row
    elif isinstance(batch, Records):
        yield from (batch.leaves(batch.records[row]) for row in encoded.kept.tolist())
