"""The learner's main loop."""

import contextlib
import gc
import logging
import threading
import time

from livectr.errors import LivectrError
from livectr.model import table_bytes
from livectr.store.folder import Store
from livectr_service.config import Config
from livectr_service.learner import rollback
from livectr_service.learner.ledger import Status
from livectr_service.learner.pipeline import Pipeline
from livectr_service.learner.publisher import Checkpoint, Publisher
from livectr_service.learner.recovery import recover
from livectr_service.sources import open_source
from livectr_service.sources.base import DeadLetter
from livectr_service.supervisor import on_stop

log = logging.getLogger(__name__)
_HEARTBEAT_SECONDS = 0.5


def learn(config: Config) -> None:
    """Learn until a signal says to stop, and leave a checkpoint."""
    stop, store = threading.Event(), Store(config.store)
    config.folder.mkdir(parents=True, exist_ok=True)
    on_stop(stop.set)
    # A poll makes thousands of short-lived objects, and each collection would go through all the modules too.
    gc.freeze()
    gc.set_threshold(100_000)
    with store.writing(patience=5):  # A learner whose supervisor was killed may still be writing its last checkpoint.
        while not stop.is_set():
            rollback.carry_out(store)
            with contextlib.closing(Learner(config, store)) as learner:
                learner.run(stop)
            del learner


class Learner:
    """One epoch of learning. The caller is the store's writer."""

    def __init__(self, config: Config, store: Store) -> None:
        self._store = store
        self.model, self.ledger, base, self._served = recover(store, config.model)
        position, start = self.ledger.position, self.ledger.replay_position()
        if config.kafka.servers and self.model.events_learned and not position.offsets and not config.start_at:
            raise LivectrError(
                f"The model in {store} did not learn from this topic, so where to join it is not known. "
                "Give --start-at: the time at which its training data ended, `latest` or `earliest`."
            )
        self._pipeline = pipeline = Pipeline(config, self.model, self.ledger)
        pipeline.watch.resume(Status.read(store).watched)
        self._source = open_source(
            config.kafka, config.log, config.folder, start,
            envelopes=pipeline.reader.needs_envelopes, start_at=config.start_at or "earliest",
        )  # fmt: skip
        self._publisher = Publisher(
            store, config.snapshots, self._source, pipeline, base and Checkpoint(base, position, start)
        )
        self._heartbeat_due = self._complaint_due = 0.0
        settings = self.model.settings
        size, serving = table_bytes(settings) >> 20, table_bytes(settings, serving=True) >> 20
        log.info(
            "Learning %s and serving %s. Tables take %d MiB here, twice while a checkpoint is written, and %d MiB in "
            "each API worker. The store keeps up to %d checkpoints, each as large as what has been learned. "
            "Pending impressions may take %d MiB more",
            ", ".join(settings.models), settings.serve, size, serving,
            config.snapshots.keep_hours + 3, config.join.memory >> 20,
        )  # fmt: skip

    def run(self, stop: threading.Event) -> None:
        """Return when told to stop, or asked to roll back."""
        while not stop.is_set() and not rollback.requested(self._store):
            if self._replaying():
                self._pipeline.watch.times.clear()  # These events are being served already.
            else:
                self._publisher.tick()
            self._beat()
            chunks = self._source.read(0.05)
            for chunk in chunks:
                if letters := self._pipeline.feed(chunk):
                    self._set_aside(letters)
            lag, waiting_for = progress = self._source.progress()
            self._source.hold(self._pipeline.advance(self._source.position(), progress))
            if not chunks and lag and not any(lag.values()) and not waiting_for:
                self._served = 0  # The log no longer has all that was served.
        if not self._replaying():
            self._publisher.tick(final=True)
        self._beat(stopped=True)
        if self._publisher.problem:
            raise LivectrError(
                f"Stopped, but {self._publisher.problem}. The next start replays from the last checkpoint."
            )
        log.info("Stopped with %s events learned", f"{self.model.events_learned:,}")

    def close(self) -> None:
        self._publisher.close()
        self._source.close()

    def _replaying(self) -> bool:
        return self._pipeline.rebuilding or self.ledger.records(self.model.events_learned) < self._served

    def _set_aside(self, letters: list[DeadLetter]) -> None:
        self._source.set_aside(letters)
        if time.monotonic() >= self._complaint_due:
            self._complaint_due = time.monotonic() + 10
            total, last = sum(self.ledger.rejected.values()), letters[-1]
            log.warning("Set aside %s (%s so far): %r", last.origin, f"{total:,}", last.detail)

    def _beat(self, *, stopped: bool = False) -> None:
        if time.monotonic() < self._heartbeat_due and not stopped:
            return
        self._heartbeat_due = time.monotonic() + _HEARTBEAT_SECONDS
        (lag, waiting_for), publisher = self._source.progress(), self._publisher
        status = Status(
            time.time(),
            "stopped" if stopped else "waiting" if waiting_for else "replaying" if self._replaying() else "learning",
            publisher.problem or waiting_for,
            lag,
            publisher.written,
            publisher.failures,
            self._pipeline.watch.report(sum(lag.values()) if lag else None, self.ledger.drifts),
        )
        # A heartbeat with no checkpoint would make a new store look robbed. One that is not written shows by its age.
        with contextlib.suppress(OSError):
            if self._replaying() or publisher.version:
                status.write(self._store)
