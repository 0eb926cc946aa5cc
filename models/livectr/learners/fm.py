"""Factorisation machine (Rendle, 2010): z = lr + sum_{i<j} <v_i, v_j> x_i x_j.

With S_f = sum_i v_if x_i, the pairs sum to 1/2 sum_f (S_f^2 - sum_i (v_if x_i)^2), which takes O(kn), and
dz/dv_if = x_i (S_f - v_if x_i).
"""

from functools import partial

import numpy as np

from livectr.compiled import NIL, Call, Doubles, Floats, Ints, inline, kernel
from livectr.compiled.lanes import Lanes, lanes, load, narrow, repeat, store, total, wide
from livectr.compiled.machine import at, prefetch
from livectr.features.rows import Rows
from livectr.features.values import LOW
from livectr.learners.base import Learner
from livectr.learners.latents import any_blank, padded, start_rows
from livectr.learners.linear import (
    AHEAD,
    PAIRS,
    Terms,
    features_of,
    fetch_ahead,
    fetch_first,
    forward_linear,
    located,
    row_ahead,
    score_context,
    score_terms,
    step_linear,
)
from livectr.learners.optimisers import Steps, gradient, is_usual
from livectr.learners.table import touch
from livectr.learners.weights import Rules, as_usual, rules_for, spread_of, step_weight, weight
from livectr.settings import FMSettings

WIDTH = 8
"""Factors are handled this many at a time."""


class FM(Learner):
    """One weight and k latent factors for each feature."""

    steps = (
        Steps(start=(4,), floor=(0.002,)),
        Steps(start=(1.5,), floor=(0.02,), haste=(1.5,)),
        Steps(start=(0.1,), floor=(0.0001,)),
        Steps(start=(0.8,), floor=(0.005,), haste=(1.3,)),
        Steps(start=(1,), floor=(0.001,)),
    )
    latent = True

    def __init__(self, settings: FMSettings, seed: int, serving: bool) -> None:
        super().__init__(settings, seed, serving)
        self._sums = np.empty(padded(settings.k, WIDTH), np.float32)

    @classmethod
    def layout(cls, settings: FMSettings) -> dict[str, tuple[int, int]]:
        return {"linear": (1 << settings.bits, 1), "latents": (1 << settings.bits, padded(settings.k, WIDTH))}

    def scoring(self, rows: Rows, logits: Doubles, column: int) -> Call:
        w, v = self.tables.values()
        return partial(_score, *rows, np.empty_like(rows.keys), w.data, v.data, logits, column)

    def learning(self, rows: Rows, targets: Floats, logits: Doubles, column: int) -> Call:
        w, v = self.tables.values()
        return partial(
            _learn, *rows, np.empty_like(rows.keys), targets, self.rules, self.arrays["age"], w.data, w.touched,
            v.data, v.touched, self.settings.k, self.seed, self._sums, logits, column,
        )  # fmt: skip


@inline
def _sums(v: Floats, f: int, terms: Terms) -> tuple[Lanes, Lanes]:
    """Return sum_i v_if x_i and the sum of their squares, for the factors from `f` on."""
    sums = squares = lanes(0.0, WIDTH)
    for t in range(terms.start, terms.end):
        vx = wide(weight(v, at(terms.places, t), f, sums) * at(terms.x, t))
        sums, squares = sums + vx, squares + vx * vx
    return sums, squares


@inline
def _pairs(sums: Lanes, squares: Lanes) -> float:
    z: float = total(sums * sums - squares) / 2
    return z


@inline
def _forward(v: Floats, terms: Terms, out: Floats) -> float:
    z = 0.0
    for f in range(0, v.shape[2], WIDTH):
        sums, squares = _sums(v, f, terms)
        store(out, f, narrow(sums))
        z += _pairs(sums, squares)
    return z


@inline
def _derivative(v: Floats, place: int, f: int, x: float, sums: Lanes) -> Lanes:
    return x * (sums - weight(v, place, f, sums) * x)


@inline
def _spread(rules: Rules, v: Floats, terms: Terms, sums: Floats) -> float:
    spread = lanes(np.float32(0), WIDTH)
    for f in range(0, v.shape[2], WIDTH):
        these = load(sums, f, spread)
        for t in range(terms.start, terms.end):
            place = at(terms.places, t)
            spread += spread_of(rules, v, place, f, _derivative(v, place, f, at(terms.x, t), these))
    return total(spread)  # type: ignore[no-any-return]


@inline
def _descend(rules: Rules, v: Floats, touched: Ints, terms: Terms, sums: Floats, g: Lanes, h: Lanes) -> None:
    for f in range(0, v.shape[2], WIDTH):
        these = load(sums, f, g)
        for t in range(terms.start, terms.end):
            prefetch(v, row_ahead(v, terms, t, AHEAD) + 2 * f)
            place = at(terms.places, t)
            touch(touched, place & LOW)
            step_weight(rules, v, touched, place, f, _derivative(v, place, f, at(terms.x, t), these), g, h)


@kernel
def _score(
    starts: Ints, keys: Ints, x: Floats, places: Ints, w: Floats, v: Floats, logits: Doubles, column: int
) -> None:
    rows = located(w, starts, keys, x, places)
    one, context = lanes(np.float32(0), 1), features_of(rows, NIL - 1)
    fetch_first(v, context)
    shared = score_context(w, context, one)
    for e in range(len(starts) - 1):
        store(logits[e], column, shared + score_terms(w, features_of(rows, e), one))
    for f in range(0, v.shape[2], WIDTH):
        shared_sums, shared_squares = _sums(v, f, context)
        for e in range(len(starts) - 1):
            terms = features_of(rows, e)
            for t in range(terms.start, terms.end if f == 0 else 0):
                fetch_ahead(v, terms, t)
            sums, squares = _sums(v, f, terms)
            logits[e, column] += _pairs(shared_sums + sums, shared_squares + squares)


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
    v: Floats,
    v_touched: Ints,
    k: int,
    seed: int,
    sums: Floats,
    logits: Doubles,
    column: int,
) -> None:
    rows = located(w, starts, keys, x, places)  # Both tables have as many slots.
    like = lanes(np.float32(0), WIDTH)
    for e in range(len(starts) - 1):
        terms = features_of(rows, e)
        rule, linear, spread = forward_linear(rules, w, w_touched, terms, age[0], lanes(np.float32(0), 1))
        z = linear + _forward(v, terms, sums)
        store(logits[e], column, z)
        if any_blank(v, terms):
            start_rows(v, terms, k, v.shape[2], seed)
            z = linear + _forward(v, terms, sums)

        latent = rules_for(rules, PAIRS, terms.end - terms.start, age[0], like)
        usual = is_usual(latent.values)
        spread += _spread(as_usual(latent), v, terms, sums) if usual else _spread(latent, v, terms, sums)
        g, h = gradient(rule.values.kind, narrow(z), spread, targets, e)

        step_linear(rules, rule, w, w_touched, terms, g, h)
        if usual:
            _descend(as_usual(latent), v, v_touched, terms, sums, repeat(total(g), like), repeat(total(h), like))
        else:
            _descend(latent, v, v_touched, terms, sums, repeat(total(g), like), repeat(total(h), like))
        age[0] += 1
