"""Simulated traffic of every kind, with markup in a field's name, in a value and in a reject."""

import itertools
import json
import shutil
import time

import pytest

from livectr_service.simulator.scenarios import SCENARIOS
from livectr_service.simulator.traffic import Simulator

FIELD, VALUE = '<img src=x onerror="alert(1)">\\', '"}</td><script>alert(2)</script>\\'
REJECT = b'{"label": "<img src=x onerror=alert(3)>", "features": {}}'
SETTINGS = {"slice_field": FIELD, "join__window_seconds": 0.5, "join__lateness_seconds": 0, "join__guard": False}
_WORLD, _STARTS = Simulator(SCENARIOS["pair-heavy"], seed=0), itertools.count(0, 200)


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"`{program}` is not installed")


def some_traffic(livectr):
    """Append labelled events, an impression with its click, and a bad record."""
    traffic = _WORLD.draw(next(_STARTS), 200)
    events = [
        {"label": label, "probability": probability, "features": json.loads(features) | {FIELD: VALUE}}
        for label, probability, features in zip(traffic.labels, traffic.probabilities, traffic.features(), strict=True)
    ]
    joined = {"id": traffic.start, "ts": time.time(), "features": events[0]["features"]}
    events += joined | {"type": "impression"}, joined | {"type": "click"}
    livectr.append([*(json.dumps(event).encode() for event in events), REJECT])
    time.sleep(0.2)
