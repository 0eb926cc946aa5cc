"""Logistic regression: z = w0 + sum_i w_i x_i, so dz/dw_i = x_i."""

from functools import partial

import numpy as np

from livectr.compiled import NIL, Call, Doubles, Floats, Ints, kernel
from livectr.compiled.lanes import lanes, narrow, store
from livectr.features.rows import Rows
from livectr.learners.base import Learner
from livectr.learners.linear import features_of, forward_linear, located, score_context, score_terms, step_linear
from livectr.learners.optimisers import Steps, gradient
from livectr.settings import LearnerSettings

VARIANTS = 4


class LR(Learner):
    """One weight for each feature."""

    # The variants: cautious, steady, hasty (for fields that say the same thing) and quick to forget.
    steps = (
        Steps(start=(4, 4, 4, 4), floor=(0.002, 0.0002, 0.0002, 0.03)),
        Steps(start=(1.5, 1.5, 3, 2), floor=(0.02, 0.002, 0.002, 0.4), haste=(1.5, 1, 5, 1)),
        Steps(start=(0.1,), floor=(0.0001,)),
    )

    @classmethod
    def layout(cls, settings: LearnerSettings) -> dict[str, tuple[int, int]]:
        return {"linear": (1 << settings.bits, VARIANTS)}

    def scoring(self, rows: Rows, logits: Doubles, column: int) -> Call:
        return partial(_score, *rows, np.empty_like(rows.keys), self.tables["linear"].data, logits, column)

    def learning(self, rows: Rows, targets: Floats, logits: Doubles, column: int) -> Call:
        w, age, places = self.tables["linear"], self.arrays["age"], np.empty_like(rows.keys)
        return partial(_learn, *rows, places, targets, self.rules, age, w.data, w.touched, logits, column)


@kernel
def _score(starts: Ints, keys: Ints, x: Floats, places: Ints, w: Floats, logits: Doubles, column: int) -> None:
    rows = located(w, starts, keys, x, places)
    like = lanes(np.float32(0), VARIANTS)
    context = score_context(w, features_of(rows, NIL - 1), like)
    for e in range(len(starts) - 1):
        store(logits[e], column, context + score_terms(w, features_of(rows, e), like))


@kernel
def _learn(
    starts: Ints,
    keys: Ints,
    x: Floats,
    places: Ints,
    targets: Floats,
    rules: Floats,
    age: Ints,
    w: Floats,
    touched: Ints,
    logits: Doubles,
    column: int,
) -> None:
    rows = located(w, starts, keys, x, places)
    for e in range(len(starts) - 1):
        terms = features_of(rows, e)
        rule, z, spread = forward_linear(rules, w, touched, terms, age[0], lanes(np.float32(0), VARIANTS))
        store(logits[e], column, z)
        g, h = gradient(rule.values.kind, narrow(z), spread, targets, e)
        step_linear(rules, rule, w, touched, terms, g, h)
        age[0] += 1
