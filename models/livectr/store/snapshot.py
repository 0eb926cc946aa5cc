"""A model as named arrays and a header, and back."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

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
        _fill(model.state, snapshot)
        model.blend.resume(snapshot.header.blend_inputs, snapshot.arrays["blend"], snapshot.arrays["covariance"])
    apply(model, snapshot)
    return model


def apply(model: Model, snapshot: Snapshot) -> None:
    """Set the weights that a snapshot holds."""
    for name in snapshot.arrays:
        table = model.tables.get(name.partition("/")[0])
        if table and name.endswith("/slots"):
            table.assign(snapshot.arrays[name], snapshot.arrays[name.removesuffix("slots") + "rows"])
    _fill(model.weights | ({"blend": model.blend.weights} if model.serving else {}), snapshot)
    model.events_learned = snapshot.header.events_learned


def _fill(arrays: dict[str, NDArray[Any]], snapshot: Snapshot) -> None:
    for name in arrays.keys() & snapshot.arrays.keys():
        np.copyto(arrays[name], snapshot.arrays[name], casting="no")
