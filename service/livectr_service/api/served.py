"""The model that one worker serves, and what is known about it."""

import asyncio
import logging
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from livectr.errors import InputError, LivectrError
from livectr.model import Model
from livectr.settings import ModelSettings
from livectr.store.folder import Store, Version
from livectr.store.follower import Follower
from livectr_service.api import bodies
from livectr_service.api.traffic import EVENT_TO_SERVED
from livectr_service.join.clock import SECOND
from livectr_service.join.state import JoinState
from livectr_service.learner.ledger import Ledger, Status

log = logging.getLogger(__name__)
_STATUS_SECONDS = 0.25


class Served:
    """Follows the store. `settings` matter only until the store has its first snapshot."""

    def __init__(self, store: Store, settings: ModelSettings) -> None:
        self.follower = Follower(store, Model(settings, serving=True))
        self._failure: str | None = None
        self._lost: str | None = None
        try:
            self.follower.catch_up()
            # A heartbeat is never written before the first checkpoint.
            learned_in = Status.read(store).time
            if self.follower.version == Version() and not store.files():
                if learned_in:
                    self._lost = "the store has been learned in, and its snapshots are gone"
                else:
                    log.info("%s has no snapshot yet. Serving a blank model until it has", store)
        except OSError as error:
            log.error("Cannot read the store, and not ready until it can be: %s", error)
            self._failure = str(error)
        self.ledger, self.status = Ledger.of(self.follower.header), Status.read(store, wait=False)
        self.delays: dict[str, float] = {}
        """How long the latest events typically took to be served, by their kind."""

    async def follow(self) -> None:
        await asyncio.gather(self._follow_versions(), self._follow_status())

    async def _follow_status(self) -> None:
        while True:
            await asyncio.sleep(_STATUS_SECONDS)
            self.status = await asyncio.to_thread(Status.read, self.follower.store, wait=False)

    async def _follow_versions(self) -> None:
        reader = ThreadPoolExecutor(1)  # The allocator keeps memory for each thread that has read an update.
        while True:
            try:
                swap = await asyncio.wrap_future(reader.submit(self.follower.fetch))
                self._failure = None
            except (LivectrError, OSError) as error:
                if self._failure != str(error):
                    log.error(
                        "Cannot follow the store, and serving version %s meanwhile: %s", self.follower.version, error
                    )
                swap, self._failure = None, str(error)
            if swap:
                swap()
                self._lost = None
                self.ledger = Ledger.of(self.follower.header)
                self._time_events()
            else:
                await asyncio.sleep(self.follower.store.poll_seconds)

    def _time_events(self) -> None:
        now, typical = time.time(), {}
        for kind, times in self.ledger.event_times.items():
            if delays := [max(now - then, 0) for then in times if then > 0]:  # A Kafka record may have no timestamp.
                typical[kind], histogram = statistics.median(delays), EVENT_TO_SERVED.labels(kind)
                for delay in delays:
                    histogram.observe(delay)
        self.delays = typical or self.delays

    @property
    def problem(self) -> str | None:
        damaged = ", ".join(f"{kind} {version}" for version, kind in sorted(self.follower.damaged))
        return self._failure or self._lost or (f"damaged snapshots: {damaged}" if damaged else None)

    def named(self, name: str | None) -> tuple[Model, str, str]:
        """Return the model, the name of the one of its learners that answers, and its version."""
        model, version = self.follower.model, self.follower.version
        if not version.epoch and self.problem:
            raise bodies.RefusedError(503, f"There is no model to serve: {self.problem}", retry_after="5")
        try:
            return model, model.named(name), str(version)
        except InputError as error:
            raise bodies.invalid(error) from None

    def report(self) -> bodies.ModelReport:
        model, header, now = self.follower.model, self.follower.header, time.time()
        ledger, status = self.ledger, self.status
        shares = dict.fromkeys(model.learners, 0.0)
        for name, weight in zip(model.blend.inputs, model.blend.weights.tolist(), strict=False):
            shares[name.partition(".")[0]] += weight
        silent = status.state != "stopped" and status.overdue
        return bodies.ModelReport(
            version=str(self.follower.version),
            served=model.settings.serve,
            age_seconds=now - ledger.time if ledger.time else None,
            events_learned=header.events_learned,
            events_rejected=sum(ledger.rejected.values()),
            events_ignored=ledger.ignored,
            events_skipped=ledger.skipped,
            events_missed=ledger.position.missed,
            rejected_by_reason=ledger.rejected,
            drifts=ledger.drifts,
            models={
                name: {**figures, "recent": header.recent[name], "blend_weight": shares.get(name)}
                for name, figures in header.lifetime.items()
            },
            table_occupancy=header.occupancy,
            fields={name: field.kind for name, field in model.settings.declared.items()},
            join=_join_report(ledger.join),
            learner=bodies.LearnerReport(
                "silent" if silent else status.state,
                status.problem,
                status.lag,
                now - status.time if status.time else None,
            ),
            problem=self.problem,
        )


def _join_report(state: JoinState) -> bodies.JoinReport:
    clicks = [state.counts.get(f"clicks_{outcome}", 0) for outcome in ("matched", "late", "orphan", "full")]
    return bodies.JoinReport(
        state.pending_impressions,
        state.pending_clicks,
        state.counts,
        clicks[0] / sum(clicks) if any(clicks) else None,
        state.guard.stalled,
        state.frontier / SECOND if state.frontier > 0 else None,
    )
