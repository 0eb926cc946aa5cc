"""Decides when to write updates and checkpoints, and writes them."""

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from livectr.store.folder import Kind, Store, Version
from livectr.store.snapshot import Snapshot
from livectr_service.config import SnapshotSettings
from livectr_service.learner.ledger import Written
from livectr_service.learner.pipeline import Pipeline
from livectr_service.learner.retention import prune
from livectr_service.sources.base import Position, Source

log = logging.getLogger(__name__)
_RETRY_SECONDS = 2


class Checkpoint(NamedTuple):
    """A durable version: how far it had read, and where a restart from it would read from."""

    version: Version
    position: Position
    replay_position: Position
    mark: object = None


class Update(NamedTuple):
    """Kept until it is known to be written. A write that fails may yet have landed, so its version has no other use."""

    version: Version
    snapshot: Snapshot
    started: float


class Publisher:
    """Publishes one epoch. A write that fails, as on a full disk, loses nothing and is tried again."""

    def __init__(
        self, store: Store, settings: SnapshotSettings, source: Source, pipeline: Pipeline, base: Checkpoint | None
    ) -> None:
        self._store, self._settings, self._source, self._pipeline, self._durable = (
            store,
            settings,
            source,
            pipeline,
            base,
        )
        self.version: Version | None = None
        self._updated: object = None
        self._update_due = self._checkpoint_due = 0.0
        given = "update_seconds" in settings.model_fields_set
        self._update_seconds = settings.update_seconds if given else store.update_seconds
        self._writer = ThreadPoolExecutor(2)
        self._unsent: Update | None = None
        self._sending: Future[int] | None = None
        self._writing: Future[Checkpoint] | None = None
        self.written: dict[str, Written] = {}
        self.failures = 0
        self._problems: dict[Kind, str] = {}

    @property
    def problem(self) -> str | None:
        return next(iter(self._problems.values()), None)

    def tick(self, *, final: bool = False) -> None:
        """Write what is due or, if `final`, all that is not yet durable."""
        self._collect(wait=final)
        if self._unsent and not self._sending and (final or time.monotonic() >= self._update_due):
            self._send(self._unsent)
            self._collect(wait=final)
        if self._unsent:
            return
        now, mark, durable = time.monotonic(), self._pipeline.mark, self._durable
        # Where a stream starts is fixed at once: `latest` would mean another place after a crash.
        started = durable and self._pipeline.ledger.position.offsets and not durable.position.offsets
        checkpoint = not self._writing and (final or now >= self._checkpoint_due or (started and not self.problem))
        if self.version is None or durable is None:
            if checkpoint:
                self._begin_epoch()
            return
        checkpoint = checkpoint and durable.mark != mark
        if self._updated != mark and (final or checkpoint or now >= self._update_due):
            self._update(self.version.next())
        if checkpoint:
            self._checkpoint(self.version)
        self._collect(wait=final)

    def close(self) -> None:
        self._writer.shutdown()

    def _begin_epoch(self) -> None:
        try:
            self._checkpoint(self._store.new_epoch())
        except OSError as error:
            self._checkpoint_due = self._failed("checkpoint", error)
        self._collect(wait=True)

    def _write(self, version: Version, kind: Kind, snapshot: Snapshot, started: float) -> int:
        size = self._store.write(version, kind, snapshot)
        self.written[kind] = Written(time.time(), size, time.monotonic() - started)
        return size

    def _update(self, version: Version) -> None:
        """Copy what has changed, and write the copy while learning goes on."""
        started = time.monotonic()
        self._send(Update(version, self._pipeline.snapshot(whole=False), started))
        for table in self._pipeline.model.tables.values():
            table.settle()
        self._pipeline.watch.times.clear()
        self.version, self._updated = version, self._pipeline.mark

    def _send(self, update: Update) -> None:
        self._unsent = update
        self._sending = self._writer.submit(self._write, update.version, "update", update.snapshot, update.started)

    def _checkpoint(self, version: Version) -> None:
        """Copy the model, and write the copy while learning goes on."""
        started, snapshot, ledger = time.monotonic(), self._pipeline.snapshot(whole=True), self._pipeline.ledger
        checkpoint = Checkpoint(version, ledger.position, ledger.replay_position(), self._pipeline.mark)
        sending = self._sending

        def write() -> Checkpoint:
            if sending:  # A follower that saw the checkpoint first would load all of it.
                sending.result()
            self._write(version, "checkpoint", snapshot, started)
            if self._durable:
                prune(self._store, self._durable.version, self._settings.keep_hours)
            return checkpoint

        self._writing = self._writer.submit(write)
        self._checkpoint_due = started + self._settings.checkpoint_seconds

    def _collect(self, *, wait: bool) -> None:
        if self._unsent and self._sending and (wait or self._sending.done()):
            sending, self._sending = self._sending, None
            self._collect_update(sending, self._unsent.started)
        if self._writing and (wait or self._writing.done()):
            writing, self._writing = self._writing, None
            self._collect_checkpoint(writing)

    def _collect_update(self, sending: Future[int], started: float) -> None:
        try:
            size = sending.result()
        except OSError as error:
            self._update_due = self._failed("update", error)
            return
        self._problems.pop("update", None)
        self._unsent = None
        self._update_due = started + max(self._update_seconds, size / self._settings.write_budget)

    def _collect_checkpoint(self, writing: Future[Checkpoint]) -> None:
        try:
            checkpoint = writing.result()
        except OSError as error:
            self._checkpoint_due = self._failed("checkpoint", error)
            return
        self._problems.pop("checkpoint", None)
        self._source.checkpointed(checkpoint.position, (self._durable or checkpoint).replay_position)
        if self.version is None:
            self.version, self._updated = checkpoint.version, checkpoint.mark
        self._durable = checkpoint

    def _failed(self, kind: Kind, error: OSError) -> float:
        if kind not in self._problems:
            log.error("Cannot write the %s, and will keep trying: %s", kind, error)
        self._problems[kind] = f"cannot write the {kind}: {error}"
        self.failures += 1
        return time.monotonic() + _RETRY_SECONDS
