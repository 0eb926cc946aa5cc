"""When the events of the next version happened, so that workers can tell how long they took to be served."""

import numpy as np

from livectr.compiled import Ints

_MOST = 32


class Times:
    """An evenly spaced sample of times, however many there are."""

    def __init__(self) -> None:
        self.seconds: list[float] = []
        self._step, self._skip = 1, 0

    def add(self, times: list[int] | Ints, per_second: int) -> None:
        while len(self.seconds) + len(times) // self._step > _MOST:
            self.seconds, self._step = self.seconds[::2], 2 * self._step
        self.seconds += np.divide(times[self._skip :: self._step], per_second).tolist()
        self._skip = (self._skip - len(times)) % self._step
