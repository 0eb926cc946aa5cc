"""`/metrics`. All but those of `traffic` come from the store, so every worker gives the same."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import get_args

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Metric, generate_latest
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from livectr_service.api.bodies import JoinReport
from livectr_service.api.routing import Reply
from livectr_service.api.served import Served
from livectr_service.api.traffic import OWN
from livectr_service.join.entries import OUTCOMES
from livectr_service.join.state import DELAY_BOUNDS, JoinState
from livectr_service.learner.ledger import State, Tally, Watched
from livectr_service.reading.reader import REASONS

_FIGURES = {
    "log_loss": "Progressive log loss.",
    "normalised_entropy": "Log loss over that of always predicting the click rate. Below 1 is better.",
    "auc": "Progressive area under the ROC curve.",
    "calibration": "Predicted over observed clicks.",
}
Samples = Iterable[tuple[dict[str, str], float | None]]


class Metrics(Collector):
    def __init__(self, served: Served) -> None:
        self._served, self._registry = served, CollectorRegistry()
        self._registry.register(self)
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]
        else:
            self._registry.register(OWN)

    async def scrape(self, _: bytes) -> Reply:
        """Return the metrics in Prometheus's text format."""
        return Reply(generate_latest(self._registry), CONTENT_TYPE_PLAIN_0_0_4)

    def collect(self) -> Iterator[Metric]:
        report, follower = self._served.report(), self._served.follower
        ledger, status = self._served.ledger, self._served.status
        outcomes = {
            "learned": report.events_learned,
            "rejected": report.events_rejected,
            "ignored": report.events_ignored,
            "skipped": report.events_skipped,
            "missed": report.events_missed,
        }
        yield _counter("events", "Events by what became of them.", _by("outcome", outcomes))
        rejected = dict.fromkeys(REASONS, 0) | report.rejected_by_reason
        yield _counter("events_rejected", "Events set aside, by reason.", _by("reason", rejected))
        yield _gauge("source_lag_records", "Records not yet read.", _by("partition", status.lag))

        states = {state: state == report.learner.state for state in (*get_args(State), "silent")}
        yield _gauge("learner_state", "1 for the state that the learner is in.", _by("state", states))
        yield _gauge(
            "learner_heartbeat_age_seconds",
            "Time since the learner's last sign of life.",
            report.learner.heartbeat_age_seconds,
        )
        yield _gauge("model_age_seconds", "Time since the version being served was published.", report.age_seconds)
        unserved = max(status.watched.events_learned - report.events_learned, 0)
        yield _gauge("model_unserved_events", "Events that have been learned and are not yet served.", unserved)
        yield _gauge("model_following", "0 while this worker cannot read the store's next version.", not report.problem)
        for name, text, values in (
            ("age_seconds", "Age", [time.time() - file.time for file in status.written.values()]),
            ("size_bytes", "Size", [file.size for file in status.written.values()]),
            ("duration_seconds", "Writing time", [file.seconds for file in status.written.values()]),
        ):
            by_kind = _by("kind", dict(zip(status.written, values, strict=True)))
            yield _gauge(f"snapshot_{name}", f"{text} of the newest snapshot.", by_kind)
        yield _counter("snapshot_failures", "Snapshots that could not be written.", status.write_failures)
        yield _counter("snapshots_damaged", "Checkpoints that recovery had to do without.", ledger.damaged_snapshots)

        windows = [(name, "lifetime", dict(figures)) for name, figures in follower.header.lifetime.items()]
        windows += [(name, "recent", dict(figures)) for name, figures in follower.header.recent.items()]
        for figure, text in _FIGURES.items():
            samples = [({"model": name, "window": window}, values[figure]) for name, window, values in windows]
            yield _gauge(f"model_{figure}", text, samples)  # type: ignore[arg-type]
        recent = report.models[report.served]["recent"]
        yield _gauge("recent_events", "Events that the recent figures cover.", recent["events"])
        yield _gauge("recent_click_rate", "Clicks over events, recently.", recent["click_rate"])
        yield _gauge("model_served", "1 for the model that answers by default.", _by("model", {report.served: 1}))
        weights = {name: figures["blend_weight"] for name, figures in report.models.items()}
        yield _gauge("model_blend_weight", "The weight of a model's variants in the blend.", _by("model", weights))
        yield _gauge("table_occupancy_ratio", "The share of slots in use.", _by("table", report.table_occupancy))
        yield _counter("drifts", "Rises of the served model's error that ADWIN has found.", report.drifts)
        yield from _join(report.join, ledger.join)
        yield from _watched(status.watched)


def _watched(watched: Watched) -> Iterator[Metric]:
    progressive, served = watched.calibration.progressive, watched.calibration.served
    yield from _clicks(
        "calibration", [({"probability": "progressive"}, progressive), ({"probability": "served"}, served)]
    )
    field, slices = watched.calibration.field, watched.calibration.slices
    yield from _clicks("slice", [({"field": field, "value": value}, tally) for value, tally in slices.items()])
    yield _counter("sampled_events", "Events whose fields were counted.", watched.sampled)
    yield _counter("sampled_event_fields", "Sampled events that had a field.", _by("field", watched.field_counts))


def _clicks(name: str, tallies: list[tuple[dict[str, str], Tally]]) -> Iterator[Metric]:
    for suffix, part, text in (
        ("events", "events", "Events learned."),
        ("predicted_clicks", "predicted", "The weighted sum of their probabilities."),
        ("observed_clicks", "observed", "The weighted sum of their labels."),
    ):
        yield _counter(f"{name}_{suffix}", text, [(labels, getattr(tally.total, part)) for labels, tally in tallies])


def _join(report: JoinReport, state: JoinState) -> Iterator[Metric]:
    pending = {"impression": report.pending_impressions, "click": report.pending_clicks}
    yield _gauge("join_pending", "Events that wait for a window to close.", _by("type", pending))
    yield _gauge("join_memory_ratio", "The share of the join's memory in use.", state.fullness)
    outcomes = dict.fromkeys((*OUTCOMES, "lost"), 0) | report.outcomes
    yield _counter("join_events", "Impressions and clicks by what became of them.", _by("outcome", outcomes))
    yield _gauge(
        "join_clicks_matched_ratio",
        "The share of distinct clicks that found their impression.",
        report.clicks_matched_share,
    )
    yield _gauge("join_click_feed_stalled", "1 while the guard sets impressions aside.", report.click_feed_stalled)
    yield _gauge(
        "join_closed_until_timestamp_seconds", "The event time up to which windows have closed.", report.closed_until
    )
    buckets = list(zip((*map(str, map(float, DELAY_BOUNDS)), "+Inf"), accumulate(state.delays), strict=True))
    text = "Time from an impression to its first click."
    yield HistogramMetricFamily("livectr_join_click_delay_seconds", text, buckets, state.delay_seconds)


def _by(label: str, values: Mapping[str, float | None]) -> Samples:
    return [({label: key}, value) for key, value in values.items()]


def _gauge(name: str, text: str, samples: Samples | float | None, kind: str = "gauge") -> Metric:
    """A figure that is not defined is left out."""
    metric = Metric(f"livectr_{name}", text, kind)
    for labels, value in samples if isinstance(samples, Iterable) else [({}, samples)]:
        if value is not None:
            metric.add_sample(metric.name + ("_total" if kind == "counter" else ""), labels, float(value))
    return metric


def _counter(name: str, text: str, samples: Samples | float) -> Metric:
    return _gauge(name, text, samples, "counter")
