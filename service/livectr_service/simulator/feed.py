"""Sends simulated traffic at a steady rate."""

import dataclasses
import itertools
import time
from collections.abc import Iterator

from livectr_service.sending import Send
from livectr_service.simulator.scenarios import SCENARIOS
from livectr_service.simulator.traffic import Simulator, Traffic

DEMO = dataclasses.replace(SCENARIOS["pair-heavy"], drift_every=120_000, new_ad_every=20_000)
_TICK_SECONDS = 0.2


def feed(send: Send, simulator: Simulator, rate: float, events: int | None = None) -> Iterator[Traffic]:
    """Send `rate` events a second, for ever or up to a number, and yield each batch once it is sent."""
    size, started = max(1, min(round(rate * _TICK_SECONDS), 20_000)), time.monotonic()
    for start in itertools.count(0, size) if events is None else range(0, events, size):
        time.sleep(max(0, started + start / rate - time.monotonic()))
        traffic = simulator.draw(start, size if events is None else min(size, events - start))
        send(traffic.events())
        yield traffic
