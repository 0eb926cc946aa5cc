"""Where a term's weights are in a table, and how they are read and stepped.

A weight is the product of two numbers: one that belongs to the term's value, and a *gain* that belongs to its field,
or to its pair of fields. Gains start at 1 and learn like any weight. As each event is scored before it is learned, a
gain grows where what was learned turns out to predict, and shrinks where it was noise, so each field finds its own
learning rate. Only the `variance` optimiser moves them.

Slot 0 holds the bias, the rest of the first 1/64 of the slots hold gains (less 1, so that zero is the start), and
values are hashed into the others.
"""

from typing import Any, NamedTuple

from livectr.compiled import NIL, Floats, Ints, inline
from livectr.compiled.lanes import Lanes, larger, load, smaller, store
from livectr.features.text import mix
from livectr.features.values import LOW
from livectr.learners.optimisers import VARIANCE, Rule, rule_for, step, step_size, usual
from livectr.learners.table import stride, touch

LEAST_GAIN, MOST_GAIN = 0.1, 30.0
_YOUTH, _SHARE = 30_000, 1 / 8
"""Gains are few and soon settle, so after its youth a learner steps them on a falling share of events, down to this."""


class Rules(NamedTuple):
    values: Rule
    gains: Rule
    step_gains: bool


@inline
def rules_for(packed: Floats, group: int, terms: int, age: int, like: Lanes) -> Rules:
    """Set up a group of weights for the `age`-th event that a learner sees."""
    values, chosen = rule_for(packed[group], terms, like), mix(age, NIL) & LOW < max(_YOUTH / (age + 1), _SHARE) * LOW
    return Rules(values, rule_for(packed[group + 1], NIL, like), chosen and values.kind == VARIANCE)


@inline
def locate(table: Floats, key: Any) -> Any:
    """Turn a key, or lanes of keys, into a *place*: the gain's slot in the upper half and the value's in the lower."""
    gains = len(table) >> 6
    fields, values = gains - 1 & LOW, len(table) - gains & LOW  # Without AVX-512, only 32-bit products are quick.
    return ((key >> 32 & LOW) * fields + (1 << 32)) & ~LOW | ((key & LOW) * values >> 32) + gains


@inline
def row_of(table: Floats, place: int) -> int:
    """Return the flat index of a place's values."""
    return (place & LOW) * stride(table)


@inline
def _parts(table: Floats, place: int, lane: int, like: Lanes) -> tuple[int, int, Lanes, Lanes]:
    """Return the flat indices of a term's values and gains from `lane` on, and those values and gains."""
    i, j = row_of(table, place) + lane, (place >> 32) * stride(table) + lane
    return i, j, load(table, i, like), load(table, j, like) + 1


@inline
def weight(table: Floats, place: int, lane: int, like: Lanes) -> Lanes:
    _, _, value, gain = _parts(table, place, lane, like)
    return value * gain


@inline
def spread_of(rules: Rules, table: Floats, place: int, lane: int, d: Lanes) -> Lanes:
    """Return a term's share of the spread. `d` is the logit's derivative by its weight."""
    i, j, value, gain = _parts(table, place, lane, d)
    spread = step_size(rules.values, table, i) * (gain * gain)
    if rules.step_gains:
        spread += step_size(rules.gains, table, j) * (value * value)
    return spread * (d * d)


@inline
def step_weight(
    rules: Rules, table: Floats, touched: Ints, place: int, lane: int, d: Lanes, g: Lanes, h: Lanes
) -> None:
    """Step a term's values and gains. The caller marks the values as touched."""
    i, j, value, gain = _parts(table, place, lane, d)
    if rules.step_gains:
        step(rules.gains, table, j, d * value, g, h)
        store(table, j, smaller(larger(load(table, j, d), LEAST_GAIN - 1), MOST_GAIN - 1))
        touch(touched, place >> 32)
    step(rules.values, table, i, d * gain, g, h)


@inline
def as_usual(rules: Rules) -> Rules:
    return Rules(usual(rules.values), usual(rules.gains), rules.step_gains)
