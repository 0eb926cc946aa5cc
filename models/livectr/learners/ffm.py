"""Field-aware factorisation machine (Juan et al., 2016): z = lr + sum_{i<j} <v_{i,field(j)}, v_{j,field(i)}> x_i x_j.

A feature's row has one column of k factors for each field. To learn, the rows are first summed into a transposed
block, T[a][b] = sum of v_{j,a} x_j over the features j of field b. The derivative of the whole row of feature i is
then one contiguous run, x_i T[field(i)], less the feature's own share. A field with several values, or with none,
needs no special case.
"""

from functools import partial

import numpy as np

from livectr.compiled import NIL, Call, Doubles, Floats, Ints, inline, kernel
from livectr.compiled.lanes import Lanes, first, lanes, load, narrow, repeat, store, total, where, wide
from livectr.compiled.machine import at, prefetch, put
from livectr.features.codes import MAX_FEATURES
from livectr.features.rows import Rows
from livectr.features.values import LOW
from livectr.learners.base import Learner
from livectr.learners.latents import any_blank, padded, start_rows
from livectr.learners.linear import (
    PAIRS,
    Terms,
    features_of,
    forward_linear,
    place_of,
    row_ahead,
    score_context,
    score_terms,
    step_linear,
)
from livectr.learners.optimisers import Steps, gradient, rule_for, step, step_size
from livectr.learners.table import touch
from livectr.learners.weights import row_of
from livectr.settings import FFMSettings

FACTORS = 4
"""A column is handled this many factors at a time, and a row `WIDTH` at a time."""
WIDTH = 16


