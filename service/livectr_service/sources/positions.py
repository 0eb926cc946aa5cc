"""What becomes of a stored position when the log is no longer as it was left."""

import logging
from collections.abc import Mapping

from msgspec.structs import replace

from livectr.errors import LivectrError
from livectr_service.sources.base import Position

logger = logging.getLogger(__name__)

EMBEDDED = "@embedded"
"""The embedded log's name in a position. No Kafka topic can have it."""


def claim(position: Position, name: str) -> Position:
    """Return the position at which to open the log `name`, or refuse one that was reached in another log."""
    names = {*position.logs, *(partition.rpartition(":")[0] for partition in position.offsets)}
    if names <= {name}:
        return position
    if not any(position.offsets.values()):
        return Position(missed=position.missed)
    other = min(names - {name})
    remedy = "Leave the Kafka servers unset" if other == EMBEDDED else f"Set the Kafka servers and the topic {other!r}"
    raise LivectrError(
        f"This store has learned from {_describe(other)}, but is now set to read {_describe(name)}. "
        f"{remedy} to carry on, or use a new store."
    )


def reconcile(position: Position, name: str, identity: str, held: Mapping[str, range]) -> Position:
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
        offsets = {}
    for partition, span in held.items():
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
    return Position({name: identity}, offsets, missed)


def advance(position: Position, offsets: Mapping[str, int]) -> Position:
    """Return `position` with these partitions at these offsets."""
    return replace(position, offsets={**position.offsets, **offsets})


def _describe(name: str) -> str:
    return "the embedded log" if name == EMBEDDED else f"the Kafka topic {name!r}"
