"""Field-aware factorisation machine (Juan et al., 2016): z = lr + sum_{i<j} <v_{i,field(j)}, v_{j,field(i)}> x_i x_j.

A feature's row has one column of k factors for each field. To learn, the rows are first summed into a transposed
block, T[a][b] = sum of v_{j,a} x_j over the features j of field b. The derivative of the whole row of feature i is
then one contiguous run, x_i T[field(i)], less the feature's own share. A field with several values, or with none,
needs no special case.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from livectr.compiled import NIL, Call, Doubles, Floats, Ints, inline, kernel
from livectr.compiled.lanes import lanes, load, narrow, repeat, store, total, wide
from livectr.compiled.machine import at, prefetch, put
from livectr.features.codes import MAX_FEATURES
from livectr.features.rows import Rows
from livectr.features.values import LOW
from livectr.learners.base import Learner
from livectr.learners.field_columns import column_of, find_columns
from livectr.learners.latents import any_blank, padded, start_rows
from livectr.learners.linear import (
    PAIRS,
    Terms,
    features_of,
    forward_linear,
    located,
    row_ahead,
    score_context,
    score_terms,
    step_linear,
)
from livectr.learners.optimisers import Rule, Steps, gradient, is_usual, rule_for, step, step_size, usual
from livectr.learners.table import aligned, touch
from livectr.learners.weights import row_of
from livectr.settings import FFMSettings

FACTORS = 4
"""A column is handled this many factors at a time, and a row `WIDTH` at a time."""
WIDTH = 16
_AHEAD = 40
"""How many features ahead to fetch a row, which is many cache lines."""


class _Block(NamedTuple):
    """T, which of its columns an event has filled, and its diagonal."""

    sums: Floats
    filled: Ints
    diagonal: Floats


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
        width, count = self.tables["latents"].data.shape[2], len(self.arrays["fields"])
        self._columns = np.zeros(2 * MAX_FEATURES, np.int64)
        self._block = _Block(aligned((count, width)), np.empty(count, np.int64), aligned((width,)))

    @classmethod
    def layout(cls, settings: FFMSettings) -> dict[str, tuple[int, int]]:
        width = padded(settings.max_fields, WIDTH // FACTORS) * padded(settings.k, FACTORS)
        return {"linear": (1 << min(settings.bits + 2, 28), 1), "latents": (1 << settings.bits, width)}

    def scoring(self, rows: Rows, logits: Doubles, column: int) -> Call:
        (w, v), places = self.tables.values(), np.empty((2, len(rows.keys)), np.int64)
        return partial(_score, *rows, places, w.data, v.data, self.arrays["fields"], self._columns, logits, column)

    def learning(self, rows: Rows, targets: Floats, logits: Doubles, column: int) -> Call:
        (w, v), places = self.tables.values(), np.empty((2, len(rows.keys)), np.int64)
        return partial(
            _learn, *rows, places, targets, self.rules, self.arrays["age"], w.data, w.touched, v.data, v.touched,
            self.settings.k, self.seed, self.arrays["fields"], self._columns, *self._block, logits, column,
        )  # fmt: skip


@inline
def _pairs(v: Floats, fields: Ints, columns: Ints, keys: Ints, terms: Terms, context: int) -> float:
    """Sum the pairs within `terms`, and between them and the first `context` features, which were here before."""
    k, z = v.shape[2] // len(fields), lanes(0.0, FACTORS)
    for t in range(terms.start, terms.end):
        _fetch(v, row_ahead(v, terms, t, _AHEAD))
        row, x, before = row_of(v, at(terms.places, t)), at(terms.x, t), context + t - terms.start
        own = column_of(fields, at(keys, t), at(columns, before))
        put(columns, before, own if at(fields, own) else -1)
        for f in range(0, k if at(fields, own) else 0, FACTORS):
            for place in range(before):
                j, other = (place if place < context else place - context + terms.start), at(columns, place)
                if other >= 0:
                    theirs = load(v, row_of(v, at(terms.places, j)) + own * k + f, z)
                    z += wide(load(v, row + other * k + f, z) * theirs * (x * at(terms.x, j)))
    pairs: float = total(z)
    return pairs


@inline
def _fetch(v: Floats, row: int) -> None:
    for f in range(0, v.shape[2], WIDTH):
        prefetch(v, row + f)


@kernel
def _score(
    starts: Ints,
    keys: Ints,
    x: Floats,
    places: Ints,
    w: Floats,
    v: Floats,
    fields: Ints,
    columns: Ints,
    logits: Doubles,
    column: int,
) -> None:
    linear, rows = located(w, starts, keys, x, places[0]), located(v, starts, keys, x, places[1])
    one, context = lanes(np.float32(0), 1), features_of(rows, NIL - 1)
    for t in range(min(_AHEAD, starts[-1])):
        _fetch(v, row_ahead(v, context, t, NIL))
    shared = score_context(w, features_of(linear, NIL - 1), one) + _pairs(v, fields, columns, keys, context, NIL)
    for e in range(len(starts) - 1):
        pairs = _pairs(v, fields, columns, keys, features_of(rows, e), starts[0])
        store(logits[e], column, shared + score_terms(w, features_of(linear, e), one) + pairs)


@inline
def _transpose(v: Floats, terms: Terms, columns: Ints, used: int, k: int, block: _Block) -> None:
    width, zero = v.shape[2], lanes(np.float32(0), FACTORS)
    for b in range(used):
        put(block.filled, b, False)
    for t in range(terms.start, terms.end):
        row, ahead = row_of(v, at(terms.places, t)), row_ahead(v, terms, t, _AHEAD)
        b, x = at(columns, t - terms.start), at(terms.x, t)
        second = at(block.filled, b) != 0
        for f in range(0, k, FACTORS):
            for start in range(0, used, 4):
                prefetch(v, ahead + start * k + 4 * f)
                for a in range(start, start + 4):
                    out, vx = a * width + b * k + f, load(v, row + a * k + f, zero) * x
                    store(block.sums, out, vx + load(block.sums, out, zero) if second else vx)
        put(block.filled, b, True)
    for b in range(used):
        for f in range(0, 0 if at(block.filled, b) else k, FACTORS):
            for a in range(used):
                store(block.sums, a * width + b * k + f, zero)
        for f in range(b * k, b * k + k, FACTORS):
            store(block.diagonal, f, load(block.sums, b * width + f, zero))


@inline
def _towards(v: Floats, row: int, x: float, own: int, k: int, block: _Block) -> int:
    """Take a feature's own share out of T[own], and return where that starts. Times x, it is dz/dv for the row."""
    start: int = own * v.shape[2]
    like = lanes(0, FACTORS)
    for f in range(own * k, own * k + k, FACTORS):
        store(block.sums, start + f, load(block.diagonal, f, like) - load(v, row + f, like) * x)
    return start