class FFM(Learner):
    """One weight for each feature, and k latent factors towards each field."""

    steps = (
        Steps(start=(4,), floor=(0.002,)),
        Steps(start=(1.5,), floor=(0.02,), haste=(1.5,)),
        Steps(start=(0.1,), floor=(0.0001,)),
        Steps(start=(1.5,), floor=(0.01,), haste=(1.5,)),
    )
    latent = True

    def __init__(self, settings: FFMSettings, seed: int, serving: bool) -> None:
        super().__init__(settings, seed, serving)
        self.arrays["fields"] = np.zeros(padded(settings.max_fields, WIDTH // FACTORS), np.int64)
        self._columns: Ints = np.empty(2 * MAX_FEATURES, np.int64)
        width = self.tables["latents"].data.shape[2]
        self._block: Floats = np.empty((len(self.arrays["fields"]), width), np.float32)
        self._lane_columns: Floats = (np.arange(width) // padded(settings.k, FACTORS)).astype(np.float32)

    @classmethod
    def layout(cls, settings: FFMSettings) -> dict[str, tuple[int, int]]:
        width = padded(settings.max_fields, WIDTH // FACTORS) * padded(settings.k, FACTORS)
        return {"linear": (1 << min(settings.bits + 2, 28), 1), "latents": (1 << settings.bits, width)}

    def scoring(self, rows: Rows, logits: Doubles, column: int) -> Call:
        w, v = self.tables.values()
        return partial(_score, *rows, w.data, v.data, self.arrays["fields"], self._columns, logits, column)

    def learning(self, rows: Rows, targets: Floats, logits: Doubles, column: int) -> Call:
        w, v = self.tables.values()
        return partial(
            _learn, *rows, targets, self.rules, self.arrays["age"], w.data, w.touched, v.data, v.touched,
            self.settings.k, self.seed, self.arrays["fields"], self._columns, self._block, self._lane_columns,
            logits, column,
        )  # fmt: skip


@inline
def _column(fields: Ints, key: int) -> int:
    """Return the column of a key's field: its own, else the first free one, else one that it shares."""
    field = key >> 32 << 1 | 1
    for start in range(0, len(fields), 4):
        known = load(fields, start, lanes(0, 4))
        found: int = first((known == field) | (known == 0))
        if found < 4:
            return start + found
    return (field >> 1) % len(fields)


@inline
def _pairs(v: Floats, fields: Ints, columns: Ints, terms: Terms, context: int) -> float:
    """Sum the pairs within `terms`, and between them and the first `context` features, which were here before."""
    k, z = v.shape[2] // len(fields), lanes(0.0, FACTORS)
    for t in range(terms.start, terms.end):
        own, x = _column(fields, at(terms.keys, t)), at(terms.x, t)
        row, before = row_of(v, place_of(v, terms, t)), context + t - terms.start
        put(columns, before, own if at(fields, own) else -1)
        for place in range(before if at(fields, own) else 0):
            j, other = (place if place < context else place - context + terms.start), at(columns, place)
            theirs = row_of(v, place_of(v, terms, j)) + own * k
            for f in range(0, k if other >= 0 else 0, FACTORS):
                z += wide(load(v, row + other * k + f, z) * load(v, theirs + f, z) * (x * at(terms.x, j)))
    pairs: float = total(z)
    return pairs


@kernel
def _score(
    starts: Ints, keys: Ints, x: Floats, w: Floats, v: Floats, fields: Ints, columns: Ints, logits: Doubles, column: int
) -> None:
    one = lanes(np.float32(0), 1)
    context = features_of(starts, keys, x, NIL - 1)
    shared = score_context(w, context, one) + _pairs(v, fields, columns, context, NIL)
    for e in range(len(starts) - 1):
        terms = features_of(starts, keys, x, e)
        store(logits[e], column, shared + score_terms(w, terms, one) + _pairs(v, fields, columns, terms, starts[0]))


@inline
def _transpose(v: Floats, terms: Terms, columns: Ints, used: int, k: int, block: Floats) -> None:
    for a in range(used):
        for f in range(0, used * k, WIDTH):
            store(block, a * v.shape[2] + f, lanes(np.float32(0), WIDTH))
    for t in range(terms.start, terms.end):
        row, x = row_of(v, place_of(v, terms, t)), lanes(at(terms.x, t), FACTORS)
        for f in range(0, k, FACTORS):
            out = at(columns, t - terms.start) * k + f
            for a in range(used):
                i = out + a * v.shape[2]
                store(block, i, load(block, i, x) + load(v, row + a * k + f, x) * x)


@inline
def _derivative(v: Floats, row: int, f: int, x: float, own: int, block: Floats, lane_columns: Floats) -> Lanes:
    """Return dz/dv for the lanes from `f` on of the row of a feature whose field has the column `own`."""
    towards = load(block, own * v.shape[2] + f, lanes(0, WIDTH))
    return x * where(load(lane_columns, f, towards) == own, towards - load(v, row + f, towards) * x, towards)


@inline
def _find_columns(fields: Ints, terms: Terms, columns: Ints, claim: bool) -> tuple[int, bool]:
    """Write each feature's column. Return how many columns they reach, and whether all were in use already."""
    used, known = 0, True
    for t in range(terms.start, terms.end):
        own = _column(fields, at(terms.keys, t))
        known &= at(fields, own) != 0
        if claim and not at(fields, own):
            put(fields, own, at(terms.keys, t) >> 32 << 1 | 1)
        put(columns, t - terms.start, own)
        used = max(used, own + 4 & ~3)
    return used, known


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
    v: Floats,
    v_touched: Ints,
    factors: int,
    seed: int,
    fields: Ints,
    columns: Ints,
    block: Floats,
    lane_columns: Floats,
    logits: Doubles,
    column: int,
) -> None:
    like, k = lanes(np.float32(0), WIDTH), v.shape[2] // len(fields)
    for e in range(len(starts) - 1):
        terms = features_of(starts, keys, x, e)
        rule, linear, spread = forward_linear(rules, w, terms, age[0], lanes(np.float32(0), 1))
        used, known = _find_columns(fields, terms, columns, NIL != 0)
        familiar = known and not any_blank(v, terms)
        if not familiar:
            store(logits[e], column, linear + _pairs(v, fields, columns, terms, NIL))
            start_rows(v, terms, factors, k, seed)
            used, _ = _find_columns(fields, terms, columns, NIL == 0)
        _transpose(v, terms, columns, used, k, block)

        latent_rule = rule_for(rules[PAIRS], terms.end - terms.start, like)
        twice = latent_spread = like  # Each pair is in the derivatives of two rows.
        for t in range(terms.start, terms.end):
            row, ahead = row_of(v, place_of(v, terms, t)), row_ahead(v, terms, t)
            for f in range(0, used * k, WIDTH):
                prefetch(v, ahead + f + v.shape[2])
                d = _derivative(v, row, f, at(x, t), at(columns, t - terms.start), block, lane_columns)
                twice += load(v, row + f, d) * d
                latent_spread += step_size(latent_rule, v, row + f) * (d * d)
        z = linear + total(twice) / 2
        if familiar:
            store(logits[e], column, z)
        g, h = gradient(rule.values.kind, narrow(z), spread + total(latent_spread), targets, e)

        step_linear(rules, rule, w, w_touched, terms, g, h)
        for t in range(terms.start, terms.end):
            row, ahead = row_of(v, place_of(v, terms, t)), row_ahead(v, terms, t)
            for f in range(0, used * k, WIDTH):
                prefetch(v, ahead + f)
                d = _derivative(v, row, f, at(x, t), at(columns, t - terms.start), block, lane_columns)
                step(latent_rule, v, row + f, d, repeat(total(g), d), repeat(total(h), d))
            touch(v_touched, place_of(v, terms, t) & LOW)
        age[0] += 1
