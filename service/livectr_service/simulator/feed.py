"""Sends simulated traffic at a steady rate."""

import dataclasses
import itertools
import time
from bisect import bisect_right
from collections.abc import Iterator
from operator import itemgetter

from livectr_service.sending import Send
from livectr_service.simulator.scenarios import SCENARIOS
from livectr_service.simulator.traffic import Simulator, Traffic

DEMO = dataclasses.replace(SCENARIOS["pair-heavy"], drift_every=200_000, new_ad_every=50_000)
_TICK_SECONDS = 0.2
_LAST_CLICKS_SECONDS = 240
"""At the end, the clicks still to come within this time are sent early."""


def feed(
    send: Send, simulator: Simulator, rate: float, events: int | None = None, *, raw: bool = False
) -> Iterator[Traffic]:
    """Send `rate` events a second, for ever or up to a number, and yield each batch once it is sent.

    `raw` events are impressions, and clicks that follow when their time comes.
    """
    size, started, due = max(1, min(round(rate * _TICK_SECONDS), 20_000)), time.time(), list[tuple[float, bytes]]()
    for start in itertools.count(0, size) if events is None else range(0, events, size):
        time.sleep(max(0, started + start / rate - time.time()))
        traffic = simulator.draw(start, size if events is None else min(size, events - start))
        if raw:
            now = time.time()
            impressions, clicks = traffic.raw([now] * len(traffic.labels), prefix=f"{started:.0f}-")
            send(impressions, "impressions")
            due = sorted(due + clicks)
            ready = bisect_right(due, now, key=itemgetter(0))
            send([click for _, click in due[:ready]], "clicks")
            del due[:ready]
        else:
            send(traffic.events(), "events")
        yield traffic
    send([click for when, click in due if when < time.time() + _LAST_CLICKS_SECONDS], "clicks")
