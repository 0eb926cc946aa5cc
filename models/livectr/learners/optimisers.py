"""The optimisers, each written once and compiled into every learner.

Legend: w is a weight, d = dz/dw, g = p - y and h = p(1 - p), both times the event's weight.

Each gives a weight a step size s. An event is learned in two passes: the first sums the *spread* V = sum s d^2, which
is how far a unit of g would move the logit, and the second steps.

| Optimiser | Step size | Step |
|---|---|---|
| `sgd` | the rate | w -= s (g d + l2 w) |
| `adagrad` | rate / (1 + sqrt(sum (g d)^2)) | the same |
| `ftrl` | the same | FTRL-Proximal (McMahan et al., 2013, "Ad click prediction: a view from the trenches") |
| `variance` | a variance, as in a diagonal Kalman filter | with c = 1 / (1 + h V): g *= c, and s -= (s d)^2 h c |

No step size falls below a floor, so a model never stops following change.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, cast, get_args

import numpy as np

from livectr.compiled import NIL, Floats, inline
from livectr.compiled.lanes import Lanes, exp, larger, load, magnitude, smaller, sqrt, store, where
from livectr.settings import LearnerSettings, Optimiser

Group = Literal["bias", "sparse", "latent", "gains"]
VARIANCE, ADAGRAD, FTRL, SGD, COVARIANCE = range(5)
"""The last is the blend's."""
PARTS: dict[Optimiser, int] = {"variance": 2, "adagrad": 2, "ftrl": 3, "sgd": 1}
"""How many numbers each keeps for a weight, with the weight itself."""

MAX_MOVE = 2.0
"""One event moves its own logit by no more than this, and by no more than a few times sqrt(V)."""
DEVIATIONS, FEW_DEVIATIONS = 3.0, 1.5
"""The second is for the other optimisers, whose steps stay larger, and for the blend, whose inputs move as well."""

_RATE, _FLOOR, _HASTE, _OTHERS = range(4)
_WIDEST = 16
_NO_PENALTY = cast(float, np.float32(0))


class Steps(NamedTuple):
    """The starting and least step sizes of a group of weights, by variant, summed over an event's terms.

    Sharing a total among the terms makes one setting fit any number of fields.
    """

    start: Sequence[float]
    floor: Sequence[float]
    haste: Sequence[float] = (1,)
    """How much faster than alone a variance shrinks. Features that come together would each learn the same lesson."""


class Rule(NamedTuple):
    """An optimiser, set up for one group of weights in one event."""

    kind: int
    rate: Lanes
    floor: Lanes
    haste: Lanes
    l1: float
    l2: float


def pack(settings: LearnerSettings, steps: Steps, group: Group) -> Floats:
    """Lay out a group's settings for `rule_for`. FTRL is for sparse weights: latents at zero would never move."""
    optimiser = "adagrad" if settings.optimiser == "ftrl" and group != "sparse" else settings.optimiser
    start, floor = np.array(steps.start), np.array(steps.floor)
    if optimiser == "variance":
        start = start * (settings.rate if settings.rate and group in ("sparse", "latent") else 1)
    elif settings.rate:
        start = start * settings.rate / start[0]
    else:
        # The bias is in every event, so AdaGrad's large steps would keep it jittering.
        start = 4 * floor if optimiser == "sgd" else np.sqrt(start) * (0.25 if group == "bias" else 2)
    shared = settings.rate is None or optimiser == "variance"
    others = get_args(Optimiser).index(optimiser), shared, settings.l1, 0 if group == "bias" else settings.l2
    return np.array([np.resize(row, _WIDEST) for row in (start, floor, steps.haste, others)], np.float32)


@inline
def rule_for(packed: Floats, terms: int, like: Lanes) -> Rule:
    share = 1 / max(terms, 1)
    rate = load(packed, _RATE * _WIDEST, like) * (share if packed[_OTHERS, 1] else 1.0)
    floor = smaller(load(packed, _FLOOR * _WIDEST, like) * share, rate)
    haste = load(packed, _HASTE * _WIDEST, like)
    return Rule(int(packed[_OTHERS, 0]), rate, floor, haste, packed[_OTHERS, 2], packed[_OTHERS, 3])


@inline
def is_usual(rule: Rule) -> bool:
    return rule.kind == VARIANCE and not rule.l2


@inline
def usual(rule: Rule) -> Rule:
    """Restate the default rule with constants, so that a long loop over it compiles without its branches."""
    return Rule(NIL + VARIANCE, rule.rate, rule.floor, rule.haste, rule.l1, _NO_PENALTY)


@inline
def step_size(rule: Rule, table: Floats, i: int) -> Lanes:
    """Return the step sizes of the weights at flat index `i`."""
    if rule.kind == SGD:
        return rule.rate
    state = load(table, i + table.shape[2], rule.rate)
    return where(state == 0, rule.rate, state) if rule.kind == VARIANCE else _decayed(rule, state)


@inline
def _decayed(rule: Rule, squares: Lanes) -> Lanes:
    return larger(rule.rate / (1 + sqrt(squares)), rule.floor)


@inline
def gradient(kind: int, z: Lanes, spread: Lanes, targets: Floats, event: int) -> tuple[Lanes, Lanes]:
    """Return g and h, scaled down so that no event, whatever its weight or values, takes the model over."""
    label, weight, offset = targets[event, 0], targets[event, 1], targets[event, 2]
    p = 1 / (1 + exp(smaller(larger(0 - offset - z, -30), 30)))
    g, h = weight * (p - label), weight * p * (1 - p)
    c = 1 / (1 + h * spread * (kind == VARIANCE or kind == COVARIANCE))
    move = smaller((DEVIATIONS if kind == VARIANCE else FEW_DEVIATIONS) * sqrt(spread), MAX_MOVE)
    c = smaller(move / (magnitude(g) * spread), c)
    return g * c, h * c


@inline
def step(rule: Rule, table: Floats, i: int, d: Lanes, g: Lanes, h: Lanes) -> None:
    """Step the weights at flat index `i`."""
    state = i + table.shape[2]
    w, s = load(table, i, d), step_size(rule, table, i)
    if rule.kind == VARIANCE:
        store(table, state, larger(s - (s * d) * (s * d) * (rule.haste * h), rule.floor))
    elif rule.kind != SGD:
        squares = load(table, state, d) + (g * d) * (g * d)
        store(table, state, squares)
        before, s = s, _decayed(rule, squares)
        if rule.kind == FTRL:
            pull = load(table, state + table.shape[2], d) - g * d + (1 / s - 1 / before) * w
            store(table, state + table.shape[2], pull)
            store(table, i, (pull - smaller(larger(pull, -rule.l1), rule.l1)) / (1 / s + rule.l2))
            return
    if rule.l2:
        w -= where(d == 0, 0, smaller(s * rule.l2, 1) * w)
    store(table, i, w - (s * d) * g)
