"""Why each model exists, on simulated clicks whose true probabilities are known.

    python examples/why_each_model.py [PLOT.png]

Each world is the simplest in which one model can do what the one before it cannot. All models have default settings.
"""

import itertools
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from rich.console import Console
from rich.table import Table

from livectr import FFMClassifier, FMClassifier, LRClassifier, Poly2Classifier

MODELS = {"LR": LRClassifier, "Poly2": Poly2Classifier, "FM": FMClassifier, "FFM": FFMClassifier}
BASE = -1.5
"""The logit of an event with no effects."""


class Result(NamedTuple):
    """Models that learned one world, and how they do on its test events."""

    title: str
    models: dict[str, Any]
    excess: dict[str, float]
    """Expected log loss beyond that of the true probabilities. Zero is perfect."""


def sigmoid(z: Any) -> Any:
    return 1 / (1 + np.exp(-z))


def train(name: str, events: pd.DataFrame) -> Any:
    """Teach a model one pass over events, which hold their true logit in the column `z`."""
    clicks = np.random.default_rng(1).random(len(events)) < sigmoid(events.z)
    model = MODELS[name]()
    model.learn_many(events.drop(columns="z"), clicks)
    return model


def excess(model: Any, events: pd.DataFrame) -> float:
    true, p = sigmoid(events.z), model.predict_proba_many(events.drop(columns="z"))[True]
    return float((true * np.log(true / p) + (1 - true) * np.log((1 - true) / (1 - p))).mean())


def compare(title: str, names: Iterable[str], events: pd.DataFrame, test: pd.DataFrame) -> Result:
    models = {name: train(name, events) for name in names}
    return Result(title, models, {name: excess(model, test) for name, model in models.items()})


def pair_effect() -> Result:
    """Adidas does well on ESPN and Gucci on Vogue. No site or brand is better on average, so LR sees nothing."""
    pairs = [("ESPN", "Adidas", 1), ("ESPN", "Gucci", -1), ("Vogue", "Adidas", -1), ("Vogue", "Gucci", 1)]
    cells = pd.DataFrame([{"site": site, "brand": brand, "z": BASE + effect} for site, brand, effect in pairs])
    events = cells.sample(20_000, replace=True, random_state=0)
    return compare("An effect that belongs to a pair", ["LR", "Poly2"], events, cells)


def unseen_pair() -> Result:
    """Sporty sites suit sporty brands, and stylish sites stylish ones. Four pairs are never shown."""
    sites = {"ESPN": 1, "Eurosport": 1, "Strava": 1, "DAZN": 1, "NBC": -1, "Vogue": -1, "Elle": -1, "GQ": -1}
    brands = {"Adidas": 1, "Nike": 1, "Puma": 1, "Asics": 1, "Gucci": -1, "Prada": -1, "Dior": -1, "Chanel": -1}
    hidden = [("NBC", "Gucci"), ("DAZN", "Nike"), ("Vogue", "Puma"), ("Strava", "Dior")]
    cells = pd.DataFrame([{"site": s, "brand": b, "z": BASE + sites[s] * brands[b]} for s in sites for b in brands])
    unseen = cells.set_index(["site", "brand"]).index.isin(hidden)
    events = cells[~unseen].sample(50_000, replace=True, random_state=0)
    return compare("Pairs never seen in training", ["LR", "Poly2", "FM"], events, cells[unseen])


def field_aware() -> Result:
    """Each value has an unrelated taste towards each other field, which one vector has no room for."""
    random = np.random.default_rng(0)
    fields, values, count = 12, 30, 200_000
    ids, tastes = random.integers(values, size=(fields, count)), random.normal(size=(fields, fields, values))
    z = sum(tastes[a, b, ids[a]] * tastes[b, a, ids[b]] for a, b in itertools.combinations(range(fields), 2))
    events = pd.DataFrame(ids.T).add_prefix("field").assign(z=BASE + 1.5 * z / np.std(z))
    return compare("A different taste towards each field", MODELS, events[:-5000], events[-5000:])


def context() -> Result:
    """Users have tastes in items, and the time of day favours some items too."""
    random = np.random.default_rng(0)
    sizes = {"user": 200, "item": 50, "daypart": 4}
    events = pd.DataFrame({field: random.integers(size, size=200_000) for field, size in sizes.items()})
    user, item, daypart = (random.normal(size=(size, 2))[events[field]] for field, size in sizes.items())
    events["z"] = BASE + 0.7 * ((user + daypart) * item).sum(axis=1)
    models = {"FM: user, item": train("FM", events[:-5000].drop(columns="daypart"))}
    models["FM with context"] = train("FM", events[:-5000])
    scores = {name: excess(model, events[-5000:]) for name, model in models.items()}
    return Result("Matrix factorisation, then context", models, scores)


def report(results: list[Result], plot: str) -> None:
    table = Table("Simulated world", "Model", "Excess log loss")
    figure = Figure(figsize=(9, 5), layout="constrained")
    for result, axes in zip(results, figure.subplots(2, 2).flat, strict=True):
        table.add_row(result.title, "\n".join(result.excess), "\n".join(map("{:.4f}".format, result.excess.values())))
        table.add_section()
        best = min(result.excess.values())
        colours = ["tab:blue" if loss == best else "silver" for loss in result.excess.values()]
        axes.bar_label(axes.barh(list(result.excess), result.excess.values(), color=colours), fmt="%.3f", padding=3)
        axes.set(title=result.title, xmargin=0.2)
        axes.invert_yaxis()
    figure.supxlabel("Log loss beyond that of the true probabilities, on simulated clicks (lower is better)")
    figure.savefig(plot, dpi=120)
    Console().print(table)


def main(plot: str = "why_each_model.png") -> list[Result]:
    results = [pair_effect(), unseen_pair(), field_aware(), context()]
    report(results, plot)
    pair = {"site": "NBC", "brand": "Gucci"}
    guesses = (f"{name} {model.predict_proba_one(pair)[True]:.2f}" for name, model in results[1].models.items())
    print(f"(NBC, Gucci) was never shown. Its true click rate is {sigmoid(BASE + 1):.2f}: {', '.join(guesses)}.")
    print(f"The plot is in {plot}.")
    return results


if __name__ == "__main__":
    main(*sys.argv[1:])
