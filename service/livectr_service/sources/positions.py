"""Where reading starts, and what becomes of a stored position when the log is no longer as it was left."""

import logging
import math
from collections.abc import Callable, Collection, Mapping

from msgspec.structs import replace

from livectr.errors import LivectrError
from livectr_service.sources.base import Position, StartAt

logger = logging.getLogger(__name__)

EMBEDDED = "@embedded"
"""The embedded log's name in a position. No Kafka topic can have it."""


def claim(position: Position, names: Collection[str]) -> Position:
    """Return the position at which to open the logs `names`, or refuse one that was reached in any other log."""
    kept = {partition: offset for partition, offset in position.offsets.items() if log_of(partition) in names}
    if others := [partition for partition, offset in position.offsets.items() if offset and partition not in kept]:
        other = log_of(min(others))
        remedy = (
            "Leave the Kafka servers unset" if other == EMBEDDED else f"Set the Kafka servers and the topic {other!r}"
        )
        raise LivectrError(
            f"This store has learned from {_describe(other)}, but is now set to read "
            f"{' and '.join(map(_describe, names))}. {remedy} to carry on, or use a new store."
        )
    return replace(position, logs={name: position.logs[name] for name in position.logs if name in names}, offsets=kept)


def first_offsets(
    start_at: StartAt, spans: Mapping[str, range], find: Callable[[int], Mapping[str, int]]
) -> dict[str, int]:
    """Return where a new store starts. `find` gives each partition's first offset from a time on, or -1 if none."""
    if isinstance(start_at, str):
        return {partition: span.stop if start_at == "latest" else span.start for partition, span in spans.items()}
    # Kafka gives negative times special meanings.
    found = find(max(0, math.ceil(round(start_at.timestamp() * 1000, 3))))
    return {partition: found[partition] if found[partition] in span else span.stop for partition, span in spans.items()}


def reconcile(position: Position, name: str, identity: str, spans: Mapping[str, range]) -> Position:
    """Move `position` to within the offsets that each partition holds, and report every move.

    `identity` is empty for a log that has none, such as a topic on a broker older than Kafka 2.8.
    """
    known = position.logs.get(name)
    offsets, missed = dict(position.offsets), position.missed
    if known and identity and known != identity:
        logger.warning(
            "Reading %s from its start: it was deleted and recreated (its id was %s and is %s)",
            _describe(name),
            known,
            identity,
        )
        offsets = {partition: offset for partition, offset in offsets.items() if log_of(partition) != name}
    for partition, span in spans.items():
        # What had expired before a store first saw the log was never the store's to miss.
        offset = offsets.get(partition, span.start if known is None else 0)
        if offset < span.start:
            missed += span.start - offset
            logger.warning(
                "Missed %d offsets of %s, which were dropped before they were read: continuing at %d instead of %d",
                span.start - offset,
                partition,
                span.start,
                offset,
            )
        elif offset > span.stop:
            logger.error(
                "%s was read up to offset %d but now ends at %d, so it has lost records. Continuing at its end: "
                "nothing is learned twice, and any events written since the loss are skipped",
                partition,
                offset,
                span.stop,
            )
        offsets[partition] = min(max(offset, span.start), span.stop)
    return Position({**position.logs, name: identity}, offsets, missed)


def advance(position: Position, offsets: Mapping[str, int]) -> Position:
    """Return `position` with these partitions at these offsets."""
    return replace(position, offsets={**position.offsets, **offsets})


def log_of(partition: str) -> str:
    return partition.rpartition(":")[0]


def _describe(name: str) -> str:
    return "the embedded log" if name == EMBEDDED else f"the Kafka topic {name!r}"
