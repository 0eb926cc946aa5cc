"""Poly2: z = lr + sum_{i<j} w_ij x_i x_j, so dz/dw_ij = x_i x_j.

Each pair is written out as a term of its own, and from there it is a second logistic regression.
"""

import numpy as np

from livectr.compiled import NIL, Doubles, Floats, Ints, inline, kernel
from livectr.compiled.lanes import lanes, load, narrow, store
from livectr.compiled.machine import at
from livectr.features.codes import MAX_FEATURES
from livectr.features.rows import OVERRUN, Rows
from livectr.learners.base import Learner
from livectr.learners.linear import (
    PAIRS,
    Terms,
    descend,
    dot,
    forward_linear,
    score_context,
    score_terms,
    step_linear,
)
from livectr.learners.optimisers import Steps, gradient, rule_for
from livectr.settings import LearnerSettings

VARIANTS = 4
_RUN = 16384
"""Pairs are written out about this many at a time, so that the next event's can be fetched early."""


class Poly2(Learner):
    """One weight for each feature, and one for each pair of features."""

    steps = (
        Steps(start=(4, 4, 4, 4), floor=(0.002, 0.0002, 0.002, 0.05)),
        Steps(start=(0.6, 1, 4, 2), floor=(0.02, 0.002, 0.005, 0.3)),
        Steps(start=(0.3, 1.5, 20, 2), floor=(0.02, 0.002, 0.01, 0.5)),
    )

    def __init__(self, settings: LearnerSettings, seed: int, serving: bool) -> None:
        super().__init__(settings, seed, serving)
        room = 2 * MAX_FEATURES**2 + _RUN  # A context and a candidate, each at the limit. Unused pages cost nothing.
        self._pairs = np.empty(room, np.int64), np.empty(room, np.float32)

    @classmethod
    def layout(cls, settings: LearnerSettings) -> dict[str, tuple[int, int]]:
        return {"linear": (1 << settings.bits - 2, VARIANTS), "pairs": (1 << settings.bits, VARIANTS)}

    def score(self, rows: Rows, logits: Doubles, column: int) -> None:
        _score(*rows, self.tables["linear"].data, self.tables["pairs"].data, *self._pairs, logits, column)

    def learn(self, rows: Rows, targets: Floats, logits: Doubles, column: int) -> None:
        w, ww = self.tables.values()
        _learn(*rows, targets, self.rules, w.data, w.touched, ww.data, ww.touched, *self._pairs, logits, column)


@inline
def _pair_with(terms: Terms, i: int, start: int, end: int, keys: Ints, x: Floats, n: int) -> int:
    """Pair feature `i` with a span of others, at `n`. A pair's key is a product, so either order gives the same."""
    key, value = at(terms.keys, i) | 1, at(terms.x, i)
    for j in range(start, end, OVERRUN):
        store(keys, n + j - start, (load(terms.keys, j, lanes(0, OVERRUN)) | 1) * key >> 32)
        store(x, n + j - start, load(terms.x, j, lanes(0, OVERRUN)) * value)
    return n + end - start


@inline
def _expand(terms: Terms, context: int, keys: Ints, x: Floats, n: int) -> Terms:
    """Write out, at `n`, the pairs within `terms` and between them and the first `context` features."""
    start = n
    for i in range(terms.start, terms.end):
        n = _pair_with(terms, i, 0, context, keys, x, n)
        n = _pair_with(terms, i, terms.start, i, keys, x, n)
    return Terms(keys, x, start, n)


@kernel
def _score(
    starts: Ints, keys: Ints, x: Floats, w: Floats, ww: Floats, pk: Ints, px: Floats, logits: Doubles, column: int
) -> None:
    like = lanes(np.float32(0), VARIANTS)
    terms = Terms(keys, x, NIL, starts[0])
    context = score_context(w, terms, like) + score_terms(ww, _expand(terms, NIL, pk, px, NIL), like)
    for e in range(len(starts) - 1):
        terms = Terms(keys, x, starts[e], starts[e + 1])
        z = score_terms(w, terms, like) + score_terms(ww, _expand(terms, starts[0], pk, px, NIL), like)
        store(logits[e], column, context + z)


@kernel
def _learn(
    starts: Ints,
    keys: Ints,
    x: Floats,
    targets: Floats,
    rules: Floats,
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
        if written == e:
            start = end = NIL
            while written < len(starts) - 1 and end < _RUN:
                end = _expand(Terms(keys, x, starts[written], starts[written + 1]), NIL, pk, px, end).end
                written += 1
        terms, n = Terms(keys, x, starts[e], starts[e + 1]), starts[e + 1] - starts[e]
        pairs = Terms(pk, px, start, start + n * (n - 1) // 2)
        start = pairs.end

        rule, z, spread = forward_linear(rules, w, terms, like)
        pair_rule = rule_for(rules[PAIRS], pairs.end - pairs.start, like)
        pair_z, pair_spread = dot(pair_rule, ww, pairs)
        store(logits[e], column, z + pair_z)
        g, h = gradient(rule.kind, narrow(z + pair_z), spread + pair_spread, targets, e)
        step_linear(rules, rule, w, w_touched, terms, g, h)
        descend(pair_rule, ww, ww_touched, pairs, g, h)
