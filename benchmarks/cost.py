"""How the time of one step grows with the number of fields, n, and of factors, k."""

import json
import time

import numpy as np

from benchmarks.tables import table
from livectr.model import Model
from livectr.settings import ModelSettings

FIELDS = 10, 20, 40, 80, 160
MODELS = {
    "LR": ("lr", {}),
    "Poly2": ("poly2", {}),
    "FM k=8": ("fm", {"k": 8}),
    "FM k=16": ("fm", {"k": 16}),
    "FM k=32": ("fm", {"k": 32}),
}


def microseconds(name, settings, fields):
    """Time the learner's kernel alone, on a table that fits the cache, so that only its arithmetic shows."""
    rng, count = np.random.default_rng(0), 2000
    events = [
        {"label": i % 2, "features": {f"f{f}": int(v) for f, v in enumerate(rng.integers(5, size=fields))}}
        for i in range(count)
    ]
    model = Model(ModelSettings(models=[name], **{name: settings | {"bits": 12}}))
    rows, given, _ = model.encoder.events([json.dumps(event).encode() for event in events])
    learner, targets, logits, times = model.learners[name], model.balance.apply(given), np.empty((count, 5)), []
    learner.arrays["age"][0] = 10**6
    for _ in range(5):
        started = time.process_time()
        learner.learning(rows, targets, logits, 0)()
        times.append(time.process_time() - started)
    return min(times) / count * 1e6


if __name__ == "__main__":
    results = {title: [microseconds(*model, n) for n in FIELDS] for title, model in MODELS.items()}
    table(
        ("Microseconds a step", *(f"n={n}" for n in FIELDS), "Grows as"),
        [
            (title, *(f"{t:.2f}" for t in times), f"n^{np.log2(times[-1] / times[-3]) / 2:.1f}")
            for title, times in results.items()
        ],
    )
