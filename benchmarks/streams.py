"""The event streams that benchmarks run on, written once in each format that a contestant reads."""

import csv
import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from livectr_service.simulator.scenarios import SCENARIOS
from livectr_service.simulator.traffic import Simulator

Event = tuple[int, dict[str, str | int]]
COUNTS = {f"I{i}": "bucket" for i in range(1, 14)}


@dataclass
class Stream:
    """Labelled events in files: `events` for livectr, and `vw_text` and `vw_json` for Vowpal Wabbit."""

    name: str
    folder: Path
    fields: dict[str, str] = field(default_factory=dict)
    size: int = 0
    clicks: int = 0
    true_loss: float | None = None
    """The log loss of the true probabilities, where they are known."""

    def __post_init__(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        self.events, self.vw_text, self.vw_json = (self.folder / name for name in ("a.jsonl", "a.vw", "a.vw.json"))

    def write(self, events: Iterable[Event]) -> "Stream":
        with self.events.open("w") as ours, self.vw_text.open("w") as text, self.vw_json.open("w") as theirs:
            for label, features in events:
                print(json.dumps({"label": label, "features": features}, separators=(",", ":")), file=ours)
                categories = self.categories(features)
                print(2 * label - 1, "|f", *(f"{name}={value}" for name, value in categories.items()), file=text)
                print(json.dumps({"_label": 2 * label - 1, "f": categories}, separators=(",", ":")), file=theirs)
                self.size, self.clicks = self.size + 1, self.clicks + label
        return self

    def categories(self, features: dict[str, str | int]) -> dict[str, str]:
        """Return features as the peers need them: all text, with counts already in their log2 buckets."""
        return {
            name: str(int(math.copysign(int(value).bit_length(), int(value))) if name in self.fields else value)
            for name, value in features.items()
        }

    def read(self) -> Iterator[tuple[dict[str, int], bool]]:
        """Yield the events as river takes them, already one-hot."""
        with self.events.open() as lines:
            for event in map(json.loads, lines):
                yield (
                    {f"{name}_{value}": 1 for name, value in self.categories(event["features"]).items()},
                    bool(event["label"]),
                )

    @property
    def constant_loss(self) -> float:
        rate = self.clicks / self.size
        return -rate * math.log(rate) - (1 - rate) * math.log(1 - rate)


def simulated(scenario: str, size: int, seed: int, folder: Path) -> Stream:
    """Return a simulated stream. One that drifts does so four times, whatever its length."""
    world = SCENARIOS[scenario]
    simulator = Simulator(replace(world, drift_every=size // 5) if world.drift_every else world, seed)
    stream = Stream(f"{scenario} {size:,}", folder / f"{scenario}-{size}", dict.fromkeys(world.counts, "bucket"))
    stream.true_loss = 0

    def events() -> Iterator[Event]:
        for start in range(0, size, 20_000):
            traffic = simulator.draw(start, min(20_000, size - start))
            p = traffic.probabilities
            stream.true_loss -= np.log(np.where(traffic.labels, p, 1 - p)).sum() / size
            for label, *values in zip(traffic.labels, *traffic.columns.values(), strict=True):
                yield label, dict(zip(traffic.columns, values, strict=True))

    return stream.write(events())


def criteo(data: Path) -> Iterator[Event]:
    names = [*COUNTS, *(f"C{i}" for i in range(1, 27))]
    for file in ("criteo_10k.tsv", "criteo_5k.tsv"):
        for label, *values in csv.reader((data / file).read_text().splitlines(), delimiter="\t"):
            yield int(label), {name: value for name, value in zip(names, values, strict=True) if value}


def real(data: Path, folder: Path) -> list[Stream]:
    """Return the samples of public click logs in `data`. docs/performance.md says what they are."""
    avazu = csv.DictReader((data / "avazu_10k.csv").read_text().splitlines())
    ipinyou = map(str.split, (data / "ipinyou_27k.libsvm").read_text().splitlines())
    return [
        Stream("Criteo", folder / "criteo", COUNTS).write(criteo(data)),
        Stream("Avazu", folder / "avazu").write(
            (int(row["click"]), {name: row[name] for name in row if name not in ("id", "click")}) for row in avazu
        ),
        Stream("iPinYou", folder / "ipinyou").write(
            (int(label), {f"f{i}": pair.split(":")[0] for i, pair in enumerate(pairs)}) for label, *pairs in ipinyou
        ),
    ]
