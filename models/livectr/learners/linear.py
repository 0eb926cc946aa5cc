"""Sums of weighted terms: the linear part of every learner, and the pairs of Poly2."""

from typing import NamedTuple

from livectr.compiled import NIL, Floats, Ints, inline
from livectr.compiled.lanes import Lanes, load, repeat, wide
from livectr.compiled.machine import at, prefetch, put
from livectr.features.rows import Rows
from livectr.features.values import LOW
from livectr.learners.optimisers import is_usual, rule_for, step, step_size
from livectr.learners.table import touch
from livectr.learners.weights import (
    Rules,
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
AHEAD = 80
"""How many terms ahead to fetch a row. Fewer would wait for memory, and more would crowd the cache."""


class Terms(NamedTuple):
    """A span of places, with their values."""

    places: Ints
    x: Floats
    start: int
    end: int
    last: int
    """The index of the last place, in this span or a later one."""


@inline
def located(table: Floats, starts: Ints, keys: Ints, x: Floats, places: Ints) -> Rows:
    """Return the events with each key turned into its place in a table."""
    for t in range(starts[-1]):
        put(places, t, locate(table, at(keys, t)))
    return Rows(starts, places, x)


@inline
def features_of(rows: Rows, e: int) -> Terms:
    """Return event `e`'s features. Event -1 is the context that all share."""
    return Terms(rows.keys, rows.x, rows.starts[e] if e >= 0 else 0, rows.starts[e + 1], rows.starts[-1] - 1)


@inline
def row_ahead(table: Floats, terms: Terms, t: int, distance: int) -> int:
    """Return the flat index of the row of a term that will soon be needed, to prefetch."""
    return row_of(table, at(terms.places, min(t + distance, terms.last)))


@inline
def fetch_first(table: Floats, terms: Terms) -> None:
    """Start to fetch the rows that come too early for `score_terms` to have done so."""
    for t in range(terms.start, min(terms.start + AHEAD, terms.last + 1)):
        prefetch(table, row_ahead(table, terms, t, NIL))


@inline
def fetch_ahead(table: Floats, terms: Terms, t: int) -> None:
    prefetch(table, row_ahead(table, terms, t, AHEAD))


@inline
def _term(table: Floats, terms: Terms, t: int, like: Lanes) -> Lanes:
    """Return w x, in float64 so that the order of a sum of them hardly matters."""
    return wide(weight(table, at(terms.places, t), NIL, like) * at(terms.x, t))


@inline
def score_terms(table: Floats, terms: Terms, like: Lanes) -> Lanes:
    z = wide(like)
    for t in range(terms.start, terms.end):
        fetch_ahead(table, terms, t)
        z += _term(table, terms, t, like)
    return z


@inline
def dot(rules: Rules, table: Floats, touched: Ints, terms: Terms, like: Lanes) -> tuple[Lanes, Lanes]:
    """Return sum w x, and its spread. The rows are marked for `descend` now, while this pass waits for memory."""
    event = table, touched, terms, like
    return _dot(as_usual(rules), *event) if is_usual(rules.values) else _dot(rules, *event)


@inline
def _dot(rules: Rules, table: Floats, touched: Ints, terms: Terms, like: Lanes) -> tuple[Lanes, Lanes]:
    z, spread = wide(like), like
    for t in range(terms.start, terms.end):
        fetch_ahead(table, terms, t)
        touch(touched, at(terms.places, t) & LOW)
        z += _term(table, terms, t, like)
        spread += spread_of(rules, table, at(terms.places, t), NIL, repeat(at(terms.x, t), like))
    return z, spread


@inline
def descend(rules: Rules, table: Floats, touched: Ints, terms: Terms, g: Lanes, h: Lanes) -> None:
    if is_usual(rules.values):
        _descend(as_usual(rules), table, touched, terms, g, h)
    else:
        _descend(rules, table, touched, terms, g, h)


@inline
def _descend(rules: Rules, table: Floats, touched: Ints, terms: Terms, g: Lanes, h: Lanes) -> None:
    for t in range(terms.end - 1, terms.start - 1, -1):  # The rows read last are still in the nearest cache.
        step_weight(rules, table, touched, at(terms.places, t), NIL, repeat(at(terms.x, t), g), g, h)


@inline
def score_context(table: Floats, context: Terms, like: Lanes) -> Lanes:
    """Return w0 + sum w x. It comes before the events' own terms."""
    fetch_first(table, context)
    return wide(load(table, 0, like)) + score_terms(table, context, like)


@inline
def forward_linear(
    packed: Floats, table: Floats, touched: Ints, terms: Terms, age: int, like: Lanes
) -> tuple[Rules, Lanes, Lanes]:
    """Return the linear weights' rules, w0 + sum w x, and its spread."""
    rules = rules_for(packed, LINEAR, terms.end - terms.start, age, like)
    z, spread = dot(rules, table, touched, terms, like)
    return rules, wide(load(table, 0, like)) + z, step_size(rule_for(packed[BIAS], 1, like), table, NIL) + spread


@inline
def step_linear(packed: Floats, rules: Rules, table: Floats, touched: Ints, terms: Terms, g: Lanes, h: Lanes) -> None:
    step(rule_for(packed[BIAS], 1, g), table, NIL, repeat(1, g), g, h)
    touch(touched, NIL)
    descend(rules, table, touched, terms, g, h)