@inline
def _forward(
    rule: Rule, v: Floats, terms: Terms, columns: Ints, used: int, k: int, block: _Block
) -> tuple[float, float]:
    """Return the sum of the pairs, each of which is in the derivatives of two rows, and its spread."""
    twice = spread = lanes(np.float32(0), WIDTH)
    for t in range(terms.start, terms.end):
        row, x = row_of(v, at(terms.places, t)), at(terms.x, t)
        towards = _towards(v, row, x, at(columns, t - terms.start), k, block)
        for f in range(0, used * k, WIDTH):
            d = x * load(block.sums, towards + f, lanes(0, WIDTH))
            twice += load(v, row + f, d) * d
            spread += step_size(rule, v, row + f) * (d * d)
    return total(twice) / 2, total(spread)


@inline
def _descend(
    rule: Rule, v: Floats, terms: Terms, columns: Ints, used: int, k: int, block: _Block, g: float, h: float
) -> None:
    for t in range(terms.start, terms.end):
        row, x = row_of(v, at(terms.places, t)), at(terms.x, t)
        towards = _towards(v, row, x, at(columns, t - terms.start), k, block)
        ahead = row_ahead(v, terms, t, _AHEAD) + v.shape[2]  # The weights were fetched by `_transpose`.
        for f in range(0, used * k, WIDTH):
            prefetch(v, ahead + f)
            d = x * load(block.sums, towards + f, lanes(0, WIDTH))
            step(rule, v, row + f, d, repeat(g, d), repeat(h, d))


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
    factors: int,
    seed: int,
    fields: Ints,
    columns: Ints,
    sums: Floats,
    filled: Ints,
    diagonal: Floats,
    logits: Doubles,
    column: int,
) -> None:
    linears, rows = located(w, starts, keys, x, places[0]), located(v, starts, keys, x, places[1])
    k, block = v.shape[2] // len(fields), _Block(sums, filled, diagonal)
    for e in range(len(starts) - 1):
        terms, own_keys = features_of(rows, e), keys[starts[e] : starts[e + 1]]
        rule, linear, spread = forward_linear(
            rules, w, w_touched, features_of(linears, e), age[0], lanes(np.float32(0), 1)
        )
        used, known = find_columns(fields, own_keys, columns, NIL != 0)
        familiar = known and not any_blank(v, terms)
        if not familiar:
            store(logits[e], column, linear + _pairs(v, fields, columns, keys, terms, NIL))
            start_rows(v, terms, factors, k, seed)
            used, _ = find_columns(fields, own_keys, columns, NIL == 0)
        event = v, terms, columns, used, k, block
        _transpose(*event)

        latent = rule_for(rules[PAIRS], len(own_keys), lanes(np.float32(0), WIDTH))
        pairs, more = _forward(usual(latent), *event) if is_usual(latent) else _forward(latent, *event)
        if familiar:
            store(logits[e], column, linear + pairs)
        g, h = gradient(rule.values.kind, narrow(linear + pairs), spread + more, targets, e)

        step_linear(rules, rule, w, w_touched, features_of(linears, e), g, h)
        if is_usual(latent):
            _descend(usual(latent), *event, total(g), total(h))
        else:
            _descend(latent, *event, total(g), total(h))
        for t in range(terms.start, terms.end):
            touch(v_touched, at(terms.places, t) & LOW)
        age[0] += 1
