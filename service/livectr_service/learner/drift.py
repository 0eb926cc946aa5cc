"""Notices when the served model starts to do worse."""

import numpy as np
from river.drift import ADWIN

from livectr.compiled import Doubles, Floats

_GROUP = 100


class DriftWatch:
    """Feeds ADWIN the squared errors, summed in groups.

    Its threshold for sums is that for single errors times the size of a group, so it finds the same changes at a
    hundredth of the cost. For means it would be far too high.
    """

    def __init__(self) -> None:
        self._adwin, self._left = ADWIN(clock=5), np.empty(0)

    def rises(self, probabilities: Doubles, labels: Floats) -> int:
        """Count the changes for the worse. Learning changes the error too, for the better."""
        errors = np.concatenate([self._left, np.square(probabilities - labels)])
        whole, count = len(errors) - len(errors) % _GROUP, 0
        self._left = errors[whole:]
        for group in errors[:whole].reshape(-1, _GROUP).sum(axis=1).tolist():
            before = self._adwin.estimation
            self._adwin.update(group)
            count += self._adwin.drift_detected and self._adwin.estimation > before
        return count
