"""Finds where to carry on from."""

import contextlib
import logging
from typing import NamedTuple

from livectr.errors import DamagedError, LivectrError
from livectr.model import Model
from livectr.settings import ModelSettings
from livectr.store.fit import fit
from livectr.store.folder import Store, Version
from livectr.store.snapshot import restore
from livectr_service.learner.ledger import HEARTBEAT, Ledger, Status

log = logging.getLogger(__name__)


class Recovered(NamedTuple):
    model: Model
    ledger: Ledger
    checkpoint: Version | None = None
    served: int = 0
    """How many records the API's model may already hold. Until the replay gets there, nothing is published."""


def recover(store: Store, wanted: ModelSettings) -> Recovered:
    """Load the newest sound checkpoint. Start from scratch only in a store that has never had a snapshot."""
    checkpoints, updates = store.versions("checkpoint"), store.versions("update")
    if not checkpoints and not updates and store.get(HEARTBEAT) is None:
        log.info("Starting a new model in %s", store)
        return Recovered(Model(wanted), Ledger())
    for damaged, version in enumerate(reversed(checkpoints)):
        try:
            with store.read(version, "checkpoint") as snapshot:
                model, ledger = restore(snapshot, fit(wanted, snapshot.settings)), Ledger.of(snapshot.header)
        except DamagedError as error:
            log.error("%s. Falling back to the checkpoint before it", error)
            continue
        log.info("Continuing from version %s, with %s events learned", version, f"{model.events_learned:,}")
        ledger.damaged_snapshots += damaged
        if not damaged and ((updates and updates[-1].epoch > version.epoch) or _last_begun(store) > ledger.time):
            log.error("The checkpoints after version %s are missing. Replaying what they held", version)
            ledger.damaged_snapshots += 1
        return Recovered(model, ledger, version, _served(store, [update for update in updates if update > version]))
    raise LivectrError(
        f"{store} has been learned in, but has no sound checkpoint left. Restore one from a backup, "
        "or use a new store to start from scratch."
    )


def _last_begun(store: Store) -> float:
    """Return when the last checkpoint that the heartbeat knows of was begun."""
    written = Status.read(store).written.get("checkpoint")
    return written.time - written.seconds if written else 0


def _served(store: Store, updates: list[Version]) -> int:
    for version in reversed(updates):
        with contextlib.suppress(DamagedError), store.read(version, "update") as snapshot:
            return Ledger.of(snapshot.header).records(snapshot.header.events_learned)
    return 0
