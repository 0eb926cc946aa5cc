"""The learners. Adding one is a file here, a line in `LEARNERS` and its settings."""

from livectr.learners.base import Learner
from livectr.learners.ffm import FFM
from livectr.learners.fm import FM
from livectr.learners.lr import LR
from livectr.learners.poly2 import Poly2

LEARNERS: dict[str, type[Learner]] = {"lr": LR, "poly2": Poly2, "fm": FM, "ffm": FFM}
