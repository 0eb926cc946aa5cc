"""What every learner is to the model that runs it."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from livectr.compiled import Call, Doubles, Floats
from livectr.features.rows import Rows
from livectr.learners.optimisers import PARTS, Group, Steps, pack
from livectr.learners.table import Table
from livectr.settings import LearnerSettings


class Learner(ABC):
    """Some variants of one model, which differ in their step sizes and share their hashing and their cache lines.

    The first is the cautious one that a request can name. The others only feed the blend.
    """

    steps: ClassVar[tuple[Steps, ...]]
    """For the bias, the linear weights and their gains, and then for any weights of pairs and their gains."""
    latent: ClassVar[bool] = False

    def __init__(self, settings: Any, seed: int, serving: bool) -> None:
        self.settings, self.seed = settings, seed
        parts = 1 if serving else PARTS[settings.optimiser]
        self.tables = {name: Table((slots, parts, width)) for name, (slots, width) in self.layout(settings).items()}
        self.arrays: dict[str, NDArray[Any]] = {"age": np.zeros(1, np.int64)}
        """Small state besides the tables, first the number of events learned."""
        groups: tuple[Group, ...] = "bias", "sparse", "gains", "latent" if self.latent else "sparse", "gains"
        self.rules = np.array([pack(settings, *group) for group in zip(self.steps, groups, strict=False)])

    @classmethod
    def variants(cls) -> int:
        return len(cls.steps[0].start)

    @classmethod
    def size(cls, settings: LearnerSettings, serving: bool) -> int:
        """Return the bytes that the tables take."""
        parts = 1 if serving else PARTS[settings.optimiser]
        return sum(4 * slots * parts * width for slots, width in cls.layout(settings).values())

    @classmethod
    @abstractmethod
    def layout(cls, settings: Any) -> dict[str, tuple[int, int]]:
        """Return each table's slots and lanes."""

    @abstractmethod
    def scoring(self, rows: Rows, logits: Doubles, column: int) -> Call:
        """Return the call that writes each event's logit under each variant, from `column` on, and changes nothing."""

    @abstractmethod
    def learning(self, rows: Rows, targets: Floats, logits: Doubles, column: int) -> Call:
        """Return the call that writes each event's logits and then takes its step. `targets` is from `balance`."""
