"""The metrics that each worker counts for itself. With several workers, prometheus-client sums them through files."""

import time
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache

from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics

from livectr.features.encoder import Encoder, Record
from livectr.features.rows import Rows
from livectr_service.watch.fields import Fields
from livectr_service.watch.learning import SAMPLES_A_SECOND
from livectr_service.watch.names import keys_of

disable_created_metrics()  # type: ignore[no-untyped-call]
OWN = CollectorRegistry()
REQUESTS = Histogram(
    "livectr_request_duration_seconds",
    "Time to answer a request. Its count is the number of requests.",
    ["route", "status"],
    buckets=(0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10),
    registry=OWN,
)
EVENT_TO_SERVED = Histogram(
    "livectr_event_to_served_seconds",
    "Time from a labelled event's record, or a joined one's window closing, until a worker serves it. A sample.",
    ["kind"],
    buckets=(0.1, 0.25, 0.5, 0.75, 1, 1.5, 2.5, 5, 10, 30, 60, 65, 90, 300, 900, 3600),
    registry=OWN,
)
for _kind in ("labelled", "joined"):  # So that the first observation shows as a rise.
    EVENT_TO_SERVED.labels(_kind)
_SAMPLED = Counter("livectr_sampled_requests", "Requests whose fields were counted.", registry=OWN)
_PRESENT = Counter("livectr_sampled_request_fields", "Sampled requests that had a field.", ["field"], registry=OWN)


@cache
def request_timer(route: str, status: int) -> Histogram:
    return REQUESTS.labels(route, str(status))


class RequestFields:
    """Counts the fields of a few requests a second."""

    def __init__(self) -> None:
        self.due = 0.0
        """When, on the monotonic clock, to give it the next."""
        self._fields = lru_cache(1)(lambda encoder: Fields(encoder.settings))

    def count(
        self, encoder: Encoder, rows: Rows, row: int, documents: Sequence[Record], learners: Mapping[int, str]
    ) -> None:
        self.due = time.monotonic() + 1 / SAMPLES_A_SECOND
        for name in self._fields(encoder).present(keys_of(rows, row), documents, learners):
            _PRESENT.labels(name).inc()
        _SAMPLED.inc()
