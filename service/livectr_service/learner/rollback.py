"""Returns a store to a kept version.

Only the store's writer can do that, so the operator leaves a request, which whoever holds the store carries out.
"""

import contextlib
import logging
import time
from pathlib import Path

import msgspec

from livectr.errors import BusyError, DamagedError, LivectrError
from livectr.store.folder import Store, Version
from livectr.store.snapshot import Snapshot
from livectr_service.learner.ledger import Ledger, replace_file

log = logging.getLogger(__name__)


class Request(msgspec.Struct):
    version: Version
    replay: bool


def request_file(store: Store) -> Path:
    return store.folder / "rollback.json"


def roll_back(store: Store, version: Version, *, replay: bool) -> None:
    """Return once the rollback is durable, whether or not a learner is running."""
    store.verify(version, "checkpoint")
    replace_file(request_file(store), msgspec.json.encode(Request(version, replay)))
    log.info("Waiting for the store's writer to roll back")
    while request_file(store).exists():
        with contextlib.suppress(BusyError), store.writing(patience=0.2):
            carry_out(store)
    with store.read(store.versions("checkpoint")[-1], "checkpoint") as newest:
        if Ledger.of(newest.header).rolled_back_to != str(version):
            raise LivectrError(f"The rollback to {version} failed. The learner's log says why.")


def carry_out(store: Store) -> None:
    """If a rollback is asked for, make the kept version the first of a new epoch. The caller is the store's writer."""
    if not request_file(store).exists():
        return
    request = msgspec.json.decode(request_file(store).read_bytes(), type=Request)
    try:
        with store.read(request.version, "checkpoint") as kept:
            ledger = Ledger.of(kept.header)
            if not request.replay:
                ledger, learned = _newest(store)
                ledger.skipped = ledger.records(learned) - sum(ledger.rejected.values()) - kept.header.events_learned
            ledger.time, ledger.rolled_back_to = time.time(), str(request.version)
            header = msgspec.structs.replace(kept.header, notes=ledger.notes())
            store.write(store.new_epoch(), "checkpoint", Snapshot(header, dict(kept.arrays)))
        log.warning(
            "Rolled back to version %s, %s the events since",
            request.version,
            "replaying" if request.replay else "skipping",
        )
    except (DamagedError, OSError) as error:
        log.error("Cannot roll back to version %s: %s", request.version, error)
    request_file(store).unlink()


def _newest(store: Store) -> tuple[Ledger, int]:
    """Return the ledger, and the events learned, of the newest version that anyone may have served."""
    for version, kind in sorted(store.files(), reverse=True):
        with contextlib.suppress(DamagedError), store.read(version, kind) as snapshot:
            return Ledger.of(snapshot.header), snapshot.header.events_learned
    raise DamagedError("no snapshot is sound")
