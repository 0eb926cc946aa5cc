"""Progressive quality: how well each model predicted events before it learned them, in fixed memory."""

import math
from functools import partial
from typing import TypedDict

import numpy as np

from livectr.compiled import Call, Doubles, Floats, Ints, kernel
from livectr.learners.blend import LIMIT

_BINS = 2048
_BLOCKS = 8
_LOSS, _PREDICTED, _EVENTS = range(2 * _BINS, 2 * _BINS + 3)
TALLY = _EVENTS + 1
"""A tally is the weight of non-clicks and of clicks by bin of the logit, then the loss, predicted clicks and count."""


class Figures(TypedDict):
    """A figure that the events so far do not define, such as AUC without a click, is None."""

    events: int
    click_rate: float | None
    log_loss: float | None
    normalised_entropy: float | None
    auc: float | None
    calibration: float | None
    """Predicted over observed clicks."""


class Quality:
    """One model's tallies: a ring of recent blocks of events, and last the sum of all older ones."""

    def __init__(self, recent_events: int) -> None:
        self.tallies = np.zeros((_BLOCKS + 1, TALLY))
        self.cursor = np.zeros(1, np.int64)
        self._block = -(-recent_events // _BLOCKS)

    def adding(self, logits: Doubles, column: int, targets: Floats) -> Call:
        return partial(_add, self.tallies, self.cursor, self._block, logits, column, targets)

    def lifetime(self) -> Figures:
        return figures(self.tallies.sum(axis=0))

    def recent(self) -> Figures:
        return figures(self.tallies[:_BLOCKS].sum(axis=0))

    def reliability(self, groups: int = 10) -> list[tuple[float, float]]:
        """Return the predicted and observed click rates of the recent events, in equal groups by prediction."""
        others, clicks = self.tallies[:_BLOCKS, : 2 * _BINS].sum(axis=0).reshape(2, _BINS)
        weights, centres = others + clicks, probability((np.arange(_BINS) + 0.5) * (2 * LIMIT / _BINS) - LIMIT)
        group = (groups * (weights.cumsum() - weights / 2) / (weights.sum() or 1)).astype(np.int64)
        sums = np.array([np.bincount(group, amounts) for amounts in (weights, weights * centres, clicks)])
        return [(predicted / weight, observed / weight) for weight, predicted, observed in sums.T.tolist() if weight]


def probability(logits: Doubles) -> Doubles:
    p = np.array(logits, np.float64)
    _sigmoid(p.reshape(-1))
    return p


@kernel
def _sigmoid(values: Doubles) -> None:
    """NumPy's exp can differ from `math`'s in the last bit, and every path must give the same probability."""
    for i in range(len(values)):
        values[i] = 1 / (1 + math.exp(-values[i]))


def figures(tally: Doubles) -> Figures:
    others, clicks = tally[: 2 * _BINS].reshape(2, _BINS)
    clicked, weight = float(clicks.sum()), float(clicks.sum() + others.sum())
    loss, rate = (float(tally[_LOSS]) / weight, clicked / weight) if weight else (None, None)
    entropy = auc = None
    if loss is not None and rate is not None and 0 < rate < 1:
        entropy = loss / -(rate * math.log(rate) + (1 - rate) * math.log1p(-rate))
        auc = float((clicks * (others.cumsum() - others / 2)).sum() / (clicked * others.sum()))
    calibration = float(tally[_PREDICTED]) / clicked if clicked else None
    return Figures(
        events=int(tally[_EVENTS]),
        click_rate=rate,
        log_loss=loss,
        normalised_entropy=entropy,
        auc=auc,
        calibration=calibration,
    )


@kernel
def _add(tallies: Doubles, cursor: Ints, block: int, logits: Doubles, column: int, targets: Floats) -> None:
    for e in range(len(logits)):
        cursor[0] %= _BLOCKS
        if tallies[cursor[0], _EVENTS] >= block:
            cursor[0] = (cursor[0] + 1) % _BLOCKS
            for i in range(TALLY):
                tallies[_BLOCKS, i] += tallies[cursor[0], i]
                tallies[cursor[0], i] = 0
        tally, z, label, weight = tallies[cursor[0]], logits[e, column], int(targets[e, 0]), targets[e, 3]
        odds = math.exp(z)
        tally[label * _BINS + min(max(int((z + LIMIT) * (_BINS / 2 / LIMIT)), 0), _BINS - 1)] += weight
        tally[_LOSS] += weight * (math.log(1 + odds) - label * z)
        tally[_PREDICTED] += weight * odds / (1 + odds)
        tally[_EVENTS] += 1
