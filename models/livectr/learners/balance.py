"""Learns true rates from a down-sampled stream.

A non-click with weight 100 is one observation, not a hundred, and learning it as a hundred makes every rare feature
swing. So when one class usually weighs more than the other, learners see both at the same weight, with the log of the
ratio added to their logit while they learn. What they hold is then the true logit, and serving corrects nothing.
"""

import math

import numpy as np

from livectr.compiled import Doubles, Floats, kernel

_MEMORY = 100


class Balance:
    """Follows the usual weight of non-clicks and of clicks."""

    def __init__(self, negative_rate: float) -> None:
        self._sampled = 1 / negative_rate
        self.usual = np.log([self._sampled, 1])

    def apply(self, given: Floats) -> Floats:
        """From labels and weights, return each event's label, weight to learn with, logit offset and true weight."""
        targets = np.empty((len(given), 4), np.float32)
        _apply(given, self._sampled, self.usual, targets)
        return targets


@kernel
def _apply(given: Floats, sampled: float, usual: Doubles, targets: Floats) -> None:
    for e in range(len(given)):
        label, weight = int(given[e, 0]), float(given[e, 1]) or 1.0
        if label == 0 and weight == 1:
            weight = sampled
        excess = usual[label] - usual[1 - label]
        targets[e, 0], targets[e, 1] = label, weight * math.exp(-excess) if excess > 0 else weight
        targets[e, 2], targets[e, 3] = usual[0] - usual[1], weight
        usual[label] += (math.log(weight) - usual[label]) / _MEMORY
