"""The status page: its files, and the figures that it asks for."""

import time
from importlib.resources import files

from msgspec import Struct
from starlette.responses import Response
from starlette.routing import Route

from livectr_service.api import verdict
from livectr_service.api.bodies import ModelReport
from livectr_service.api.served import Served
from livectr_service.config import Config
from livectr_service.learner.ledger import Watched

_FILES = {
    "/": ("index.html", "text/html"),
    "/page/style.css": ("style.css", "text/css"),
    "/page/icon.svg": ("icon.svg", "image/svg+xml"),
} | {f"/page/{name}.js": (f"{name}.js", "text/javascript") for name in ("main", "charts", "dom", "explain")}
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


def page_routes() -> list[Route]:
    """The files hold no data, so they need no token."""
    folder = files(__package__) / "page"
    return [
        Route(path, Response((folder / name).read_bytes(), headers=_HEADERS, media_type=kind), methods=["GET"])
        for path, (name, kind) in _FILES.items()
    ]


class StatusReport(Struct):
    time: float
    verdict: dict[str, verdict.Check]
    event_to_served_seconds: float | None
    join_memory_ratio: float
    model: ModelReport
    watched: Watched


class StatusPage:
    def __init__(self, served: Served, config: Config) -> None:
        self._served, self._lateness = served, config.join.lateness_seconds

    async def status(self, _: bytes) -> StatusReport:
        """Return what the status page shows. Its shape follows the page, and may change in any release."""
        served = self._served
        report, watched = served.report(), served.status.watched
        delay = max(served.delays.values(), default=None)
        checks = {
            "fresh": verdict.fresh(report, watched, delay, self._lateness * ("joined" in served.delays)),
            "calibrated": verdict.calibrated(watched.calibration.progressive.recent),
            "learning": verdict.learning(report, watched, served.follower.model.settings.recent_events),
        }
        return StatusReport(time.time(), checks, delay, served.ledger.join.fullness, report, watched)
