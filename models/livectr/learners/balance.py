"""Learns true rates from a down-sampled stream.

A non-click with weight 100 is one observation, not a hundred, and learning it as a hundred makes every rare feature
swing. So each weight is divided by the usual weight of its class, and the log of the ratio of the two is added to the
logit while a learner learns. What it holds is then the true logit, and serving corrects nothing.
"""

import math
from functools import partial

import numpy as np

from livectr.compiled import Call, Doubles, Floats, kernel

_MEMORY = 100


class Balance:
    """Follows the usual weight of non-clicks and of clicks."""

    def __init__(self, negative_rate: float) -> None:
        self._sampled = 1 / negative_rate
        self.usual = np.array([np.log([self._sampled, 1]), [0, 0]])
        """By label, the mean log of the recent weights, and how many it is the mean of."""

    def apply(self, given: Floats) -> Floats:
        """From labels and weights, return each event's label, weight to learn with, logit offset and true weight."""
        targets = np.empty((len(given), 4), np.float32)
        self.applying(given, targets)()
        return targets

    def applying(self, given: Floats, targets: Floats) -> Call:
        return partial(_apply, given, self._sampled, self.usual[0], self.usual[1], targets)


@kernel
def _apply(given: Floats, sampled: float, usual: Doubles, counts: Doubles, targets: Floats) -> None:
    for e in range(len(given)):
        label, weight = int(given[e, 0]), float(given[e, 1]) or 1.0
        if label == 0 and weight == 1:
            weight = sampled
        targets[e, 0], targets[e, 1] = label, weight * math.exp(-usual[label])
        targets[e, 2], targets[e, 3] = usual[0] - usual[1], weight
        counts[label] = min(counts[label] + 1, _MEMORY)
        usual[label] += (math.log(weight) - usual[label]) / counts[label]
