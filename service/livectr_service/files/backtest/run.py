"""Runs a source through a model."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, BinaryIO

from livectr.model import Model
from livectr.quality import probability
from livectr_service.files.backtest.delay import Delay
from livectr_service.files.backtest.scores import Scores
from livectr_service.files.encoding import Encoded
from livectr_service.files.predictions import write_predictions


def backtest(
    source: Iterable[Encoded], model: Model, delay: Delay | None, scores: Scores, predictions: BinaryIO | None
) -> dict[str, float]:
    """Score each event, then learn it. Return the CPU seconds that each learner took, and under `blend` all of them."""
    model.learn(*model.encoder.events([])[:2])  # Loading the kernels is no part of a model's speed.
    seconds = defaultdict[str, float](float)
    for name, learner in model.learners.items():
        learner.learning = _timing(learner.learning, seconds, name)  # type: ignore[method-assign]
    model.learn = _timed(model.learn, seconds, "blend")  # type: ignore[method-assign]
    for encoded in source:
        logits = delay.step(encoded) if delay else model.learn(encoded.rows, encoded.targets)
        scores.add(encoded, logits)
        if predictions:
            write_predictions(predictions, encoded, probability(logits[:, model.columns[model.settings.serve]]))
    if delay:
        delay.learn_due()
    return seconds


def _timing(prepare: Callable[..., Any], seconds: dict[str, float], name: str) -> Callable[..., Any]:
    return lambda *arguments: _timed(prepare(*arguments), seconds, name)


def _timed(function: Callable[..., Any], seconds: dict[str, float], name: str) -> Callable[..., Any]:
    def timed(*arguments: Any) -> Any:
        start = time.thread_time()
        result = function(*arguments)
        seconds[name] += time.thread_time() - start
        return result

    return timed
