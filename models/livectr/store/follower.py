"""Keeps a model's weights up to date with a store."""

import logging
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

from livectr.errors import DamagedError
from livectr.model import Model
from livectr.store.folder import Kind, Store, Version
from livectr.store.snapshot import Header, Snapshot, changes, describe, restore

log = logging.getLogger(__name__)
_LIST_SECONDS = 0.25
T = TypeVar("T")
Step = Callable[[], None]


class Follower:
    """Holds one whole version at a time: the blank `model` until the store has one, and the last good one after."""

    def __init__(self, store: Store, model: Model) -> None:
        self.store, self.model, self.version, self.header = store, model, Version(), describe(model)
        self.damaged: set[tuple[Version, Kind]] = set()
        """Files that could not be read, and that no later version has made good."""
        self._listed = -_LIST_SECONDS

    def catch_up(self) -> None:
        self._listed = -_LIST_SECONDS
        while swap := self.fetch():
            swap()

    def fetch(self) -> Step | None:
        """Read the next version, if there is one, without changing what is served.

        Return the quick step that switches to it, which the caller takes between two predictions.
        """
        newer = self._newer_checkpoints()
        # A new epoch comes first, even if the learner of the old one has written more.
        if step := self._load_newest([version for version in newer if version.epoch > self.version.epoch]):
            return step
        if update := self._update(self.model, self.version.next()):
            return partial(self._switch, self.model, self.version.next(), *update)
        return self._load_newest(newer)

    def _newer_checkpoints(self) -> list[Version]:
        # Only in a bucket can an old learner still be writing.
        if not self.store.remote and time.monotonic() - self._listed < _LIST_SECONDS:
            return []
        versions = self.store.versions("checkpoint")
        self._listed = time.monotonic()
        return [version for version in versions if version > self.version]

    def _load_newest(self, versions: list[Version]) -> Step | None:
        return next(filter(None, map(self._load, reversed(versions))), None)

    def _load(self, version: Version) -> Step | None:
        loaded = self._read(version, "checkpoint", self._open)
        if not loaded:
            return None
        model, header, steps = loaded
        if model is self.model:
            return partial(self._switch, model, version, header, steps)
        while update := self._update(model, version.next()):
            version, (header, steps) = version.next(), update
            for step in steps:
                step()
        return partial(self._switch, model, version, header, ())

    def _open(self, checkpoint: Snapshot) -> tuple[Model, Header, list[Step]]:
        """Under the same settings, as after a restart, take the difference, and do not hold two models at once."""
        if self.version.epoch and checkpoint.header.settings == self.header.settings:
            return self.model, checkpoint.header, list(changes(self.model, checkpoint, replace=True))
        return restore(checkpoint, serving=True), checkpoint.header, []

    def _update(self, model: Model, version: Version) -> tuple[Header, list[Step]] | None:
        """Check the whole of an update before any of it is set."""
        return self._read(version, "update", lambda snapshot: (snapshot.header, list(changes(model, snapshot))))

    def _read(self, version: Version, kind: Kind, use: Callable[[Snapshot], T]) -> T | None:
        if (version, kind) in self.damaged:
            return None
        try:
            with self.store.read(version, kind) as snapshot:
                return use(snapshot)
        except FileNotFoundError:
            return None
        except DamagedError as error:
            log.error("%s", error)
            self.damaged.add((version, kind))
            return None

    def _switch(self, model: Model, version: Version, header: Header, steps: Iterable[Step]) -> None:
        for step in steps:
            step()
        self.model, self.version, self.header = model, version, header
        self.damaged = {file for file in self.damaged if file[0] > version}
