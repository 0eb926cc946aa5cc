"""A model as named arrays and a header, and back."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from livectr.learners.table import Piece, Table
from livectr.model import Model
from livectr.quality import Figures
from livectr.settings import ModelSettings


class Header(msgspec.Struct, frozen=True):
    """What a snapshot says of itself."""

    settings: dict[str, Any]
    blend_inputs: list[str]
    events_learned: int
    lifetime: dict[str, Figures]
    recent: dict[str, Figures]
    occupancy: dict[str, float]
    notes: dict[str, Any] = {}
    """Whatever has to be committed together with the weights, such as the position in a stream."""


class Snapshot(NamedTuple):
    """A table is stored in pieces: `TABLE/N/slots` says which rows `TABLE/N/rows` holds."""

    header: Header
    arrays: Mapping[str, NDArray[Any]]

    @property
    def settings(self) -> ModelSettings:
        return ModelSettings.model_validate(self.header.settings)


def describe(model: Model, notes: dict[str, Any] | None = None) -> Header:
    return Header(
        model.settings.model_dump(mode="json"),
        model.blend.inputs,
        model.events_learned,
        {name: quality.lifetime() for name, quality in model.quality.items()},
        {name: quality.recent() for name, quality in model.quality.items()},
        {name: table.occupancy for name, table in model.tables.items() if name != "scales"},
        notes or {},
    )


def capture(model: Model, notes: dict[str, Any] | None = None, *, whole: bool = True) -> Snapshot:
    """Copy all that learning needs or, if not `whole`, the weights that changed since the tables last settled."""
    small = {"blend": model.blend.weights} | model.weights
    if whole:
        small |= {"covariance": model.blend.covariance} | model.state
    arrays = {name: array.copy() for name, array in small.items()}
    for name, table in model.tables.items():
        for i, (slots, rows) in enumerate(table.contents() if whole else table.changes()):
            arrays[f"{name}/{i}/slots"], arrays[f"{name}/{i}/rows"] = slots, rows
    return Snapshot(describe(model, notes), arrays)


def restore(snapshot: Snapshot, settings: ModelSettings | None = None, *, serving: bool = False) -> Model:
    """Build the model of a whole snapshot. A learner that only `settings` has starts fresh."""
    model = Model(settings or snapshot.settings, serving=serving)
    if not serving:
        inputs = snapshot.header.blend_inputs
        blank = np.zeros((len(inputs) + 1,) * 2)
        model.blend.resume(inputs, _read(snapshot, "blend", blank[0]), _read(snapshot, "covariance", blank))
    for change in changes(model, snapshot):
        change()
    return model


def changes(model: Model, snapshot: Snapshot, *, replace: bool = False) -> Iterator[Callable[[], None]]:
    """Read and check each part of a snapshot, and yield the step that sets it in the model, which cannot fail.

    To `replace` a serving model's weights with a checkpoint's, the steps hold only what differs, which after a
    restart is little. A part that is missing or unsound raises `LookupError` or `ValueError`.
    """
    for name, table in model.tables.items():
        pieces = _pieces(snapshot, name, table)
        for piece in table.difference(pieces) if replace else pieces:
            yield partial(table.assign, *piece)
    added = model.learners.keys() - snapshot.header.settings["models"]
    for name, array in (model.weights | ({"blend": model.blend.weights} if model.serving else model.state)).items():
        if name.partition(".")[0] not in added:
            yield partial(np.copyto, array, _read(snapshot, name, array))
    yield partial(setattr, model, "events_learned", snapshot.header.events_learned)


def _pieces(snapshot: Snapshot, name: str, table: Table) -> Iterator[Piece]:
    for piece in sorted({array.rpartition("/")[0] for array in snapshot.arrays if array.startswith(f"{name}/")}):
        slots, rows = snapshot.arrays[f"{piece}/slots"], _read(snapshot, f"{piece}/rows")
        table.check(slots, rows)
        yield slots, rows


def _read(snapshot: Snapshot, name: str, like: NDArray[Any] | None = None) -> NDArray[Any]:
    array = snapshot.arrays[name]
    if like is not None and (array.dtype, array.shape) != (like.dtype, like.shape):
        raise ValueError(f"{name} is {array.dtype}{array.shape}, not {like.dtype}{like.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds a number that is not finite")
    return array
