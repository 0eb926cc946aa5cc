"""The blend: an online logistic regression over the learners' logits, each taken before its learner saw the event.

It steps by the `variance` rule with a full covariance, since its few inputs are nearly the same.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from livectr.compiled import Call, Doubles, Floats, inline, kernel
from livectr.compiled.lanes import lanes, total
from livectr.learners.optimisers import COVARIANCE, gradient

LIMIT = 15.0
"""No logit is further from zero, going in or coming out."""

SHIFT, SCALE, BIAS = 0.1, 0.0002, 0.0005
"""Starting variances: of moving weight to one input from the mix, of scaling the mix, and of the bias."""
FORGETTING = 3e-6
"""The share of the starting covariance that each event adds back."""


class Blend:
    """Weights for the named inputs and, last, the bias."""

    def __init__(self, inputs: Sequence[str], trusted: Sequence[str]) -> None:
        self.inputs = list(inputs)
        self.weights = np.append(np.isin(inputs, trusted) / len(trusted), 0)
        self.covariance = self._shifts(inputs) + SCALE * np.outer(self.weights, self.weights)
        self.covariance[-1, -1] = BIAS
        self._noise = FORGETTING * self.covariance
        self._scratch = np.empty((2, len(self.weights)))

    def _shifts(self, inputs: Sequence[str]) -> Doubles:
        directions = np.eye(len(self.weights))[[self.inputs.index(name) for name in inputs]] - self.weights
        shifts: Doubles = SHIFT * directions.T @ directions
        return shifts

    def resume(self, inputs: Sequence[str], weights: Doubles, covariance: Doubles) -> None:
        """Carry on from a blend of other inputs. A new input starts with no weight, and has to earn it."""
        kept = [name for name in inputs if name in self.inputs]
        places = [*map(self.inputs.index, kept), -1]
        if len(kept) < len(inputs):  # The others' weights made sense only beside the one that is gone.
            if kept:
                fresh = Blend(kept, [name for name in kept if name.endswith(".0")])
                self.resume(kept, fresh.weights, fresh.covariance)
            return
        self.weights[:], self.covariance[:] = 0, 0
        self.weights[places], self.covariance[np.ix_(places, places)] = weights, covariance
        self.covariance += self._shifts([name for name in self.inputs if name not in kept])

    def scoring(self, logits: Doubles) -> Call:
        """Return the call that clamps the inputs' logits, and writes the blend's in the last column."""
        return partial(_score, self.weights, logits)

    def learning(self, targets: Floats, logits: Doubles) -> Call:
        """Return the call that does the same for each event in turn, and then takes its step."""
        return partial(_learn, self.weights, self.covariance, self._noise, self._scratch, targets, logits)


@inline
def _clamp(z: float) -> float:
    """Limit a logit, and round it to float32 so that the order in which its terms were summed does not show."""
    return float(np.float64(np.float32(min(max(z, -LIMIT), LIMIT))))


@inline
def _forward(w: Doubles, z: Doubles) -> float:
    blended: float = w[-1]
    for i in range(len(w) - 1):
        z[i] = _clamp(z[i])
        blended += w[i] * z[i]
    z[-1] = _clamp(blended)
    return blended


@kernel
def _score(w: Doubles, logits: Doubles) -> None:
    for e in range(len(logits)):
        _forward(w, logits[e])


@kernel
def _learn(w: Doubles, covariance: Doubles, noise: Doubles, scratch: Doubles, targets: Floats, logits: Doubles) -> None:
    d, sd, n = scratch[0], scratch[1], len(w)
    for e in range(len(logits)):
        z = _forward(w, logits[e])
        for i in range(n):
            d[i] = logits[e, i] if i < n - 1 else 1.0
        spread = room = 0.0
        for i in range(n):
            product = 0.0
            for j in range(n):
                product += covariance[i, j] * d[j]
            sd[i] = product
            spread += product * d[i]
            room += noise[i, i] - FORGETTING * covariance[i, i]
        gs, hs = gradient(COVARIANCE, lanes(z, 1), lanes(spread, 1), targets, e)
        g, h = total(gs), total(hs)
        for i in range(n):
            w[i] -= sd[i] * g
            for j in range(n):
                covariance[i, j] += noise[i, j] * (room > 0) - sd[i] * sd[j] * h
