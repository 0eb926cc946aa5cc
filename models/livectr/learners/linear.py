"""Sums of weighted terms: the linear part of every learner, and the pairs of Poly2."""

from typing import NamedTuple

from livectr.compiled import Floats, Ints, inline
from livectr.compiled.lanes import Lanes, load, repeat, wide
from livectr.compiled.machine import at, prefetch
from livectr.learners.optimisers import Rule, frozen, rule_for, step, step_size
from livectr.learners.table import slot_of, stride, touch

BIAS, LINEAR, PAIRS = range(3)
"""The groups of weights, as indices into a learner's packed rules."""


class Terms(NamedTuple):
    """A span of keys, with their values."""

    keys: Ints
    x: Floats
    start: int
    end: int


@inline
def dot(rule: Rule, table: Floats, terms: Terms) -> tuple[Lanes, Lanes]:
    """Return sum w x, in float64 so that the order of the terms hardly matters, and the spread."""
    spread = repeat(0, rule.rate)
    z = wide(spread)
    for t in range(terms.start, terms.end):
        i, x = slot_of(table, at(terms.keys, t)) * stride(table), at(terms.x, t)
        z += wide(load(table, i, spread) * x)
        spread += step_size(rule, table, i) * (x * x)
    return z, spread


@inline
def descend(rule: Rule, table: Floats, touched: Ints, terms: Terms, g: Lanes, h: Lanes) -> None:
    """Step each term's weight, and meanwhile fetch the rows of the terms that follow."""
    for t in range(terms.start, terms.end):
        prefetch(table, row_ahead(table, terms, t))
        slot = slot_of(table, at(terms.keys, t))
        step(rule, table, slot * stride(table), repeat(at(terms.x, t), g), g, h)
        touch(touched, slot)


@inline
def row_ahead(table: Floats, terms: Terms, t: int) -> int:
    """Return the flat index of the row that is about one event further on than term `t`."""
    return slot_of(table, at(terms.keys, min(t + max(terms.end - terms.start, 32), len(terms.keys) - 1))) * stride(
        table
    )


@inline
def score_terms(table: Floats, terms: Terms, like: Lanes) -> Lanes:
    return dot(frozen(like), table, terms)[0]


@inline
def score_context(table: Floats, context: Terms, like: Lanes) -> Lanes:
    """Return w0 + sum w x."""
    return wide(load(table, 0, like)) + score_terms(table, context, like)


@inline
def forward_linear(rules: Floats, table: Floats, terms: Terms, like: Lanes) -> tuple[Rule, Lanes, Lanes]:
    """Return the linear weights' rule, w0 + sum w x, and its spread."""
    rule = rule_for(rules[LINEAR], terms.end - terms.start, like)
    z, spread = dot(rule, table, terms)
    return rule, wide(load(table, 0, like)) + z, step_size(rule_for(rules[BIAS], 1, like), table, 0) + spread


@inline
def step_linear(rules: Floats, rule: Rule, table: Floats, touched: Ints, terms: Terms, g: Lanes, h: Lanes) -> None:
    step(rule_for(rules[BIAS], 1, g), table, 0, repeat(1, g), g, h)
    touch(touched, 0)
    descend(rule, table, touched, terms, g, h)
