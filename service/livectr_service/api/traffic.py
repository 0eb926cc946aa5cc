"""Metrics of requests. With several workers, prometheus-client sums them through files."""

from functools import cache

from prometheus_client import Histogram

REQUESTS = Histogram(
    "livectr_request_duration_seconds",
    "Time to answer a request. Its count is the number of requests.",
    ["route", "status"],
    buckets=(0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10),
    registry=None,
)


@cache
def request_timer(route: str, status: int) -> Histogram:
    return REQUESTS.labels(route, str(status))
