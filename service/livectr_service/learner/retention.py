"""Bounds the store's disk use."""

import contextlib

from livectr.errors import DamagedError
from livectr.store.folder import Store, Version
from livectr_service.learner.ledger import Ledger
from livectr_service.learner.rollback import REQUEST


def prune(store: Store, fallback: Version, keep_hours: int) -> None:
    """Keep all since `fallback`, the last sound checkpoint but one, and the first checkpoint of each recent hour.

    Only hours that have a checkpoint count, so a pause in the stream never costs the last good version.
    """
    if store.get(REQUEST) is not None:  # It may name any checkpoint.
        return
    for version in store.versions("update"):
        if version <= fallback:
            store.delete(version, "update")
    checkpoints, firsts = store.versions("checkpoint"), dict[float, Version]()
    for version in checkpoints:
        with contextlib.suppress(DamagedError), store.read(version, "checkpoint") as snapshot:
            firsts.setdefault(Ledger.of(snapshot.header).time // 3600, version)
    hourly = list(firsts.values())[-keep_hours - 1 :] if keep_hours else []
    for version in checkpoints:
        if version < fallback and version not in hourly:
            store.delete(version, "checkpoint")
