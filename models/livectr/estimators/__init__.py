"""The models, from Python."""

from livectr.estimators.classifiers import BlendClassifier, FFMClassifier, FMClassifier, LRClassifier, Poly2Classifier
from livectr.estimators.scoring import StoreScorer

__all__ = ["BlendClassifier", "FFMClassifier", "FMClassifier", "LRClassifier", "Poly2Classifier", "StoreScorer"]
