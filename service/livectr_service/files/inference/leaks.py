"""Finds columns that give the label away, such as a time on site, which exists only after a click."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from livectr.compiled import Doubles, Ints
from livectr.features.columns import amounts

SURE_AUC, ODD_AUC = 0.93, 0.85
_LEAST_ROWS, _LEAST_OF_A_CLASS = 100, 20
_CHANCE = 1e-6
_PURE = 0.97


class Leak(NamedTuple):
    why: str
    sure: bool
    """If not, an honest feature could be as strong."""


def find_leak(column: pa.Array, labels: Doubles) -> Leak | None:
    known = np.isfinite(labels)
    column, clicks = column.filter(known), labels[known] == 1
    if clicks.all() or not clicks.any():
        return None
    groups = column.dictionary_encode().indices.to_numpy()
    present, enough = np.asarray(pc.not_equal(column, "")), len(clicks) >= _LEAST_ROWS
    signs = {
        "it has a value": present,
        "it is empty": ~present,
        "it differs from its usual value": groups != np.bincount(groups).argmax(),
    }
    for sign, rows in signs.items():
        if _only_clicks(rows, clicks):
            return Leak(f"of the {rows.sum():,} rows where {sign}, {clicks[rows].sum():,} are clicks", enough)
    if min(clicks.sum(), (~clicks).sum()) < _LEAST_OF_A_CLASS:
        return None
    auc, numbers = _held_out_auc(groups, clicks), amounts(column)
    if np.isfinite(numbers).any():
        ordered = _auc(np.nan_to_num(numbers, nan=-np.inf), clicks)
        auc = max(auc, ordered, 1 - ordered)
    return Leak(f"alone, it has an AUC of {auc:.3f}", enough and auc >= SURE_AUC) if auc >= ODD_AUC else None


def _only_clicks(rows: np.ndarray, clicks: np.ndarray) -> bool:
    """Say whether nearly all of these rows are clicks, and too many for chance."""
    count, hits, total = int(rows.sum()), int(clicks[rows].sum()), int(clicks.sum())
    if not count or hits < _PURE * count or total > 0.7 * len(clicks) or hits < 0.01 * total:
        return False
    ways = _log_choose(total, hits) + _log_choose(len(clicks) - total, count - hits)
    return ways - _log_choose(len(clicks), count) < math.log(_CHANCE)


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _held_out_auc(groups: Ints, clicks: np.ndarray) -> float:
    """Score each half of the rows by its values' click rates in the other, so that a rare value proves nothing."""
    half, scores = np.random.default_rng(0).random(len(clicks)) < 0.5, np.empty(len(clicks))
    for seen in (half, ~half):
        hits, shown = (np.bincount(groups, seen * weights) for weights in (clicks, 1.0))
        scores[~seen] = ((hits + clicks.mean()) / (shown + 1))[groups[~seen]]
    return _auc(scores, clicks)


def _auc(scores: Doubles, clicks: np.ndarray) -> float:
    ranks = np.unique(scores, return_inverse=True)[1]
    hits, misses = np.bincount(ranks, clicks), np.bincount(ranks, ~clicks)
    return float(hits @ (misses.cumsum() - misses / 2) / (hits.sum() * misses.sum()))
