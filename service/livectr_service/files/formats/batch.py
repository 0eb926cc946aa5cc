"""Consecutive rows of one file, blank and bad ones included, so that a row's place is never lost."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple

import pyarrow as pa

from livectr.compiled import Ints
from livectr.features.columns import ColumnEncoder
from livectr.features.encoder import Encoder, Events
from livectr.settings import Kind, ModelSettings

MANY = "\x1f"
"""Joins the values of a multi-valued field, where they are shown as one cell."""


class Columns(NamedTuple):
    """Rows as columns of text, by field name. An absent value is the empty text."""

    features: dict[str, pa.Array]
    outer: dict[str, pa.Array]
    """The keys of the events themselves. In flat rows they are the features too."""

    def find(self, name: str) -> pa.Array | None:
        return self.outer.get(name, self.features.get(name))


class Encoders:
    """The encoders of one run. Unless the rows are `labelled`, their labels and weights are not looked at."""

    def __init__(self, settings: ModelSettings, *, labelled: bool) -> None:
        self.settings, self.labelled = settings, labelled
        self.json = Encoder(settings)
        self.columns = lru_cache(1)(partial(ColumnEncoder, self.json, labelled=labelled))


@dataclass
class Batch(ABC):
    """Rows in the form that is quickest to encode."""

    file: str
    lines: Ints
    """The line on which each row starts, or its number in a file that has no lines."""
    faults: dict[int, str] = field(default_factory=dict, kw_only=True)
    """What is wrong with the rows that the reader could not split, by row."""
    fields: Mapping[str, Kind] = field(default_factory=dict, kw_only=True)
    """The kinds that the format itself fixes."""
    unit: str = field(default="line", kw_only=True)

    def place(self, row: int) -> str:
        return f"{self.file}, {self.unit} {self.lines[row]}"

    @property
    @abstractmethod
    def size(self) -> int:
        """The bytes held."""

    @abstractmethod
    def columns(self, rows: slice = slice(None), only: str | None = None) -> Columns:
        """Return some rows as columns. Given `only`, the other columns may be left out."""

    @abstractmethod
    def flat_names(self, rows: slice) -> list[str]:
        """Return the fields that some rows have, if they are flat."""

    @abstractmethod
    def encode(self, encoders: Encoders) -> Events:
        """Encode the rows. Each that is left out has a problem, whose reason is `BLANK` if it holds nothing."""

    def column(self, name: str) -> pa.Array:
        found = self.columns(only=name).find(name)
        return pa.repeat("", len(self.lines)) if found is None else found
