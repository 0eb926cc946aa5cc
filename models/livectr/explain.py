"""Why a model gave a score.

No model goes beyond pairs, so scoring each value alone and each two together takes a logit apart exactly, with no
code for any one model.
"""

import msgspec
import numpy as np

from livectr.features.naming import leaves
from livectr.features.rows import OVERRUN, Rows
from livectr.model import Model
from livectr.quality import probability

MAX_PAIRS = 1000


class Contribution(msgspec.Struct, gc=False):
    """What one value adds to the logit."""

    field: str
    value: str
    contribution: float


class PairContribution(msgspec.Struct, gc=False):
    """What two values add to the logit together, beyond what each adds alone."""

    fields: tuple[str, str]
    values: tuple[str, str]
    contribution: float


class Explanation(msgspec.Struct):
    """The bias, the features, the pairs and the rest sum to the logit. The largest come first."""

    probability: float
    logit: float
    bias: float
    features: list[Contribution]
    pairs: list[PairContribution]
    rest: float
    """Pairs beyond the largest thousand, rounding, and whatever the limit on logits cut off."""


def explain(model: Model, features: bytes, name: str | None = None) -> Explanation:
    name = model.named(name)
    rows = model.encoder.features([features])
    logit = model.logits(rows, name)
    scaled = model.scales.apply(rows)
    amounts = dict(zip(scaled.keys[: rows.starts[-1]].tolist(), scaled.x.tolist(), strict=False))
    values = leaves(model.encoder, features)

    # Each value has two places for its keys. An unused place, and all of the last row, have x = 0.
    keys, x = np.zeros((len(values) + 1, 2), np.int64), np.zeros((len(values) + 1, 2), np.float32)
    for i, leaf in enumerate(values):
        keys[i, : len(leaf.keys)], x[i, : len(leaf.keys)] = leaf.keys, [amounts.get(key, 0) for key in leaf.keys]
    first, second = np.triu_indices(len(values), 1)
    left, right = np.r_[-1, : len(values), first], np.r_[np.full(len(values) + 1, -1), second]
    parts = (np.pad(np.hstack([part[left], part[right]]).ravel(), (0, OVERRUN)) for part in (keys, x))
    logits = model.raw_logits(Rows(4 * np.arange(len(left) + 1), *parts), name)
    z = (
        logits[:, :-1] @ model.blend.weights[:-1] + model.blend.weights[-1]
        if name == "blend"
        else logits[:, model.columns[name]]
    )

    bias, alone = z[0], z[1 : len(values) + 1] - z[0]
    together = z[len(values) + 1 :] - alone[first] - alone[second] - bias
    largest = np.argsort(-abs(together))[: min(MAX_PAIRS, np.count_nonzero(abs(together) > 1e-12))]
    return Explanation(
        float(probability(logit)[0]),
        float(logit[0]),
        float(bias),
        [Contribution(values[i].field, values[i].value, float(alone[i])) for i in np.argsort(-abs(alone))],
        [
            PairContribution((values[a].field, values[b].field), (values[a].value, values[b].value), amount)
            for a, b, amount in zip(*(part[largest].tolist() for part in (first, second, together)), strict=True)
        ],
        float(logit[0] - bias - alone.sum() - together[largest].sum()),
    )
