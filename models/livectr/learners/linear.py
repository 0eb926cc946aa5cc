"""Sums of weighted terms: the linear part of every learner, and the pairs of Poly2."""

from typing import NamedTuple

from livectr.compiled import NIL, Floats, Ints, inline
from livectr.compiled.lanes import Lanes, load, repeat, wide
from livectr.compiled.machine import at, prefetch
from livectr.learners.optimisers import rule_for, step, step_size
from livectr.learners.table import touch
from livectr.learners.weights import (
    Rules,
    are_usual,
    as_usual,
    locate,
    row_of,
    rules_for,
    spread_of,
    step_weight,
    weight,
)

BIAS, LINEAR, PAIRS = 0, 1, 3
"""The groups of weights, as indices into a learner's packed rules. The last two are each followed by their gains."""
_NEAR, _CACHED = 128, 2048
"""How many terms ahead to fetch, and the most whose rows stay in the cache from one pass to the next."""


class Terms(NamedTuple):
    """A span of keys, with their values."""

    keys: Ints
    x: Floats
    start: int
    end: int
    located: bool
    """Whether the keys have been turned into places already."""


@inline
def features_of(starts: Ints, keys: Ints, x: Floats, e: int) -> Terms:
    """Return event `e`'s features. Event -1 is the context that all share."""
    return Terms(keys, x, starts[e] if e >= 0 else 0, starts[e + 1], NIL != 0)


@inline
def place_of(table: Floats, terms: Terms, t: int) -> int:
    place: int = at(terms.keys, t) if terms.located else locate(table, at(terms.keys, t))
    return place


@inline
def _row_at(table: Floats, terms: Terms, t: int) -> int:
    return row_of(table, place_of(table, terms, min(t, len(terms.keys) - 1)))


@inline
def row_ahead(table: Floats, terms: Terms, t: int) -> int:
    """Return the flat index of the row about one event, or a few short ones, after term `t`'s, to prefetch."""
    size = terms.end - terms.start
    return _row_at(table, terms, t + (size if _NEAR < size <= _CACHED else _NEAR))


@inline
def _term(table: Floats, terms: Terms, t: int, like: Lanes) -> Lanes:
    """Return w x, in float64 so that the order of a sum of them hardly matters."""
    return wide(weight(table, place_of(table, terms, t), NIL, like) * at(terms.x, t))


@inline
def score_terms(table: Floats, terms: Terms, like: Lanes) -> Lanes:
    z = wide(like)
    for t in range(terms.start, min(terms.start + _NEAR // 2, terms.end)):
        prefetch(table, _row_at(table, terms, t))
    for t in range(terms.start, terms.end):
        prefetch(table, _row_at(table, terms, t + _NEAR // 2))
        z += _term(table, terms, t, like)
    return z


@inline
def dot(rules: Rules, table: Floats, terms: Terms, like: Lanes) -> tuple[Lanes, Lanes]:
    """Return sum w x, and its spread."""
    return _dot(as_usual(rules), table, terms, like) if are_usual(rules) else _dot(rules, table, terms, like)


@inline
def _dot(rules: Rules, table: Floats, terms: Terms, like: Lanes) -> tuple[Lanes, Lanes]:
    z, spread = wide(like), like
    for t in range(terms.start, terms.end):
        if terms.end - terms.start > _CACHED:
            prefetch(table, _row_at(table, terms, t + _NEAR))
        z += _term(table, terms, t, like)
        spread += spread_of(rules, table, place_of(table, terms, t), NIL, repeat(at(terms.x, t), like))
    return z, spread


@inline
def descend(rules: Rules, table: Floats, touched: Ints, terms: Terms, g: Lanes, h: Lanes) -> None:
    """Step each term's weight, and meanwhile fetch the next event's rows."""
    if are_usual(rules):
        _descend(as_usual(rules), table, touched, terms, g, h)
    else:
        _descend(rules, table, touched, terms, g, h)


@inline
def _descend(rules: Rules, table: Floats, touched: Ints, terms: Terms, g: Lanes, h: Lanes) -> None:
    for t in range(terms.start, terms.end):
        prefetch(table, row_ahead(table, terms, t))
        step_weight(rules, table, touched, place_of(table, terms, t), NIL, repeat(at(terms.x, t), g), g, h)


@inline
def score_context(table: Floats, context: Terms, like: Lanes) -> Lanes:
    """Return w0 + sum w x."""
    return wide(load(table, 0, like)) + score_terms(table, context, like)


@inline
def forward_linear(packed: Floats, table: Floats, terms: Terms, age: int, like: Lanes) -> tuple[Rules, Lanes, Lanes]:
    """Return the linear weights' rules, w0 + sum w x, and its spread."""
    rules = rules_for(packed, LINEAR, terms.end - terms.start, age, like)
    z, spread = dot(rules, table, terms, like)
    return rules, wide(load(table, 0, like)) + z, step_size(rule_for(packed[BIAS], 1, like), table, NIL) + spread


@inline
def step_linear(packed: Floats, rules: Rules, table: Floats, touched: Ints, terms: Terms, g: Lanes, h: Lanes) -> None:
    step(rule_for(packed[BIAS], 1, g), table, NIL, repeat(1, g), g, h)
    touch(touched, NIL)
    descend(rules, table, touched, terms, g, h)
