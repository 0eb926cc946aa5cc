"""Scoring from Python."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from river.utils.dataframe import into_frame, to_native_frame, to_native_series
from river.utils.pretty import print_table

from livectr.compiled import Doubles
from livectr.errors import LivectrError
from livectr.estimators.records import naming_the_row, record, records, rows
from livectr.explain import Explanation, explain
from livectr.model import Model
from livectr.settings import ModelSettings
from livectr.store.folder import Store
from livectr.store.follower import Follower


class Scorer:
    """river's verbs for prediction. A data frame may be of any library that river takes."""

    _model: Model
    _name: str | None = None

    def predict_proba_one(self, x: Mapping[Any, Any], **kwargs: Any) -> dict[Any, float]:
        p = self._model.predict_one(record(x), self._name)
        return {False: 1 - p, True: p}

    def predict_proba_many(self, X: Any) -> Any:
        p = self._probabilities(X)
        return to_native_frame({False: 1 - p, True: p}, like=into_frame(X))

    def predict_many(self, X: Any) -> Any:
        return to_native_series(self._probabilities(X) > 0.5, name=None, like=into_frame(X))

    def explain_one(self, x: Mapping[Any, Any]) -> Explanation:
        """Return what each feature and each pair adds to the logit."""
        return explain(self._model, record(x), self._name)

    def debug_one(self, x: Mapping[Any, Any], decimals: int = 5) -> str:
        """Return `explain_one` as a table."""
        parts = self.explain_one(x)
        terms = [("Bias", parts.bias), *((f"{one.field}={one.value}", one.contribution) for one in parts.features)]
        terms += [
            (" x ".join(map("{}={}".format, pair.fields, pair.values)), pair.contribution) for pair in parts.pairs
        ]
        terms += [("Rest", parts.rest), ("Logit", parts.logit)]
        columns = [[name for name, _ in terms], [f"{amount:.{decimals}f}" for _, amount in terms]]
        return print_table(["Name", "Contribution"], columns)

    def _probabilities(self, X: Any) -> Doubles:
        with naming_the_row():
            return self._model.predict(self._model.encoder.features(records(rows(into_frame(X)))), self._name)


class StoreScorer(Scorer):
    """Scores in this process with the newest version in a store, which a learner may be writing meanwhile.

    Parameters
    ----------
    store
        The store's folder, or `s3://BUCKET/PREFIX`.
    model
        Which of its models answers. By default, the served one.
    """

    def __init__(self, store: Path | str, model: str | None = None) -> None:
        self._follower = Follower(Store(store), Model(ModelSettings(), serving=True))
        self.refresh()
        if not self._follower.version.epoch:
            raise LivectrError(f"{store} holds no model that can be read.")
        self._name = model and self._model.named(model)

    @property
    def version(self) -> str:
        return str(self._follower.version)

    def refresh(self) -> None:
        """Move to the store's newest version. Nothing changes between calls. No other thread may score during one."""
        self._follower.catch_up()
        self._model = self._follower.model
