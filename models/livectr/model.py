"""A model: the encoder, the learners that run side by side, their blend and their quality."""

import contextlib
import math
import os
import threading
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livectr.compiled import Call, Doubles, Floats, settled
from livectr.errors import InputError, LivectrError
from livectr.features.encoder import Encoder, Record
from livectr.features.rows import Rows
from livectr.features.single import Single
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
        self._singles = threading.local()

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

    def learn(self, rows: Rows, given: Floats) -> Doubles:
        """Learn events, from the encoder. Return their logits from before each was learned, to index by `columns`."""
        calls, logits = self._learning(rows, given)
        for call in calls:
            call()
        self.events_learned += len(given)
        return logits

    def learn_one(self, event: Record) -> None:
        """Do as `learn` does, for one labelled event. Raise `InputError` if it is bad."""
        single, calls, _ = self._singles.__dict__.get("") or self._single("")
        if single.read(event):
            for call in calls:
                call()
            self.events_learned += 1
        else:
            self.learn(*self.encoder.events([event], strict=True)[:2])

    def predict(self, rows: Rows, name: str | None = None) -> Doubles:
        """Return each event's click probability under the named model, or the served one."""
        return probability(self.logits(rows, self.named(name)))

    def predict_one(self, features: Record, name: str | None = None) -> float:
        """Do as `predict` does, for one object of features. Raise `InputError` if it is bad."""
        name = self.named(name)
        single, calls, logit = self._singles.__dict__.get(name) or self._single(name)
        if not single.read(features):
            return float(self.predict(self.encoder.features([features]), name)[0])
        for call in calls:
            call()
        return 1 / (1 + math.exp(-logit.item()))

    def logits(self, rows: Rows, name: str) -> Doubles:
        return self.all_logits(rows, name)[:, self.columns[name]]

    def all_logits(self, rows: Rows, name: str) -> Doubles:
        """Return the logits, to index by `columns`, of a model and of any that it is made of."""
        calls, logits = self._scoring(rows, name)
        for call in calls:
            call()
        return logits

    def named(self, name: str | None) -> str:
        """Check a model's name. No name means the served model."""
        if name is not None and name not in self.columns:
            raise InputError(f"expected one of {', '.join(self.columns)}, got {name[:80]!r}", "model")
        return name or self.settings.serve

    def raw_logits(self, scaled: Rows, name: str) -> Doubles:
        """Return the logits, before any clamp, of the learners that a model needs. The other columns are zero."""
        logits = np.zeros((scaled.size, len(self.blend.weights)))
        for call in self._members(scaled, logits, name):
            call()
        return logits

    def _members(self, scaled: Rows, logits: Doubles, name: str) -> list[Call]:
        members = self.learners if name == "blend" else (name,)
        return [self.learners[member].scoring(scaled, logits, self.columns[member]) for member in members]

    def _scoring(self, rows: Rows, name: str) -> tuple[list[Call], Doubles]:
        scaled, logits = self._blanks(rows)
        members = self._members(scaled, logits, name)
        return [self.scales.applying(rows, scaled.x), *members, self.blend.scoring(logits)], logits

    def _learning(self, rows: Rows, given: Floats) -> tuple[list[Call], Doubles]:
        if self.serving:
            raise LivectrError("This model was opened for scoring, and holds no optimiser state to learn with.")
        (scaled, logits), targets = self._blanks(rows), np.empty((len(given), 4), np.float32)
        return [
            self.scales.learning(rows, scaled.x),
            self.balance.applying(given, targets),
            *(learner.learning(scaled, targets, logits, self.columns[name]) for name, learner in self.learners.items()),
            self.blend.learning(targets, logits),
            *(quality.adding(logits, self.columns[name], targets) for name, quality in self.quality.items()),
        ], logits

    def _blanks(self, rows: Rows) -> tuple[Rows, Doubles]:
        return Rows(rows.starts, rows.keys, np.empty_like(rows.x)), np.zeros((rows.size, len(self.blend.weights)))

    def _single(self, name: str) -> tuple[Single, list[Call], Doubles]:
        """Set up, for this thread, the calls that score one record with the named model or, with no name, learn it."""
        single = Single(self.encoder, labelled=not name)
        calls, logits = self._scoring(single.rows, name) if name else self._learning(single.rows, single.targets)
        made = self._singles.__dict__[name] = single, list(map(settled, calls)), logits[:, self.columns.get(name, 0)]
        return made


def warm_up(*, serving: bool) -> None:
    """Load or compile the kernels of every learner, so that no request ever waits for the compiler."""
    tiny = {name: {"bits": 9} for name in LEARNERS}
    model = Model(ModelSettings.model_validate({"models": list(LEARNERS), **tiny}), serving=serving)
    model.predict(ranking := model.encoder.candidates(b"{}", [b'{"overridden":null}']))
    ranking.pairs()
    if not serving:
        model.learn(*model.encoder.events([b'{"label":1,"features":{}}'])[:2])
    table = model.scales.table
    table.assign(np.zeros(1, np.uint32), table.data[:1])
    next(table.contents())
