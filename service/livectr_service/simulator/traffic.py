"""Draws the events of a scenario. Each is a function of the seed and its number, so any span can be drawn alone."""

import json
import math
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from livectr.compiled import Doubles, Ints
from livectr.quality import probability
from livectr_service.simulator.scenarios import Scenario

_RANK = 3


class Traffic(NamedTuple):
    """A span of simulated events."""

    start: int
    """The number of the first."""
    columns: dict[str, list[str] | list[int]]
    labels: list[int]
    probabilities: Doubles
    """The true click probabilities, which no model can beat."""
    delays: Doubles
    """Seconds from each impression to its click, if it has one: half within 6, and one in a hundred after 150."""

    def features(self) -> list[bytes]:
        """Return each event's features as JSON."""
        slots = (
            f"{json.dumps(name)}:" + ('"%s"' if isinstance(values[0], str) else "%d")
            for name, values in self.columns.items()
        )
        template = "{" + ",".join(slots) + "}"
        return [(template % row).encode() for row in zip(*self.columns.values(), strict=True)]

    def events(self) -> list[bytes]:
        """Return the labelled events as JSON."""
        return [b'{"label":%d,"features":%b}' % event for event in zip(self.labels, self.features(), strict=True)]

    def raw(self, times: Sequence[float], prefix: str = "") -> tuple[list[bytes], list[tuple[float, bytes]]]:
        """Return the events as impressions at the given times, and as clicks, each with its own time."""
        names = [f"{prefix}{self.start + i}".encode() for i in range(len(self.labels))]
        shown = zip(names, times, self.features(), strict=True)
        clicked = [(times[i] + float(self.delays[i]), names[i]) for i, label in enumerate(self.labels) if label]
        return (
            [b'{"type":"impression","id":"%b","ts":%.3f,"features":%b}' % impression for impression in shown],
            [(time, b'{"type":"click","id":"%b","ts":%.3f}' % (name, time)) for time, name in clicked],
        )


class Simulator:
    """A seeded world.

    >>> from livectr_service.simulator.scenarios import SCENARIOS
    >>> len(Simulator(SCENARIOS["additive"], seed=1).draw(0, 100).events())
    100
    """

    def __init__(self, scenario: Scenario, seed: int) -> None:
        self.scenario, self.seed = scenario, seed
        sample = np.arange(20_000) * 101
        logits, self._bias = self._logits(sample, self._values(sample)), 0.0
        for _ in range(50):
            self._bias += math.log(scenario.click_rate / probability(logits + self._bias).mean())

    def draw(self, start: int, count: int) -> Traffic:
        numbers = np.arange(start, start + count)
        values = self._values(numbers)
        probabilities = probability(self._logits(numbers, values) + self._bias)
        labels = self.uniform("click", numbers) < probabilities
        columns = {name: self._spell(name, ids) for name, ids in values.items()}
        delays = 6 * np.exp(1.4 * self._normal("delay", numbers))
        return Traffic(start, columns, labels.astype(int).tolist(), probabilities, delays)

    def uniform(self, purpose: str, *keys: Ints) -> Doubles:
        """Return numbers in (0, 1) that depend only on the seed, the purpose and the keys (SplitMix64's mixer)."""
        state = np.full(len(keys[0]), self.seed << 32 | zlib.crc32(purpose.encode()), np.uint64)
        for key in keys:
            state += (key.astype(np.uint64) + 1) * 0x9E3779B97F4A7C15
            state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9
            state = (state ^ state >> 27) * 0x94D049BB133111EB
            state ^= state >> 31
        return ((state >> 12) + 0.5) / 2**52

    def _normal(self, purpose: str, *keys: Ints) -> Doubles:
        radius = np.sqrt(-2 * np.log(self.uniform(purpose, *keys)))
        normal: Doubles = radius * np.cos(2 * np.pi * self.uniform(purpose + " angle", *keys))
        return normal

    def _values(self, numbers: Ints) -> dict[str, Ints]:
        fields, every = self.scenario.fields, self.scenario.new_ad_every
        values = {
            name: ((size + 1) ** self.uniform(name, numbers)).astype(np.int64) - 1 for name, size in fields.items()
        }
        if every:
            values["ad"] = numbers // every + fields["ad"] - 1 - values["ad"]
        return values

    def _logits(self, numbers: Ints, values: dict[str, Ints]) -> Doubles:
        world = self.scenario
        era = numbers // world.drift_every if world.drift_every else None

        def effect(purpose: str, *keys: Ints) -> Doubles:
            lasting = self._normal(purpose, *keys)
            return lasting if era is None else (lasting + self._normal(purpose, era, *keys)) / math.sqrt(2)

        z = np.zeros(len(numbers)) if era is None else 0.3 * self._normal("era", era)
        for name, ids in values.items():
            if name in world.counts:
                size = np.log1p(ids) / math.log1p(world.fields[name])
                single = math.sqrt(12) * (size - 0.5) * effect(f"slope of {name}", ids * 0)
            else:
                single = effect(f"effect of {name}", ids)
            z += world.single / math.sqrt(len(values)) * single
        tastes = {
            name: np.array([effect(f"taste {f} of {name}", values[name]) for f in range(_RANK)])
            for name in {name for pair in world.pairs for name in pair}
        }
        for a, b in world.pairs:
            taste = (tastes[a] * tastes[b]).sum(axis=0) / math.sqrt(_RANK)
            quirk = effect(f"quirk of {a} and {b}", values[a], values[b])
            z += (world.taste * taste + world.quirk * quirk) / math.sqrt(len(world.pairs))
        return z

    def _spell(self, name: str, ids: Ints) -> list[str] | list[int]:
        if name in self.scenario.counts:
            counts: list[int] = ids.tolist()
            return counts
        if self.scenario.hexadecimal:
            return [f"{code:08x}" for code in (self.uniform(f"id of {name}", ids) * 2**32).astype(np.int64).tolist()]
        return [f"{name}-{number}" for number in ids.tolist()]
