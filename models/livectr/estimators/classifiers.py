"""The river estimators. docs/models.md has each model's equation, and docs/configuration.md each parameter."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, asdict, dataclass
from dataclasses import fields as parameters
from itertools import repeat, starmap
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar, Self

from msgspec import Raw, Struct
from river import base
from river.utils.dataframe import into_frame, into_series

from livectr.errors import LivectrError
from livectr.estimators.records import naming_the_row, record, records, rows, values
from livectr.estimators.scoring import Scorer
from livectr.model import Model
from livectr.settings import FFMSettings, FMSettings, Kind, LearnerSettings, ModelSettings, Optimiser
from livectr.store import file
from livectr.store.folder import Store
from livectr.store.snapshot import Snapshot, capture, restore

_LEARNER, _FM, _FFM, _MODEL = LearnerSettings(), FMSettings(), FFMSettings(), ModelSettings()


class _Event(Struct, gc=False):
    label: Any
    weight: Any
    features: Any


@dataclass(eq=False, repr=False)
class _Classifier(Scorer, base.Classifier):
    """A parameter is the model's setting of the same name, or else its one learner's."""

    _learner: ClassVar[str] = "blend"

    fields: dict[str, Kind | dict[str, Any]] | None = None
    _: KW_ONLY
    negative_rate: float = _MODEL.negative_rate

    def __post_init__(self) -> None:
        given = {name: value for name, value in asdict(self).items() if value is not None}
        if self._learner != "blend":
            own = {name: given.pop(name) for name in list(given) if name not in ModelSettings.model_fields}
            given |= {"models": [self._learner], "serve": self._learner, self._learner: own}
        self._model = Model(ModelSettings.model_validate(given))

    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> None:
        """Take one step. The label is true or false, 1 or 0, or 1 or -1."""
        self._model.learn_one(record(_Event(y, w, x)))

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """Take one step for each row, in order. `w` is one weight or a series. If any row is bad, none is learned."""
        frame = into_frame(X)
        weights = repeat(Raw(record(w)), len(frame)) if isinstance(w, Real) else values(into_series(w))
        with naming_the_row():
            written = records(starmap(_Event, zip(values(into_series(y)), weights, rows(frame), strict=True)))
            encoded, targets, _ = self._model.encoder.events(written, strict=True)
        self._model.learn(encoded, targets)

    def save(self, path: Path | str) -> None:
        """Write the model to one file, with all it needs to go on learning."""
        file.write(Path(path), capture(self._model))

    def save_store(self, store: Path | str) -> None:
        """Start a new store from the model, for `livectr serve` to serve or `livectr run` to continue."""
        Store(store).create(capture(self._model))

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Read what `save` wrote, a checkpoint, or a store's newest checkpoint. Of several models, take this one."""
        store = Store(path)
        if store.remote or store.folder.is_dir():
            if not (versions := store.versions("checkpoint")):
                raise LivectrError(f"{path} holds no model.")
            opened = store.read(versions[-1], "checkpoint")
        else:
            opened = file.read(Path(path))
        with opened as snapshot:
            return cls._from_snapshot(snapshot)

    @classmethod
    def _from_snapshot(cls, snapshot: Snapshot) -> Self:
        stored = snapshot.header.settings
        if cls._learner not in ("blend", *stored["models"]):
            raise LivectrError(f"The file holds {', '.join(stored['models'])}, and no {cls._learner}.")
        stored = stored | stored.get(cls._learner, {}) | {"models": tuple(stored["models"])}
        loaded = cls(**{parameter.name: stored[parameter.name] for parameter in parameters(cls)})
        loaded._model = restore(snapshot, loaded._model.settings)
        return loaded

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_model": capture(self._model)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _model=restore(state["_model"]))


@dataclass(eq=False, repr=False, kw_only=True)
class _Single(_Classifier):
    bits: int = _LEARNER.bits
    optimiser: Optimiser = _LEARNER.optimiser
    rate: float | None = None
    l1: float = _LEARNER.l1
    l2: float = _LEARNER.l2


class LRClassifier(_Single):
    """Logistic regression: z = w0 + sum_i w_i x_i.

    Values are categories unless `fields` says otherwise, so ids need no encoding step.

    >>> model = LRClassifier(fields={"price": "number"})
    >>> for _ in range(50):
    ...     model.learn_one({"site": "espn", "price": 3.5}, True)
    ...     model.learn_one({"site": "nbc", "price": 3.5}, False)
    >>> model.predict_one({"site": "espn", "price": 3.5}), model.predict_one({"site": "nbc", "price": 3.5})
    (True, False)
    """

    _learner = "lr"


class Poly2Classifier(_Single):
    """Logistic regression with a weight for each pair of features: z = lr + sum_{i<j} w_ij x_i x_j.

    >>> model = Poly2Classifier()
    >>> for _ in range(100):
    ...     for a, b in [(0, 0), (0, 1), (1, 0), (1, 1)]:
    ...         model.learn_one({"a": a, "b": b}, a != b)
    >>> model.predict_one({"a": 0, "b": 1}), model.predict_one({"a": 1, "b": 1})
    (True, False)
    """

    _learner = "poly2"


@dataclass(eq=False, repr=False, kw_only=True)
class FMClassifier(_Single):
    """Factorisation machine (Rendle, 2010): z = lr + sum_{i<j} <v_i, v_j> x_i x_j, with `k` factors in each v."""

    _learner = "fm"
    bits: int = _FM.bits
    k: int = _FM.k
    seed: int = _MODEL.seed


@dataclass(eq=False, repr=False, kw_only=True)
class FFMClassifier(FMClassifier):
    """Field-aware factorisation machine (Juan et al., 2016): as FM, with `k` factors towards each field."""

    _learner = "ffm"
    bits: int = _FFM.bits
    k: int = _FFM.k
    max_fields: int = _FFM.max_fields


@dataclass(eq=False, repr=False, kw_only=True)
class BlendClassifier(_Classifier):
    """Several `models` side by side, weighed by how well each has predicted. It is what the service serves.

    A learner's own settings go in a dict under its name.

    >>> BlendClassifier(models=("lr", "fm"), fm={"k": 4}).predict_proba_one({"site": "espn"})
    {False: 0.5, True: 0.5}
    """

    models: tuple[str, ...] = _MODEL.models
    seed: int = _MODEL.seed
    lr: dict[str, Any] | None = None
    poly2: dict[str, Any] | None = None
    fm: dict[str, Any] | None = None
    ffm: dict[str, Any] | None = None
