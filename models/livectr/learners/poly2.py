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
    fetch_first,
    forward_linear,
    located,
    score_context,
    score_terms,
    step_linear,
)
from livectr.learners.optimisers import Steps, gradient
from livectr.learners.weights import locate, rules_for
from livectr.settings import LearnerSettings

VARIANTS = 2
_RUN = 1000
"""Pairs are written out about this many at a time, so that the next event's can be fetched early."""
_FEATURES = 128
"""The pairs with a context are written out for this many features at a time."""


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
        room = 4 * MAX_FEATURES**2 + _RUN  # Two candidates that each override a full context. Unused pages are free.
        self._pairs = np.empty(room, np.int64), np.empty(room, np.float32)
        self._seen = np.zeros(1 << 12, np.int64)

    @classmethod
    def layout(cls, settings: LearnerSettings) -> dict[str, tuple[int, int]]:
        return {"linear": (1 << settings.bits - 2, VARIANTS), "pairs": (1 << settings.bits, VARIANTS)}

    def scoring(self, rows: Rows, logits: Doubles, column: int) -> Call:
        (w, ww), size = self.tables.values(), len(rows.keys)
        scratch, sums = np.empty((3, size), np.int64), np.empty((size, VARIANTS))
        return partial(_score, *rows, w.data, ww.data, *self._pairs, self._seen, scratch, sums, logits, column)

    def learning(self, rows: Rows, targets: Floats, logits: Doubles, column: int) -> Call:
        w, ww = self.tables.values()
        return partial(
            _learn, *rows, np.empty_like(rows.keys), targets, self.rules, self.arrays["age"], w.data, w.touched,
            ww.data, ww.touched, *self._pairs, logits, column,
        )  # fmt: skip


@inline
def _pair_with(ww: Floats, rows: Rows, i: int, start: int, end: int, places: Ints, x: Floats, n: int) -> int:
    """Pair feature `i` with a span of others, at `n`.

    Each half of a pair's key, the one for its fields and the one for its values, comes from a product, so either
    order gives the same.
    """
    key, value = at(rows.keys, i), at(rows.x, i)
    for j in range(start, end, OVERRUN):
        others = load(rows.keys, j, lanes(0, OVERRUN))
        fields, values = (others >> 32 | 1) * (key >> 32 << 16 | 1 << 16), (others | 1) * (key | 1) >> 32
        store(places, n + j - start, locate(ww, fields & ~LOW | values & LOW))
        store(x, n + j - start, load(rows.x, j, lanes(0, OVERRUN)) * value)
    return n + end - start


@inline
def _pairs_of(ww: Floats, rows: Rows, e: int, before: Terms, written: int) -> tuple[Terms, int]:
    """Return event `e`'s pairs, which follow those `before`, and the first event whose pairs are not yet written out.

    The next event's are always among those written, so that their rows can be fetched early.
    """
    starts, pk, px, start, end = rows.starts, before.places, before.x, before.end, before.last + 1
    if written <= e + 1 and written < len(starts) - 1:
        for t in range(end - start):
            put(pk, t, at(pk, start + t))
            put(px, t, at(px, start + t))
        start, end = NIL, end - start
        while written < len(starts) - 1 and (end < _RUN or written <= e + 1):
            own = features_of(rows, written)
            for i in range(own.start, own.end):
                end = _pair_with(ww, rows, i, own.start, i, pk, px, end)
            written += 1
    n = features_of(rows, e).end - features_of(rows, e).start
    return Terms(pk, px, start, start + n * (n - 1) // 2, end - 1), written


@inline
def _number(rows: Rows, seen: Ints, numbers: Ints, examples: Ints) -> int:
    """Number the events' features, with one example of each number, and return the count.

    Equal ones share a number if `seen`, which only says which to try, still has it.
    """
    count = NIL
    for t in range(rows.starts[0], rows.starts[-1]):
        put(examples, count, t)
        slot = at(rows.keys, t) & len(seen) - 1
        guess = min(at(seen, slot), count)
        example = at(examples, guess)
        same = (at(rows.keys, example) == at(rows.keys, t)) & (at(rows.x, example) == at(rows.x, t))
        number = guess if same else count
        put(seen, slot, number)
        put(numbers, t, number)
        count += number == count
    return count


@inline
def _with_context(ww: Floats, rows: Rows, features: Ints, pk: Ints, px: Floats, sums: Doubles) -> None:
    """Sum the pairs between each of some features and the context."""
    context, like = rows.starts[0], lanes(np.float32(0), VARIANTS)
    for first in range(0, len(features), _FEATURES):
        run, n = features[first : first + _FEATURES], NIL
        for i in range(len(run)):
            n = _pair_with(ww, rows, at(run, i), NIL, context, pk, px, n)
        fetch_first(ww, Terms(pk, px, NIL, n, n - 1))
        for i in range(len(run)):
            pairs = Terms(pk, px, i * context, (i + 1) * context, n - 1)
            store(sums, (first + i) * VARIANTS, score_terms(ww, pairs, like))


@kernel
def _score(
    starts: Ints,
    keys: Ints,
    x: Floats,
    w: Floats,
    ww: Floats,
    pk: Ints,
    px: Floats,
    seen: Ints,
    scratch: Ints,
    sums: Doubles,
    logits: Doubles,
    column: int,
) -> None:
    like, keyed, rows = lanes(np.float32(0), VARIANTS), Rows(starts, keys, x), located(w, starts, keys, x, scratch[0])
    numbers, examples = scratch[1], scratch[2]
    if starts[0]:  # Candidates have many values in common, and each is paired with the context once.
        _with_context(ww, keyed, examples[: _number(keyed, seen, numbers, examples)], pk, px, sums)
    pairs, written = _pairs_of(ww, keyed, NIL - 1, Terms(pk, px, NIL, NIL, NIL - 1), NIL - 1)
    fetch_first(ww, pairs)
    context = score_context(w, features_of(rows, NIL - 1), like) + score_terms(ww, pairs, like)
    for e in range(len(starts) - 1):
        pairs, written = _pairs_of(ww, keyed, e, pairs, written)
        z = context + score_terms(w, features_of(rows, e), like) + score_terms(ww, pairs, like)
        for t in range(starts[e], starts[e + 1] if starts[0] else 0):
            z += load(sums, at(numbers, t) * VARIANTS, like)
        store(logits[e], column, z)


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
    w_touched: Ints,
    ww: Floats,
    ww_touched: Ints,
    pk: Ints,
    px: Floats,
    logits: Doubles,
    column: int,
) -> None:
    like, keyed, rows = lanes(np.float32(0), VARIANTS), Rows(starts, keys, x), located(w, starts, keys, x, places)
    pairs, written = Terms(pk, px, NIL, NIL, NIL - 1), NIL
    for e in range(len(starts) - 1):
        terms = features_of(rows, e)
        pairs, written = _pairs_of(ww, keyed, e, pairs, written)
        rule, z, spread = forward_linear(rules, w, w_touched, terms, age[0], like)
        pair_rule = rules_for(rules, PAIRS, pairs.end - pairs.start, age[0], like)
        pair_z, pair_spread = dot(pair_rule, ww, ww_touched, pairs, like)
        store(logits[e], column, z + pair_z)
        g, h = gradient(rule.values.kind, narrow(z + pair_z), spread + pair_spread, targets, e)
        step_linear(rules, rule, w, w_touched, terms, g, h)
        descend(pair_rule, ww, ww_touched, pairs, g, h)
        age[0] += 1
