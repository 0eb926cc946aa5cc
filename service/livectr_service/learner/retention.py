"""Bounds the store's disk use."""

import contextlib
import time

from livectr.errors import DamagedError
from livectr.store.folder import Store, Version
from livectr_service.learner.ledger import Ledger


def prune(store: Store, fallback: Version, keep_hours: int) -> None:
    """Keep all since `fallback`, the last sound checkpoint but one, and each recent hour's first checkpoint."""
    for version in store.versions("update"):
        if version <= fallback:
            store.delete(version, "update")
    now, hours = time.time() // 3600, set[float]()
    for version in store.versions("checkpoint"):
        hour = None
        with contextlib.suppress(DamagedError), store.read(version, "checkpoint") as snapshot:
            hour = Ledger.of(snapshot.header).time // 3600
        if hour is not None and hour not in hours and keep_hours and now - hour <= keep_hours:
            hours.add(hour)
        elif version < fallback:
            store.delete(version, "checkpoint")
