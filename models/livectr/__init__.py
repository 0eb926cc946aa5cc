"""Online click-probability models, as river estimators.

The names are imported on first use, so that the command line does not wait for Numba.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from livectr.estimators import (
        BlendClassifier,
        FFMClassifier,
        FMClassifier,
        LRClassifier,
        Poly2Classifier,
        StoreScorer,
    )

__all__ = ["BlendClassifier", "FFMClassifier", "FMClassifier", "LRClassifier", "Poly2Classifier", "StoreScorer"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'livectr' has no attribute {name!r}")
    return resolve_name(f"livectr.estimators:{name}")
