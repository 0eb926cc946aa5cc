"""Poly2: z = lr + sum_{i<j} w_ij x_i x_j, so dz/dw_ij = x_i x_j.

Each pair is written out as a term of its own, and from there it is a second logistic regression.
"""

from functools import partial

import numpy as np

from livectr.compiled import NIL, Call, Doubles, Floats, Ints, inline, kernel
from livectr.compiled.lanes import lanes, load, narrow, store
from livectr.compiled.machine import at, put
from livectr.features.codes import MAX_FEATURES
from livectr.features.rows import OVERRUN, Rows
from livectr.features.values import LOW
from livectr.learners.base import Learner
from livectr.learners.linear import (
    PAIRS,
    Terms,
    descend,
    dot,
    features_of,
    forward_linear,
    score_context,
    score_terms,
    step_linear,
)
from livectr.learners.optimisers import Steps, gradient
from livectr.learners.weights import locate, rules_for
from livectr.settings import LearnerSettings

VARIANTS = 2
_RUN = 6000
"""Pairs are written out about this many at a time, so that the next event's can be fetched early."""


class Poly2(Learner):
    """One weight for each feature, and one for each pair of features."""

    # The variants: cautious and bold.
    steps = (
        Steps(start=(4, 4), floor=(0.002, 0.002)),
        Steps(start=(1, 1), floor=(0.02, 0.01), haste=(2, 1)),
        Steps(start=(0.1,), floor=(0.0001,)),
        Steps(start=(0.3, 1), floor=(0.01, 0.03), haste=(4, 1)),
        Steps(start=(1, 0.5), floor=(0.001,)),
    )

    def __init__(self, settings: LearnerSettings, seed: int, serving: bool) -> None:
        super().__init__(settings, seed, serving)
        room = 2 * MAX_FEATURES**2 + _RUN  # A context and a candidate, each at the limit. Unused pages cost nothing.
        self._pairs = np.empty(room, np.int64), np.empty(room, np.float32)

    @classmethod
    def layout(cls, settings: LearnerSettings) -> dict[str, tuple[int, int]]:
        return {"linear": (1 << settings.bits - 2, VARIANTS), "pairs": (1 << settings.bits, VARIANTS)}

    def scoring(self, rows: Rows, logits: Doubles, column: int) -> Call:
        return partial(
            _score, *rows, self.tables["linear"].data, self.tables["pairs"].data, *self._pairs, logits, column
        )

    def learning(self, rows: Rows, targets: Floats, logits: Doubles, column: int) -> Call:
        w, ww = self.tables.values()
        return partial(
            _learn,
            *rows,
            targets,
            self.rules,
            self.arrays["age"],
            w.data,
            w.touched,
            ww.data,
            ww.touched,
            *self._pairs,
            logits,
            column,
        )


@inline
def _pair_with(ww: Floats, terms: Terms, i: int, start: int, end: int, keys: Ints, x: Floats, n: int) -> int:
    """Pair feature `i` with a span of others, at `n`.

    Each half of a pair's key, the one for its fields and the one for its values, comes from a product, so either
    order gives the same.
    """
    key, value = at(terms.keys, i), at(terms.x, i)
    for j in range(start, end, OVERRUN):
        others = load(terms.keys, j, lanes(0, OVERRUN))
        fields, values = (others >> 32 | 1) * (key >> 32 << 16 | 1 << 16), (others | 1) * (key | 1) >> 32
        store(keys, n + j - start, locate(ww, fields & ~LOW | values & LOW))
        store(x, n + j - start, load(terms.x, j, lanes(0, OVERRUN)) * value)
    return n + end - start


@inline
def _expand(ww: Floats, terms: Terms, context: int, keys: Ints, x: Floats, n: int) -> Terms:
    """Write out, at `n`, the pairs within `terms` and between them and the first `context` features."""
    start = n
    for i in range(terms.start, terms.end):
        n = _pair_with(ww, terms, i, 0, context, keys, x, n)
        n = _pair_with(ww, terms, i, terms.start, i, keys, x, n)
    return Terms(keys, x, start, n, NIL == 0)


@kernel
def _score(
    starts: Ints, keys: Ints, x: Floats, w: Floats, ww: Floats, pk: Ints, px: Floats, logits: Doubles, column: int
) -> None:
    like = lanes(np.float32(0), VARIANTS)
    terms = features_of(starts, keys, x, NIL - 1)
    context = score_context(w, terms, like) + score_terms(ww, _expand(ww, terms, NIL, pk, px, NIL), like)
    for e in range(len(starts) - 1):
        terms = features_of(starts, keys, x, e)
        z = score_terms(w, terms, like) + score_terms(ww, _expand(ww, terms, starts[0], pk, px, NIL), like)
        store(logits[e], column, context + z)


@kernel
def _learn(
    starts: Ints,
    keys: Ints,
    x: Floats,
    targets: Floats,
    rules: Floats,
    age: Ints,
    w: Floats,
    w_touched: Ints,
    ww: Floats,
    ww_touched: Ints,
    pk: Ints,
    px: Floats,
    logits: Doubles,
    column: int,
) -> None:
    like = lanes(np.float32(0), VARIANTS)
    written = start = end = NIL
    for e in range(len(starts) - 1):
        if written <= e + 1:  # Move this event's pairs to the front, and write out the next ones after them.
            for t in range(end - start):
                put(pk, t, at(pk, start + t))
                put(px, t, at(px, start + t))
            start, end = NIL, end - start
            while written < len(starts) - 1 and (end < _RUN or written <= e + 1):
                end = _expand(ww, features_of(starts, keys, x, written), NIL, pk, px, end).end
                written += 1
        terms, n = features_of(starts, keys, x, e), starts[e + 1] - starts[e]
        pairs = Terms(pk, px, start, start + n * (n - 1) // 2, NIL == 0)
        start = pairs.end

        rule, z, spread = forward_linear(rules, w, terms, age[0], like)
        pair_rule = rules_for(rules, PAIRS, pairs.end - pairs.start, age[0], like)
        pair_z, pair_spread = dot(pair_rule, ww, pairs, like)
        store(logits[e], column, z + pair_z)
        g, h = gradient(rule.values.kind, narrow(z + pair_z), spread + pair_spread, targets, e)
        step_linear(rules, rule, w, w_touched, terms, g, h)
        descend(pair_rule, ww, ww_touched, pairs, g, h)
        age[0] += 1
