"""Starting values of latent factors. Factors that are all zero would have no gradient, and never move."""

import math

from livectr.compiled import Floats, inline, outline
from livectr.compiled.lanes import first, lanes, load
from livectr.compiled.machine import at, put
from livectr.features.text import mix
from livectr.features.values import LOW
from livectr.learners.linear import Terms
from livectr.learners.table import stride

_VARIANCE = 0.015
"""Shared among the features and the factors, so that the pairs start near zero for any number of either."""


def padded(count: int, width: int) -> int:
    """Round up to whole registers. The spare factors stay zero."""
    return -(-count // width) * width


@inline
def _is_blank(v: Floats, slot: int) -> bool:
    blank: bool = first(load(v, slot * stride(v), lanes(0, 4)) != 0) == 4
    return blank


@inline
def any_blank(v: Floats, terms: Terms) -> bool:
    """Say whether a feature has never been learned."""
    found = False
    for t in range(terms.start, terms.end):
        found |= _is_blank(v, at(terms.places, t) & LOW)
    return found


@outline
def start_rows(v: Floats, terms: Terms, k: int, period: int, seed: int) -> None:
    """Fill each row that has never been learned, in the first `k` of every `period` lanes."""
    limit = math.sqrt(3 * _VARIANCE / ((terms.end - terms.start) * math.sqrt(k)))
    for t in range(terms.start, terms.end):
        slot = at(terms.places, t) & LOW
        for start in range(0, v.shape[2] if _is_blank(v, slot) else 0, period):
            for factor in range(start, start + k):
                put(v, slot * stride(v) + factor, mix(mix(seed, slot), factor) * (limit / 2**63))
