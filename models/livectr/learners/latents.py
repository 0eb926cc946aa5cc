"""Starting values of latent factors. Factors that are all zero would have no gradient, and never move."""

import math

from livectr.compiled import Floats, inline, outline
from livectr.compiled.lanes import first, lanes, load
from livectr.compiled.machine import at, put
from livectr.features.text import mix
from livectr.learners.linear import Terms
from livectr.learners.table import slot_of, stride


def padded(count: int, width: int) -> int:
    """Round up to whole registers. The spare factors stay zero."""
    return -(-count // width) * width


@inline
def start_rows(v: Floats, terms: Terms, k: int, period: int, variance: float, seed: int) -> bool:
    """Fill each row that has never been learned, in the first `k` of every `period` lanes. Say if there was one."""
    found = False
    for t in range(terms.start, terms.end):
        slot = slot_of(v, at(terms.keys, t))
        if first(load(v, slot * stride(v), lanes(0, 4)) != 0) == 4:
            _fill(v, slot, k, period, math.sqrt(3 * variance / ((terms.end - terms.start) * math.sqrt(k))), seed)
            found = True
    return found


@outline
def _fill(v: Floats, slot: int, k: int, period: int, limit: float, seed: int) -> None:
    row = mix(seed, slot)
    for start in range(0, v.shape[2], period):
        for factor in range(start, start + k):
            put(v, slot * stride(v) + factor, mix(row, factor) * (limit / 2**63))
