"""Notices when the served model starts to do worse."""

import numpy as np
from river.drift import ADWIN

from livectr.compiled import Doubles, Floats


class DriftWatch:
    """Feeds each event's squared error to ADWIN, which expects values from 0 to 1."""

    def __init__(self) -> None:
        self._adwin = ADWIN(clock=1024)

    def rises(self, probabilities: Doubles, labels: Floats) -> int:
        """Count the changes for the worse. Learning changes the error too, for the better."""
        adwin, count = self._adwin, 0
        for error in np.square(probabilities - labels).tolist():
            before = adwin.estimation
            adwin.update(error)
            count += adwin.drift_detected and adwin.estimation > before
        return count
