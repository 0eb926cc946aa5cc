"""The join: takes impressions and clicks as they are read, and gives labelled events as their windows close."""

import logging
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from livectr.compiled import Ints
from livectr.features.codes import IMPRESSION
from livectr.features.rows import Rows
from livectr_service.join.clock import SECOND, Clock
from livectr_service.join.entries import DOUBTFUL, GUARDED, NEVER, OUTCOMES
from livectr_service.join.pool import Closed, Pool
from livectr_service.join.settings import JoinSettings
from livectr_service.join.state import DELAY_BOUNDS, JoinState, Replay
from livectr_service.sources.base import Progress

log = logging.getLogger(__name__)
_ROOMY = 0.25
"""While the pool is emptier than this, no partition is held back."""
_LOUD = {
    "impressions_full": "The join's memory is full, so new impressions are set aside. Raise `join.memory`",
    "clicks_full": "The join's memory is full of clicks, so the impressions that they may belong to are set aside",
    "impressions_late": "Impressions are arriving after their window has closed, and are set aside",
    "impressions_conflict": "Impressions with one id have different features, so one is dropped. See `keys.id`",
}
KIND, ROW, ID, TIME, ORIGIN, AMOUNTS = range(6)


class Arrivals(NamedTuple):
    """Impressions and clicks of one partition."""

    rows: Rows
    table: Ints
    """Each one's kind, row, id, time, origin, and its weight and served probability as two float32."""
    recorded: Ints
    """The time of each one's record."""


class Join:
    """Carries on from a `state`, which it keeps up to date. `now` is a monotonic clock in seconds."""

    def __init__(self, settings: JoinSettings, state: JoinState) -> None:
        self.state, self._guarded = state, settings.guard
        self._window, self._lateness = (
            round(settings.window_seconds * SECOND),
            round(settings.lateness_seconds * SECOND),
        )
        self._pool = Pool(settings.memory, self._window, self._lateness)
        self._clock = Clock(state.partitions, max(settings.lateness_seconds, 1))
        self._numbers: dict[str, int] = {}
        self._wanted = {partition: replay.origins() for partition, replay in state.replay.items()}
        self._complained: dict[str, float] = {}
        self.held: Collection[str] = ()
        """The partitions that are so far ahead of the slowest that the log had better keep their events for now."""
        state.replay = {}
        if not settings.guard:
            state.guard.spans.clear()

    def take(self, partition: str, arrivals: Arrivals, now: float) -> None:
        """Take in events that are read for the first time."""
        kinds, times = arrivals.table[:, KIND], arrivals.table[:, TIME]
        self._clock.observe(partition, times, arrivals.recorded, now)
        taken, matches = self._admit(partition, arrivals.rows, arrivals.table, again=False)
        if self._guarded:
            self.state.guard.count(times[(taken > 0) & (kinds == IMPRESSION)], matches[matches != NEVER], self._window)
        if len(dropped := times[(taken < 0) & (kinds != IMPRESSION)]):
            self._doubt(int(dropped.min()) - self._window, int(dropped.max()) + self._lateness)

    def retake(self, partition: str, arrivals: Arrivals) -> None:
        """Take in, of events that were read before the checkpoint, those that were pending then."""
        if (wanted := self._wanted.get(partition)) is not None:
            origins = arrivals.table[:, ORIGIN]
            pending = wanted[np.searchsorted(wanted, origins).clip(max=len(wanted) - 1)] == origins
            self._admit(partition, arrivals.rows, arrivals.table[pending], again=True)

    def rebuilt(self) -> None:
        """Note that all that was read before the checkpoint has been read again."""
        state, self._wanted = self.state, {}
        if (lost := state.pending_impressions + state.pending_clicks - self._pool.impressions - self._pool.clicks) > 0:
            log.error("%s pending events could not be read again, and are lost", f"{lost:,}")
            state.add("lost", lost)
            self.distrust()

    def distrust(self) -> None:
        """Set aside the impressions so far that are still pending, because the log has lost events."""
        self._doubt(self.state.frontier, self.state.latest + self._lateness)

    def release(self, progress: Progress, now: float) -> Iterator[Closed]:
        """Yield the impressions whose windows have closed."""
        state, pool = self.state, self._pool
        if not state.partitions:
            return
        time, silent = self._clock.time(progress, now)
        until, stalled = time - self._lateness - self._window, state.guard.stalled
        state.guard.judge(until + self._window, self._window)
        if state.guard.stalled and not stalled:
            log.error("Clicks have stopped while impressions go on. Impressions are set aside until clicks return")
        elif stalled and not state.guard.stalled:
            log.info("Clicks have returned")

        barred = [(*span, GUARDED) for span in state.guard.spans] + [(*span, DOUBTFUL) for span in state.doubts]
        for closed in pool.close(until, np.array(barred, np.int64).reshape(-1, 3)):
            seconds = closed.delays.clip(0) / SECOND
            state.delays = (
                state.delays + np.bincount(np.searchsorted(DELAY_BOUNDS, seconds), minlength=len(state.delays))
            ).tolist()
            state.delay_seconds += float(seconds.sum())
            yield closed
        # A silence only empties the pool. When events return they carry on from where they stopped, and are not late.
        state.frontier = max(state.frontier, pool.reached if silent else until)
        state.guard.spans = [span for span in state.guard.spans if span[1] > state.frontier]
        state.doubts = [span for span in state.doubts if span[1] > state.frontier]
        furthest = np.array([state.partitions[name].furthest for name in self._numbers], np.int64)
        pool.sweep(furthest + self._lateness + self._window)
        self.held = self._clock.ahead(time + self._lateness) if pool.fullness > _ROOMY else ()
        self._tally(now)

    def oldest(self) -> int | None:
        """Return the origin of the pending event that was taken first."""
        return self._pool.oldest()

    def replay(self) -> dict[str, Replay]:
        """Return what a checkpoint needs to rebuild the pool."""
        names = list(self._numbers)
        return {names[number]: Replay.of(origins) for number, origins in self._pool.origins().items()}

    def _admit(self, partition: str, rows: Rows, table: Ints, *, again: bool) -> tuple[Ints, Ints]:
        number = self._numbers.setdefault(partition, len(self._numbers))
        return self._pool.admit(rows, table, number, self.state.frontier, again=again)

    def _doubt(self, start: int, end: int) -> None:
        doubts = self.state.doubts
        if doubts and start <= doubts[-1][1]:
            start, end = min(start, doubts[-1][0]), max(end, doubts.pop()[1])
        doubts.append((start, end))

    def _tally(self, now: float) -> None:
        state, pool = self.state, self._pool
        for outcome, count in zip(OUTCOMES, pool.counts.tolist(), strict=True):
            state.add(outcome, count)
            if count and outcome in _LOUD and now >= self._complained.get(outcome, now):
                log.warning("%s (%s so far)", _LOUD[outcome], f"{state.counts[outcome]:,}")
                self._complained[outcome] = now + 60
        pool.counts[:] = 0
        state.pending_impressions, state.pending_clicks, state.fullness = pool.impressions, pool.clicks, pool.fullness
