"""Reads a chunk of records. The learner and `POST /v1/events` both do, so they agree on what is bad."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from livectr.compiled import Floats, Ints
from livectr.errors import InputError
from livectr.features import codes
from livectr.features.codes import CLICK, IMPRESSION, LABELLED, OTHER, REQUEST, UNTYPED
from livectr.features.encoder import Encoder, Parsed
from livectr.features.rows import Rows
from livectr_service.join.clock import SECOND, SKEW
from livectr_service.join.join import Arrivals
from livectr_service.join.state import PART_BITS
from livectr_service.reading import hook
from livectr_service.reading.slots import Slots
from livectr_service.sources.base import Chunk

REASONS = (*dict.fromkeys(reason for reason, _ in codes.PROBLEMS.values()), "no_id", "bad_time", "transform")
"""Why a record can be rejected."""
_ASSUMED = {"events": UNTYPED, "impressions": IMPRESSION, "clicks": CLICK}


class Labelled(NamedTuple):
    """Events to learn."""

    rows: Rows
    targets: Floats
    served: Floats
    """The probability that each was served with, or NaN."""


class Batch(NamedTuple):
    """What a chunk holds. A record is used whole or, if any of its events is bad, not at all."""

    labelled: Labelled
    arrivals: list[Arrivals]
    ignored: int
    """Events of other types, and records of which the transform made nothing."""
    problems: list[InputError]
    """One for each bad record, whose `index` is in the chunk."""
    events: Sequence[bytes]
    """As JSON, good and bad."""


class Reader:
    def __init__(self, encoder: Encoder, transform: str | None = None) -> None:
        self.encoder, self._slots, keys = encoder, Slots(encoder), encoder.settings.keys
        self._transform = hook.load_transform(transform) if transform else None
        self._keyed = hook.KEY in (*keys.id, *(keys.click_id or ()))
        self.needs_envelopes = bool(transform or self._keyed)

    def read(self, chunk: Chunk, reached: int = 0) -> Batch:
        """`reached` is the time that the partition has come to. A timestamp may not leap from it into the future."""
        events, records, problems = self.events(chunk)
        parsed = self.encoder.stream(events, _ASSUMED[chunk.role])
        kinds = parsed.envelopes["event"]
        ignored = len(chunk.values) - len(problems) - len(np.unique(records)) if self._transform else 0
        if not problems and not parsed.problems and (kinds == LABELLED).all():
            return Batch(Labelled(parsed.rows, parsed.targets, _served(parsed)), [], ignored, [], events)

        parts = [parsed]
        if len(requests := np.flatnonzero(kinds == REQUEST)):
            parts.append(self._slots.expand(events, parsed, requests))
        recorded = np.array(chunk.times, np.int64)[records] * 1000
        found = [error for part in parts for error in part.problems] + self._unjoinable(parsed, recorded, reached)
        for error in found:
            error.index = int(records[error.index])
            problems.setdefault(error.index, hook.recognise_framing(error, chunk.values[error.index]))
        sound = np.isin(records, list(problems), invert=True)

        kinds = np.where(sound[parsed.envelopes["record"]], kinds, UNTYPED)
        chosen = np.flatnonzero(kinds == LABELLED)
        labelled = Labelled(parsed.rows.take(chosen), parsed.targets[chosen], _served(parsed)[chosen])
        offsets, numbered = np.array(chunk.offsets, np.int64)[records], np.zeros(len(chunk.values), np.int64)
        arrivals = [_arrivals(part, sound, records, offsets, numbered, recorded) for part in parts]
        ignored += int(np.count_nonzero(kinds == OTHER))
        arrivals = [part for part in arrivals if len(part.table)]
        return Batch(labelled, arrivals, ignored, [problems[i] for i in sorted(problems)], events)

    def events(self, chunk: Chunk) -> tuple[Sequence[bytes], Ints, dict[int, InputError]]:
        """Return the events as JSON, the record of each, and the records that the transform failed on."""
        events, records, problems = chunk.values, np.arange(len(chunk.values)), dict[int, InputError]()
        if self._transform:
            transformed, sizes = list[bytes](), np.zeros(len(chunk.values), np.int64)
            for i, (key, headers, value) in enumerate(zip(chunk.keys, chunk.headers, chunk.values, strict=True)):
                try:
                    made = hook.apply(self._transform, key, dict(headers), value)
                except InputError as error:
                    problems[i] = error.within("", i)
                else:
                    transformed += made
                    sizes[i] = len(made)
            events, records = transformed, records.repeat(sizes)
        if self._keyed:
            events = [hook.with_key(event, chunk.keys[i]) for event, i in zip(events, records.tolist(), strict=True)]
        return events, records, problems

    def _unjoinable(self, parsed: Parsed, recorded: Ints, reached: int) -> list[InputError]:
        envelopes, keys = parsed.envelopes, self.encoder.settings.keys
        kinds, roles, events = envelopes["event"], envelopes["roles"], envelopes["record"]
        clicks, whole = kinds == CLICK, (1 << len(keys.id)) - 1
        joined = clicks | (kinds == IMPRESSION) | (kinds == REQUEST)
        nameless = roles // np.where(clicks, codes.CLICK_ID, codes.ID) & whole != whole
        times = np.where(roles & codes.TS, envelopes["ts"], 0) * SECOND
        future = times > np.minimum(recorded[events], time.time() * SECOND) + SKEW
        if future.any():  # A simulation may run ahead of the wall clock, step by step.
            for i in np.flatnonzero(joined).tolist():
                future[i] &= times[i] > reached + SKEW
                reached = reached if future[i] else max(reached, times[i])
        faults = (
            (nameless & ~clicks, " and ".join(keys.id), "no_id", "an impression needs it as its id"),
            (
                nameless & clicks,
                " and ".join(keys.click_id or keys.id),
                "no_id",
                "a click needs it to name its impression",
            ),
            (np.isnan(times), keys.ts, "bad_time", "expected epoch seconds, epoch milliseconds or ISO 8601"),
            (future, keys.ts, "bad_time", f"more than {SKEW // SECOND} s in the future"),
        )
        return [
            InputError(cause, field, reason, event)
            for faulty, field, reason, cause in faults
            for event in events[faulty & joined].tolist()
        ]


def _served(parsed: Parsed) -> Floats:
    served = parsed.envelopes["probability"]
    return np.where((served >= 0) & (served <= 1), served, np.nan).astype(np.float32)


def _arrivals(part: Parsed, sound: Any, records: Ints, offsets: Ints, numbered: Ints, recorded: Ints) -> Arrivals:
    """Pick out the impressions and clicks, and number them within their records, on from `numbered`."""
    kinds = part.envelopes["event"]
    rows = np.flatnonzero(((kinds == IMPRESSION) | (kinds == CLICK)) & sound[part.envelopes["record"]])
    envelopes = part.envelopes[rows]
    events, kinds = envelopes["record"], envelopes["event"]
    own = records[events]
    origins = (offsets[events] << PART_BITS) + numbered[own] + np.arange(len(own)) - np.searchsorted(own, own)
    numbered += np.bincount(own, minlength=len(numbered))
    ids = np.where(kinds == CLICK, envelopes["click_id"], envelopes["id"]) ^ envelopes["slot"]
    times = np.where(
        envelopes["roles"] & codes.TS, np.rint(envelopes["ts"] * SECOND).astype(np.int64), recorded[events]
    )
    amounts = np.column_stack([part.targets[rows, 1], _served(part)[rows]]).view(np.int64)
    return Arrivals(part.rows, np.column_stack([kinds, rows, ids, times, origins, amounts]), recorded[events])
