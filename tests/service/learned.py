"""Seeded events, and what a learner that never stopped makes of them."""

import json
from functools import cache

from livectr.model import Model
from livectr.store.snapshot import capture
from livectr_service.simulator.scenarios import SCENARIOS
from livectr_service.simulator.traffic import Simulator

PROBE = {"site": "site-0", "ad": "ad-1", "device": "device-1"}


@cache
def _simulator():
    return Simulator(SCENARIOS["pair-heavy"], seed=7)


def events(start, stop):
    return _simulator().draw(start, stop - start).events()


def clicks(count, features=PROBE, label=1):
    return [json.dumps({"label": label, "features": features}).encode()] * count


def unbroken(store, records=()):
    """Return a model with the store's settings that has learned the records in this process."""
    with store.read(store.versions("checkpoint")[0], "checkpoint") as snapshot:
        model = Model(snapshot.settings)
    learn(model, records)
    return model


def learn(model, records):
    batch = model.encoder.events(records)
    model.learn(batch.rows, batch.targets)


def probability(model, features=PROBE):
    return model.predict(model.encoder.features([json.dumps(features).encode()])).item()


def assert_holds(store, model):
    """The newest checkpoint has the model's weights and optimiser state, bit for bit."""
    expected = capture(model)
    with store.read(store.versions("checkpoint")[-1], "checkpoint") as snapshot:
        assert snapshot.header.events_learned == model.events_learned, (
            snapshot.header.events_learned,
            model.events_learned,
        )
        different = [
            name for name, array in expected.arrays.items() if snapshot.arrays[name].tobytes() != array.tobytes()
        ]
        assert not different, different
