"""Notices that clicks have stopped while impressions go on.

It counts impressions and matched clicks in short bins of event time, a whole window ahead of what is being learned.
The feed has stalled when a run of bins without a click is far too long for the rate of the last twenty clicks. So a
quiet site never trips it, and a real fall in the rate, where clicks still come, soon becomes the rate to judge by.
"""

import math

import msgspec
import numpy as np

from livectr.compiled import Ints

FOREVER = 1 << 62
_BINS = 60
"""In a window."""
_LEAST_BINS = 6
_MEMORY = 20
_CHANCE = 1e-7
_WITHOUT_HISTORY = 50_000
"""So many impressions without a first click mean that there is no feed."""


class Guard(msgspec.Struct):
    """Times are in microseconds."""

    bins: dict[int, list[int]] = {}
    """Impressions and clicks, by the time at which their bin ends."""
    judged: int = -FOREVER
    impressions: float = 0
    clicks: float = 0
    """With `impressions`, the recent rate."""
    run_impressions: int = 0
    run_bins: int = 0
    spans: list[tuple[int, int]] = []
    """The times of impressions whose clicks may have been lost."""

    @property
    def stalled(self) -> bool:
        return bool(self.spans) and self.spans[-1][1] == FOREVER

    def count(self, impressions: Ints, clicks: Ints, window: int) -> None:
        width = window // _BINS
        for column, times in enumerate((impressions, clicks)):
            ends, counts = np.unique((np.maximum(times, self.judged) // width + 1) * width, return_counts=True)
            for end, count in zip(ends.tolist(), counts.tolist(), strict=True):
                self.bins.setdefault(end, [0, 0])[column] += count

    def judge(self, watermark: int, window: int) -> None:
        """Go through the bins that are complete. A stall takes in all that is still pending when it is found."""
        for end in sorted(end for end in self.bins if end <= watermark):
            impressions, clicks = self.bins.pop(end)
            self.judged, self.run_impressions = end, self.run_impressions + impressions
            if clicks:
                if self.stalled:
                    self.spans[-1] = self.spans[-1][0], end
                share = min(1, _MEMORY / (self.clicks + clicks))
                self.impressions, self.clicks = (
                    (self.impressions + self.run_impressions) * share,
                    (self.clicks + clicks) * share,
                )
                self.run_impressions = self.run_bins = 0
            else:
                self.run_bins += 1
                if not self.stalled and self.run_bins >= _LEAST_BINS and self._is_unlikely():
                    self.spans.append((end - window, FOREVER))

    def _is_unlikely(self) -> bool:
        if not self.clicks:
            return self.run_impressions >= _WITHOUT_HISTORY
        # The chance of no click in the run, averaged over the rates that the recent clicks allow.
        return self.clicks * math.log1p(self.run_impressions / max(self.impressions, 1)) > -math.log(_CHANCE)
