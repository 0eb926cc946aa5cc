"""Small models, and streams to teach them."""

import functools
import json

import numpy as np

from livectr.learners import LEARNERS
from livectr.model import Model
from livectr.settings import ModelSettings
from livectr.store.snapshot import capture
from livectr_service.simulator.scenarios import SCENARIOS
from livectr_service.simulator.traffic import Simulator

MODELS = (*LEARNERS, "blend")
OPTIMISERS = ("variance", "adagrad", "ftrl", "sgd")


def settings(name="blend", optimiser="variance", *, bits=12, own=None, **shared):
    """Return settings that serve `name`. The blend is of every learner."""
    tables = {learner: {"bits": bits, "optimiser": optimiser} | (own or {}) for learner in LEARNERS}
    models = list(LEARNERS) if name == "blend" else [name]
    return ModelSettings.model_validate({"models": models, "serve": name, **tables, **shared})


def small(*args, **kwargs):
    return Model(settings(*args, **kwargs))


def text(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()


def event(label, features, **more):
    return text({"label": int(label), "features": features, **more})


def learn(model, events):
    """Return the served model's logits from before each event was learned."""
    encoded = model.encoder.events(events)
    assert not encoded.problems
    return model.learn(encoded.rows, encoded.targets)[:, model.columns[model.settings.serve]]


def predict(model, *features, name=None):
    return model.predict(model.encoder.features(list(map(text, features))), name)


def rank(model, context, *candidates):
    return model.predict(model.encoder.candidates(text(context), list(map(text, candidates))))


def state(model):
    """Return all that a model has learned, to compare bit for bit."""
    return {name: array.tobytes() for name, array in capture(model).arrays.items()}


def is_finite(model):
    return all(np.isfinite(array).all() for array in capture(model).arrays.values())


def log_loss(logits, labels):
    return (np.logaddexp(0, logits) - np.asarray(labels) * logits).mean()


def constant_loss(labels):
    return log_loss(np.log(np.mean(labels) / (1 - np.mean(labels))), labels)


@functools.cache
def traffic(scenario, count, start=0):
    return _simulator(scenario).draw(start, count)


@functools.cache
def _simulator(scenario):
    return Simulator(SCENARIOS[scenario], seed=7)


def steady(rate, count, features):
    """Return events with the same features, and clicks drawn at `rate`."""
    pair = event(0, features), event(1, features)
    return [pair[click] for click in (np.random.default_rng(1).random(count) < rate).tolist()]


def varied(count, seed=0):
    """Return features of every shape, for a model with `VARIED` fields: any may be missing, and tags are several."""
    random = np.random.default_rng(seed)
    drawn = (
        {
            "site": f"site-{random.integers(5)}",
            "ad": {"id": int(random.integers(8)), "size": float(random.integers(1, 30)) / 4},
            "tags": [f"tag-{tag}" for tag in random.integers(6, size=random.integers(4))],
            "price": float(random.lognormal(1, 2)),
            "score": float(random.normal()),
            "at": 1_800_000_000 + int(random.integers(10**6)),
        }
        for _ in range(count)
    )
    return [{name: value for name, value in features.items() if random.random() < 0.85} for features in drawn]


def varied_events(count, seed=0):
    random = np.random.default_rng(seed + 1)
    return [
        event(random.random() < (0.6 if x.get("site") == "site-0" else 0.2), x, weight=random.choice([1, 1, 0.5, 3]))
        for x in varied(count, seed)
    ]


VARIED = {"price": "number", "score": "raw", "at": "time"}
