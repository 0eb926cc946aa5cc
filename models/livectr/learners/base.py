"""What every learner is to the model that runs it."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from livectr.compiled import Doubles, Floats
from livectr.features.rows import Rows
from livectr.learners.optimisers import PARTS, Steps, pack
from livectr.learners.table import Table
from livectr.settings import LearnerSettings


class Learner(ABC):
    """Some variants of one model, which differ in their step sizes and share their hashing and their cache lines.

    The first is the cautious one that a request can name. The others only feed the blend.
    """

    steps: ClassVar[tuple[Steps, ...]]
    """For the bias, the linear weights and, if there are any, the weights of pairs."""
    latent: ClassVar[bool] = False

    def __init__(self, settings: Any, seed: int, serving: bool) -> None:
        self.settings, self.seed = settings, seed
        parts = 1 if serving else PARTS[settings.optimiser]
        self.tables = {name: Table((slots, parts, width)) for name, (slots, width) in self.layout(settings).items()}
        self.arrays: dict[str, NDArray[Any]] = {}
        """Small state that scoring needs besides the tables."""
        self.rules = np.array(
            [pack(settings, steps, bias=i == 0, latent=i == 2 and self.latent) for i, steps in enumerate(self.steps)]
        )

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
    def score(self, rows: Rows, logits: Doubles, column: int) -> None:
        """Write each event's logit under each variant, from `column` on. Change nothing."""

    @abstractmethod
    def learn(self, rows: Rows, targets: Floats, logits: Doubles, column: int) -> None:
        """For each event in turn, write its logits and then take one step. `targets` is from `balance`."""
