"""An impression of several ad slots, in the shape of a rank request, as one impression for each slot."""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Raw
from msgspec.structs import astuple

from livectr.compiled import Ints
from livectr.errors import InputError
from livectr.features.codes import IMPRESSION, MAX_FEATURES
from livectr.features.encoder import Encoder, Parsed
from livectr.features.rows import overlay
from livectr_service.reading.hook import MAX_EVENTS


class Slots:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder, keys = encoder, encoder.settings.keys
        slot = msgspec.defstruct(
            "Slot",
            [("id", str | int), ("features", Raw), ("probability", float | None, None)],
            rename={"features": keys.features, "probability": keys.probability},
        )
        request = msgspec.defstruct(
            "Request",
            [("candidates", Annotated[list[slot], msgspec.Meta(max_length=MAX_EVENTS)]), ("context", Raw, Raw(b"{}"))],  # type: ignore[valid-type]
            rename={"candidates": keys.candidates, "context": keys.context},
        )
        self._decoder = msgspec.json.Decoder(request)
        self._names = keys.candidate, keys.features, keys.probability

    def expand(self, events: Sequence[bytes], parsed: Parsed, chosen: Ints) -> Parsed:
        """Expand the `chosen` of the `parsed` events, each slot with the envelope of its request."""
        problems, contexts, slots, owners = [], [], list[bytes](), list[tuple[int, int]]()
        records = parsed.envelopes["record"][chosen].tolist()
        for request, record in enumerate(records):
            try:
                decoded: Any = self._decoder.decode(events[record])
            except (ValueError, RecursionError) as error:
                problems.append(InputError(str(error)[:200], reason="bad_value", index=record))
                contexts.append(Raw(b"{}"))
                continue
            contexts.append(decoded.context)
            slots += (
                msgspec.json.encode(dict(zip(self._names, astuple(slot), strict=True))) for slot in decoded.candidates
            )
            owners += ((request, i) for i in range(len(decoded.candidates)))

        shared, own = self._encoder.contexts([*contexts, b"{}"]), self._encoder.stream(slots, IMPRESSION, overlay=True)
        keys = self._encoder.settings.keys
        problems += (e.within(keys.context, records[e.index]) for e in shared.problems)
        problems += (
            e.within(f"{keys.candidates}[{owners[e.index][1]}]", records[owners[e.index][0]]) for e in own.problems
        )

        # A request with a bad context has no row, and borrows the next one's. Its slots are dropped with their record.
        requests = np.array(owners, np.int64).reshape(-1, 2)[own.envelopes["record"], 0]
        rows = overlay(shared.rows, np.searchsorted(shared.envelopes["record"], requests), own.rows)
        envelopes = parsed.envelopes[chosen[requests]]
        envelopes["event"], envelopes["slot"] = IMPRESSION, own.envelopes["slot"]
        envelopes["probability"] = own.envelopes["probability"]
        crowded = envelopes["record"][np.diff(rows.starts) > MAX_FEATURES].tolist()
        problems += (InputError(f"more than {MAX_FEATURES:,} features", reason="too_large", index=i) for i in crowded)
        return Parsed(rows, parsed.targets[chosen[requests]], envelopes, problems)
