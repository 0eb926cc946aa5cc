"""The kernels against their equations in float64, with derivatives by finite differences, and against river."""

import itertools
import math
from collections import defaultdict

import numpy as np
import pytest
from river import facto, linear_model, optim

from livectr import LRClassifier
from livectr.learners import LEARNERS, blend
from livectr.store.snapshot import capture, restore
from tests.library.helpers import OPTIMISERS, event, learn, predict, small, state, text, traffic

LOW, K = 0xFFFFFFFF, 3
BIAS, LINEAR, PAIRS = 0, 1, 3
SINGLE = [{"a": i % 2, "b": i % 3, "c": i % 5, "r": 0.3 * (i % 7) - 1} for i in range(12)]
RAGGED = [{"a": 1, "b": [1, 2, 2], "r": -0.7}, {"b": 1, "c": 4}, {}, {"a": [0, 1], "c": [1, 2], "r": 1.5}, {"c": 1}]


class Naive:
    """One variant of a learner, as a dictionary of float64 numbers by table, slot and lane."""

    def __init__(self, name, learner, variant):
        self.name, self.learner, self.variant = name, learner, variant
        self.numbers, self.groups = {}, {}
        self.variances, self.squares, self.sums = {}, defaultdict(float), defaultdict(float)

    def number(self, group, table, slot, lane):
        self.groups[table, slot, lane] = group
        return self.numbers.setdefault((table, slot, lane), float(self.learner.tables[table].data[slot, 0, lane]))

    def weight(self, group, table, key, lane):
        slots = len(self.learner.tables[table].data)
        gains = slots // 64
        value = self.number(group, table, gains + ((key & LOW) * (slots - gains) >> 32), lane)
        if (self.name, table) == ("ffm", "latents"):
            return value
        return value * (1 + self.number(group + 1, table, 1 + ((key >> 32 & LOW) * (gains - 1) >> 32), lane))

    def pair(self, a, b):
        if self.name == "poly2":
            key = ((a >> 32 | 1) * (b >> 32 | 1) << 16) & ~LOW | (a | 1) * (b | 1) >> 32 & LOW
            return self.weight(PAIRS, "pairs", key, self.variant)
        to_a = to_b = 0
        if self.name == "ffm":
            to_a, to_b = (4 * self.learner.arrays["fields"].tolist().index(key >> 32 << 1 | 1) for key in (a, b))
        return sum(
            self.weight(PAIRS, "latents", a, to_b + f) * self.weight(PAIRS, "latents", b, to_a + f) for f in range(K)
        )

    def logit(self, x):
        z = self.number(BIAS, "linear", 0, self.variant)
        z += sum(self.weight(LINEAR, "linear", key, self.variant) * x[key] for key in x)
        return z + sum(self.pair(a, b) * x[a] * x[b] for a, b in itertools.combinations(x, 2) if self.name != "lr")

    def slope(self, x, at):
        middle, ends = self.numbers[at], []
        for nudge in (1e-3, -1e-3):
            self.numbers[at] = middle + nudge
            ends.append(self.logit(x))
        self.numbers[at] = middle
        return (ends[0] - ends[1]) / 2e-3

    def rule(self, group, n):
        """Return a group's starting step size, floor and haste in an event of `n` features."""
        settings = self.learner.settings
        start, floor, haste = (row[self.variant % len(row)] for row in self.learner.steps[group])
        terms = {LINEAR: n, PAIRS: n * (n - 1) // 2 if self.name == "poly2" else n}.get(group, 1)
        if settings.optimiser == "variance":
            rate = start / terms
        else:
            rate = settings.rate * start / self.learner.steps[group].start[0]
        return rate, min(floor / terms, rate), haste

    def step(self, x, y, weight):
        optimiser, l1 = self.learner.settings.optimiser, self.learner.settings.l1
        self.groups = {}
        p = 1 / (1 + math.exp(-self.logit(x)))
        moving = [at for at, group in self.groups.items() if optimiser == "variance" or group in (BIAS, LINEAR, PAIRS)]
        d = {at: self.slope(x, at) for at in moving}

        def size(at):
            rate, floor, _ = self.rule(self.groups[at], len(x))
            if optimiser == "variance":
                return self.variances.get(at, rate)
            return rate if optimiser == "sgd" else max(rate / (1 + math.sqrt(self.squares[at])), floor)

        g, h, spread = weight * (p - y), weight * p * (1 - p), sum(size(at) * d[at] ** 2 for at in d)
        c = 1 / (1 + h * spread) if optimiser == "variance" else 1
        c = min(c, min(2, (3 if optimiser == "variance" else 1.5) * math.sqrt(spread)) / abs(g * spread))
        for at in d:
            group, w, gradient, before = self.groups[at], self.numbers[at], c * g * d[at], size(at)
            l2 = self.learner.settings.l2 if group != BIAS and d[at] else 0
            self.squares[at] += gradient**2
            s = size(at)
            if optimiser == "ftrl" and group != BIAS and at[0] != "latents":
                z = self.sums[at] = self.sums[at] + gradient - (1 / s - 1 / before) * w
                self.numbers[at] = 0 if abs(z) <= l1 else -(z - math.copysign(l1, z)) / (1 / s + l2)
            else:
                self.numbers[at] = w - s * (gradient + l2 * w)
            _, floor, haste = self.rule(group, len(x))
            self.variances[at] = max(s - (s * d[at]) ** 2 * haste * h * c, floor)


def scrambled(name, optimiser="variance", **own):
    """Return a model with random weights and gains, and its learner."""
    model = small(name, optimiser, bits=15, own=own, fields={"r": "raw"}, **latent(optimiser, own))
    learner, random = model.learners[name], np.random.default_rng(0)
    learn(model, [event(1, SINGLE[0])])  # FFM gives each field a column.
    for part, table in learner.tables.items():
        table.data[:] = 0
        for lane in range(table.data.shape[2]):
            if part != "latents" or lane % (4 if name == "ffm" else 8) < K:
                table.data[:, 0, lane] = random.uniform(-0.4, 0.4, len(table.data))
    return model, learner


def latent(optimiser, own):
    shape = {"bits": 15, "optimiser": optimiser, "k": K} | own
    return {"fm": shape, "ffm": shape | {"max_fields": 4}}


def as_dict(rows):
    return dict(zip(rows.keys[: rows.starts[1]].tolist(), rows.x.tolist(), strict=False))


def step(learner, rows, label, weight=1):
    logits = np.zeros((1, learner.variants()))
    learner.learning(rows, np.array([[label, weight, 0, weight]], np.float32), logits, 0)()
    return logits[0]


@pytest.mark.parametrize("name", LEARNERS)
def test_scoring_and_learning_both_compute_the_equation(name):
    model, learner = scrambled(name)
    for features in SINGLE + RAGGED:
        rows, scored = model.encoder.features([text(features)]), np.zeros((1, learner.variants()))
        expected = [Naive(name, learner, variant).logit(as_dict(rows)) for variant in range(learner.variants())]
        learner.scoring(rows, scored, 0)()
        assert scored[0] == pytest.approx(expected, abs=1e-5)
        assert step(learner, rows, 1) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("l2", [0, 0.1])
@pytest.mark.parametrize("optimiser", OPTIMISERS)
@pytest.mark.parametrize("name", LEARNERS)
def test_steps_follow_the_rule_along_finite_differences(name, optimiser, l2):
    own = {"variance": {}, "ftrl": {"rate": 0.2, "l1": 0.05}}.get(optimiser, {"rate": 0.2})
    model, learner = scrambled(name, optimiser, l2=l2, **own)
    variants = [Naive(name, learner, variant) for variant in range(learner.variants())]
    # The values of one field step their shared gain in turn, which is the naive step only to first order.
    for i, features in enumerate(SINGLE if optimiser == "variance" else RAGGED + SINGLE):
        rows, label, weight = model.encoder.features([text(features)]), i % 3 == 0, [1, 0.5, 1, 2, 50][i % 5]
        for naive in variants:
            naive.step(as_dict(rows), label, weight)
        step(learner, rows, label, weight)
    for naive in variants:
        found = {(table, slot, lane): learner.tables[table].data[slot, 0, lane] for table, slot, lane in naive.numbers}
        assert found == pytest.approx(naive.numbers, abs=1e-4)


def test_the_blend_follows_its_rule():
    mixer, random = blend.Blend(["a.0", "a.1", "b.0"], ["a.0", "b.0"]), np.random.default_rng(0)
    w, covariance, start = mixer.weights.copy(), mixer.covariance.copy(), mixer.covariance.copy()
    for _ in range(200):
        d, y = np.append(random.normal(size=3).astype(np.float32), 1.0), random.integers(2)
        logits, z = d[None].copy(), w @ d
        mixer.learning(np.array([[y, 1, 0, 1]], np.float32), logits)()
        assert logits[0, -1] == pytest.approx(z, abs=1e-5)
        p, sd = 1 / (1 + math.exp(-z)), covariance @ d
        c = 1 / (1 + p * (1 - p) * (d @ sd))
        noise = blend.FORGETTING * start * (covariance.trace() < start.trace())
        w, covariance = w - sd * (p - y) * c, covariance - np.outer(sd, sd) * p * (1 - p) * c + noise


@pytest.mark.parametrize("l2", [0, 0.1])
@pytest.mark.parametrize("name", ["lr", "fm"])
def test_plain_sgd_agrees_with_river_step_for_step(name, l2):
    model, learner = scrambled(name, "sgd", rate=0.02, l2=l2)
    learner.tables["linear"].data[:] = 0
    sgd = optim.SGD(0.02)
    if name == "lr":
        peer = linear_model.LogisticRegression(sgd, l2=l2, intercept_lr=0.02)
    else:
        learner.tables["latents"].data[: 2**15 // 64] = 0  # The gains.
        peer = facto.FMClassifier(K, sgd, sgd.clone(), l2_weight=l2, l2_latent=l2, intercept=0, intercept_lr=0.02)
    # The last of RAGGED is one feature alone, whose latents river shrinks although they play no part.
    for i, features in enumerate((SINGLE + RAGGED[:-1]) * 10):
        rows, label, weight = model.encoder.features([text(features)]), i % 3 == 0, [1, 0.5, 2][i % 4 % 3]
        x = as_dict(rows)
        for key in x.keys() - peer.latents.keys() if name == "fm" else ():
            peer.latents[key] = np.array([Naive(name, learner, 0).weight(PAIRS, "latents", key, f) for f in range(K)])
        expected = peer.predict_proba_one(x)[True]
        assert 1 / (1 + math.exp(-step(learner, rows, label, weight)[0])) == pytest.approx(expected, abs=1e-5)
        peer.learn_one(x, label, w=weight)


def test_the_classifier_agrees_with_river_from_end_to_end():
    ours = LRClassifier(bits=16, optimiser="sgd", rate=0.05, l2=0.01)
    peer = linear_model.LogisticRegression(optim.SGD(0.05), l2=0.01, intercept_lr=0.05)
    for i in range(200):
        features = {"a": i % 2, "b": i % 7}
        x = dict.fromkeys(map(str, features.items()), 1)
        assert ours.predict_proba_one(features) == pytest.approx(peer.predict_proba_one(x), abs=1e-5)
        ours.learn_one(features, i % 7 < 2)
        peer.learn_one(x, i % 7 < 2)


@pytest.mark.parametrize(("name", "table"), [*((name, "linear") for name in LEARNERS), ("poly2", "pairs")])
def test_l1_gives_true_zeros(name, table):
    def zeros(l1):
        model = small(name, "ftrl", bits=16, own={"l1": l1})
        learn(model, traffic("pair-heavy", 2000).events())
        weights = np.concatenate([rows[:, 0, 0] for _, rows in model.learners[name].tables[table].contents()])
        return (weights == 0).mean()

    assert zeros(0) < 0.01
    assert 0.5 < zeros(1) < 1


def test_ffm_learns_a_field_that_first_appears_after_a_restore():
    before = [event(i % 2, {"a": i % 2, "b": i % 3}) for i in range(50)]
    cells = [{"a": a, "new": new} for a in (0, 1) for new in (0, 1)]
    after = [event(cell["a"] != cell["new"], cell) for cell in cells] * 300
    straight = small("ffm")
    learn(straight, before)
    restored = restore(capture(straight))
    for model in (straight, restored):
        learn(model, after)
    assert state(restored) == state(straight)
    assert predict(restored, *cells) == pytest.approx([0, 1, 1, 0], abs=0.1)
