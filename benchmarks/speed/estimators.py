"""The river estimators beside river's own, from the same dicts. The counts in river's are in buckets already."""

import json
from functools import partial

import pandas as pd

from benchmarks.peers import river_models, river_pass
from benchmarks.speed.bench import timed
from livectr import BlendClassifier, FMClassifier, LRClassifier


class OneHot:
    """river takes numbers, so it needs this step to take the same dicts. Its own OneHotEncoder is slower."""

    def __init__(self, model):
        self.model = model

    def clone(self):
        return OneHot(self.model.clone())

    def predict_proba_one(self, x):
        return self.model.predict_proba_one({f"{name}_{value}": 1 for name, value in x.items()})

    def learn_one(self, x, y):
        self.model.learn_one({f"{name}_{value}": 1 for name, value in x.items()}, y)


def rates(model, events, warm):
    """Time predictions and steps, once the model has learned some other events. Take the best of three parts."""
    loss = river_pass(events[: len(events) // 10], model.clone())
    for x, y in warm:
        model.learn_one(x, y)
    parts = [events[i::3] for i in range(3)]
    predict = max(timed(lambda part=part: [model.predict_proba_one(x) for x, _ in part], len(part)) for part in parts)
    return predict, max(
        timed(lambda part=part: [model.learn_one(x, y) for x, y in part], len(part), loss) for part in parts
    )


def measure(bench):
    ours = [
        (event["features"], event["label"]) for event in map(json.loads, bench.head.events.read_bytes().splitlines())
    ]
    theirs, fields, peers = [(bench.head.categories(x), bool(y)) for x, y in ours], bench.head.fields, river_models()
    for name, model, count, target in (
        ("lr", LRClassifier(fields), 20_000, 2),
        ("fm", FMClassifier(fields, k=8), 2000, 100),
    ):
        sides = {"": (model, ours), f"river {name.upper()}": (OneHot(peers[name]), theirs)}
        if name == "lr":
            sides["river LR, on dicts already one-hot"] = peers[name].clone(), list(bench.head.read())
        found = {peer: rates(side, events[:count], events[-count // 4 :]) for peer, (side, events) in sides.items()}
        own = found.pop("")
        for peer, other in found.items():
            for verb, *pair in zip(("predict_proba_one", "learn_one"), own, other, strict=True):
                bench.compare(f"`{verb}`, {name.upper()}", peer, *pair, target)
    frame, labels = pd.DataFrame([x for x, _ in ours]), pd.Series([y for _, y in ours])
    for name, model in (("LR", LRClassifier(fields)), ("the blend", BlendClassifier(fields))):
        model.learn_many(frame[:2000], labels[:2000])
        rate = timed(partial(model.learn_many, frame, labels), len(frame))
        bench.note(f"`learn_many`, {name}, from pandas", f"{rate.cpu:,.0f} rows/s")
