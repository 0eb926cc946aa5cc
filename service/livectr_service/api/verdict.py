"""The status page's three answers: is the model fresh, calibrated and learning?"""

import math
from typing import Literal

from msgspec import Struct

from livectr_service.api.bodies import ModelReport
from livectr_service.learner.ledger import Clicks, Watched

_STALE_SECONDS = 60
_FEW_CLICKS = 50
_TOLERANCE = 0.1


class Check(Struct):
    level: Literal["good", "bad", "unknown"]
    headline: str
    detail: str


def fresh(report: ModelReport, watched: Watched, delay: float | None, lateness: float) -> Check:
    """`delay` is how long the latest events took to be served. Joined ones have to wait for `lateness` first."""
    learner, age = report.learner, report.age_seconds
    if problem := report.problem or learner.problem:
        return Check("bad", "Held up", problem)
    if age is None:
        return Check("unknown", "No model yet", "The learner has not published one.")
    if learner.state in ("silent", "stopped"):
        return Check("bad", "Stale", f"The learner is {learner.state}. The model is {_span(age)} old.")
    if age > _STALE_SECONDS and (any(learner.lag.values()) or watched.events_learned > report.events_learned):
        return Check("bad", "Stale", f"Events are waiting, and the model is {_span(age)} old.")
    if age > _STALE_SECONDS or delay is None:
        return Check("good", "Up to date", f"The model was published {_span(age)} ago.")
    late = delay > _STALE_SECONDS + lateness
    return Check("bad" if late else "good", "Behind" if late else "Fresh", f"Events are served after {_span(delay)}.")


def calibrated(clicks: Clicks) -> Check:
    expected = max(clicks.predicted, clicks.observed)
    if expected < _FEW_CLICKS:
        return Check("unknown", "Too few clicks", "Calibration cannot be judged yet.")
    detail = f"{clicks.predicted:,.0f} clicks predicted lately, and {clicks.observed:,.0f} observed."
    if abs(clicks.predicted - clicks.observed) <= max(_TOLERANCE * expected, 4 * math.sqrt(expected)):
        return Check("good", "Calibrated", detail)
    return Check("bad", "Predicts too " + ("high" if clicks.predicted > clicks.observed else "low"), detail)


def learning(report: ModelReport, watched: Watched, warm_up: int) -> Check:
    entropy, history = report.models[report.served]["recent"]["normalised_entropy"], watched.history
    if report.join.click_feed_stalled:
        return Check("bad", "Clicks have stopped", "Impressions are set aside until they return.")
    if report.learner.state in ("silent", "stopped") and report.age_seconds is not None:
        return Check("bad", "Not learning", f"The learner is {report.learner.state}.")
    if entropy is None or (entropy >= 1 and report.events_learned < warm_up):
        return Check("unknown", "Warming up", f"{report.events_learned:,} events learned so far.")
    if entropy >= 1:
        return Check("bad", "Worse than the base rate", f"Log loss is {entropy - 1:.1%} above the base rate's.")
    detail = f"Log loss is {1 - entropy:.1%} below the base rate's."
    before = [point.events for point in history if point.time < history[-1].time - _STALE_SECONDS]
    if before[-1:] == [watched.events_learned]:
        return Check("unknown", "Idle", f"Nothing to learn for a minute. {detail}")
    return Check("good", "Learning", detail)


def _span(seconds: float) -> str:
    if seconds < 120:
        return f"{max(seconds, 0):.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.0f} h"
