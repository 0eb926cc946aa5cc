"""A model: the encoder, the learners that run side by side, their blend and their quality."""

import contextlib
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livectr.compiled import Doubles, Floats
from livectr.errors import InputError, LivectrError
from livectr.features.encoder import Encoder, Record
from livectr.features.rows import Rows
from livectr.learners import LEARNERS
from livectr.learners.balance import Balance
from livectr.learners.base import Learner
from livectr.learners.blend import Blend
from livectr.learners.scales import Scales
from livectr.quality import Quality, probability
from livectr.settings import ModelSettings


def table_bytes(settings: ModelSettings, *, serving: bool = False) -> int:
    """Return the memory that a model's tables take. They never grow."""
    return sum(LEARNERS[name].size(getattr(settings, name), serving) for name in settings.models)


def _memory() -> int:
    """Return the machine's memory, or the container's limit."""
    present = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    with contextlib.suppress(OSError, ValueError):
        return min(present, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return present


class Model:
    """Learns events one step each, in order: how they are cut into batches never changes a bit.

    A `serving` model holds weights alone, and can only score.

    >>> model = Model(ModelSettings(models=["lr"], lr={"bits": 10}))
    >>> events = model.encoder.events([b'{"label": 1, "features": {"site": "espn"}}'] * 20)
    >>> _ = model.learn(events.rows, events.targets)
    >>> model.predict(model.encoder.features([b'{"site": "espn"}'])) > 0.9
    array([ True])
    """

    def __init__(self, settings: ModelSettings, *, serving: bool = False) -> None:
        needed, present = table_bytes(settings, serving=serving), _memory()
        if needed > present:
            raise LivectrError(
                f"The tables need {needed:,} bytes, and there are {present:,}. Lower `bits`, `k` or `max_fields`."
            )
        self.settings, self.serving = settings, serving
        self.encoder = Encoder(settings)
        self.scales, self.balance = Scales(serving), Balance(settings.negative_rate)
        self.learners: dict[str, Learner] = {
            name: kind(getattr(settings, name), settings.seed, serving)
            for name, kind in LEARNERS.items()
            if name in settings.models
        }
        inputs = [f"{name}.{i}" for name, learner in self.learners.items() for i in range(learner.variants())]
        self.blend = Blend(inputs, [f"{name}.0" for name in self.learners])
        self.columns = {name: inputs.index(f"{name}.0") for name in self.learners} | {"blend": len(inputs)}
        """Where each model that can be named is among the logits."""
        self.quality = {name: Quality(settings.recent_events) for name in self.columns}
        self.events_learned = 0

        self.tables = {"scales": self.scales.table}
        self.weights: dict[str, NDArray[Any]] = {}
        """The small arrays that scoring needs, apart from the blend's."""
        for name, learner in self.learners.items():
            self.tables |= {f"{name}.{part}": table for part, table in learner.tables.items()}
            self.weights |= {f"{name}.{part}": array for part, array in learner.arrays.items()}
        self.state: dict[str, NDArray[Any]] = {"balance": self.balance.usual}
        """The small arrays that only learning needs, apart from the blend's."""
        for name, quality in self.quality.items():
            self.state |= {f"{name}.tallies": quality.tallies, f"{name}.cursor": quality.cursor}

    def learn(self, rows: Rows, given: Floats, *, in_place: bool = False) -> Doubles:
        """Learn events, from the encoder. Return their logits from before each was learned, to index by `columns`."""
        if self.serving:
            raise LivectrError("This model was opened for scoring, and holds no optimiser state to learn with.")
        rows, targets = self.scales.apply(rows, learn=True, in_place=in_place), self.balance.apply(given)
        logits = np.empty((len(targets), len(self.blend.weights)))
        for name, learner in self.learners.items():
            learner.learn(rows, targets, logits, self.columns[name])
        self.blend.learn(targets, logits)
        for name, quality in self.quality.items():
            quality.add(logits, self.columns[name], targets)
        self.events_learned += len(targets)
        return logits

    def predict(self, rows: Rows, name: str | None = None) -> Doubles:
        """Return each event's click probability under the named model, or the served one."""
        return probability(self.logits(rows, self.named(name)))

    def predict_one(self, features: Record, name: str | None = None) -> float:
        """Do as `predict` does, for one object of features, with as little around the kernels as can be."""
        name = self.named(name)
        logits = self.raw_logits(self.scales.apply(self.encoder.one(features)[0], in_place=True), name)
        self.blend.score(logits)
        return 1 / (1 + math.exp(-logits.item(self.columns[name])))

    def logits(self, rows: Rows, name: str) -> Doubles:
        logits = self.raw_logits(self.scales.apply(rows), name)
        self.blend.score(logits)
        return logits[:, self.columns[name]]

    def named(self, name: str | None) -> str:
        """Check a model's name. No name means the served model."""
        if name is not None and name not in self.columns:
            raise InputError(f"expected one of {', '.join(self.columns)}, got {name[:80]!r}", "model")
        return name or self.settings.serve

    def raw_logits(self, scaled: Rows, name: str) -> Doubles:
        """Return the logits, before any clamp, of the learners that a model needs. The other columns are zero."""
        logits = np.zeros((len(scaled.starts) - 1, len(self.blend.weights)))
        for member in self.learners if name == "blend" else (name,):
            self.learners[member].score(scaled, logits, self.columns[member])
        return logits


def warm_up(*, serving: bool) -> None:
    """Load or compile the kernels of every learner, so that no request ever waits for the compiler."""
    tiny = {name: {"bits": 9} for name in LEARNERS}
    model = Model(ModelSettings.model_validate({"models": list(LEARNERS), **tiny}), serving=serving)
    model.predict(model.encoder.candidates(b"{}", [b"{}"]))
    if not serving:
        model.learn(*model.encoder.events([b'{"label":1,"features":{}}'])[:2])
    table = model.scales.table
    table.assign(np.zeros(1, np.uint32), table.data[:1])
    next(table.contents())
