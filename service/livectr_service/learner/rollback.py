"""Returns a store to a kept version.

Only the store's writer can do that, so the operator leaves a request, which whoever holds the store carries out.
"""

import contextlib
import logging
import time

import msgspec
from msgspec.structs import replace

from livectr.errors import BusyError, DamagedError, LivectrError
from livectr.store.folder import Store, Version
from livectr.store.snapshot import Header, Snapshot
from livectr_service.learner.ledger import Ledger, Status
from livectr_service.sources.base import Position

log = logging.getLogger(__name__)
REQUEST, _FAILED = "rollback.json", "rollback.failed"


class Request(msgspec.Struct):
    version: Version
    replay: bool


def requested(store: Store) -> bool:
    return store.peek(REQUEST) is not None


def roll_back(store: Store, version: Version, *, replay: bool) -> None:
    """Return once the rollback is durable, whether or not a learner is running."""
    store.verify(version, "checkpoint")
    store.remove(_FAILED)
    store.put(REQUEST, msgspec.json.encode(Request(version, replay)))
    log.info("Waiting for the store's writer to roll back")
    while store.get(REQUEST) is not None:
        # Becoming a bucket's writer would oust a learner that is about to do this itself.
        if not store.remote or Status.read(store).overdue:
            with contextlib.suppress(BusyError), store.writing(patience=0.2):
                carry_out(store)
        time.sleep(store.poll_seconds)
    if store.get(_FAILED) is not None:
        raise LivectrError(f"The rollback to {version} failed, and changed nothing. The writer's log says why.")


def carry_out(store: Store) -> None:
    """If a rollback is asked for, make the kept version the first of a new epoch. The caller is the store's writer."""
    if (asked := store.get(REQUEST)) is None:
        return
    try:
        request = msgspec.json.decode(asked, type=Request)
        with store.read(request.version, "checkpoint") as kept:
            ledger = (_replaying if request.replay else _skipping)(kept.header, _newest(store))
            ledger.time = time.time()
            header = replace(kept.header, notes=ledger.notes())
            store.write(store.new_epoch(), "checkpoint", Snapshot(header, dict(kept.arrays)))
    except (DamagedError, OSError, msgspec.DecodeError) as error:
        log.error("Cannot roll back: %s", error)
        store.put(_FAILED, asked)
    else:
        verb = "replaying" if request.replay else "skipping"
        log.warning("Rolled back to version %s, %s the events since", request.version, verb)
    store.remove(REQUEST)


def _replaying(kept: Header, newest: Header) -> Ledger:
    ledger, now = Ledger.of(kept), Ledger.of(newest)
    # A store's first checkpoint has not seen the log yet, so what the log has dropped since would go uncounted.
    read = now.records(newest.events_learned - kept.events_learned) + now.ignored + now.position.missed
    if not ledger.position.offsets and sum(now.position.offsets.values()) == read:
        ledger.position = Position(now.position.logs, dict.fromkeys(now.position.offsets, 0))
    return ledger


def _skipping(kept: Header, newest: Header) -> Ledger:
    # After a rollback with replay, the kept version may have read further than the newest.
    behind, ahead = sorted((kept, newest), key=lambda header: Ledger.of(header).records(header.events_learned))
    ledger, other = Ledger.of(ahead), Ledger.of(behind).position
    if other.logs == ledger.position.logs:
        offsets = {name: max(at, other.offsets.get(name, 0)) for name, at in ledger.position.offsets.items()}
        ledger.position = replace(ledger.position, offsets=other.offsets | offsets)
    ledger.skipped += ahead.events_learned - kept.events_learned
    if ledger.join.pending_clicks:  # Their impressions may be yet to come, and would pass for unclicked.
        ledger.join.doubts.append((ledger.join.frontier, ledger.join.latest))
    ledger.join.abandon()
    return ledger


def _newest(store: Store) -> Header:
    """Return the header of the newest version that anyone may have served."""
    for version, kind in reversed(store.files()):
        with contextlib.suppress(DamagedError), store.read(version, kind) as snapshot:
            return snapshot.header
    raise DamagedError("no snapshot is sound")
