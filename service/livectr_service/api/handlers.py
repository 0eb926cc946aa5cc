"""What each route does.

Scoring never awaits, and versions are switched on the same thread, so a request sees one whole version.
"""

import asyncio

import numpy as np
from msgspec import UNSET, Raw
from msgspec.json import Decoder
from msgspec.structs import astuple

from livectr.errors import InputError
from livectr.explain import explain
from livectr_service.api import bodies
from livectr_service.api.bodies import RefusedError, decode, invalid
from livectr_service.api.served import Served
from livectr_service.sources.base import BacklogError, Sink, UnavailableError

_PREDICT, _RANK = Decoder(bodies.Predict[Raw]), Decoder(bodies.Rank[Raw])
MAX_PAIRS = 50_000_000
"""The pairs of features that one rank request may ask for, which take a few tenths of a second."""
MAX_EVENTS = 100_000
_EVENTS_AT_ONCE = 1000


class Handlers:
    def __init__(self, served: Served, sink: Sink) -> None:
        self._served, self._sink = served, sink

    async def predict(self, body: bytes) -> bodies.Prediction:
        """Return the click probability of one set of features."""
        request = decode(_PREDICT, body)
        model, name, version = self._served.named(request.model)
        try:
            rows = model.encoder.features([request.features])
        except InputError as error:
            raise invalid(error, "features") from None
        return bodies.Prediction(model.predict(rows, name).item(), name, version)

    async def rank(self, body: bytes) -> bodies.Ranking:
        """Score each candidate as the context's fields overridden by its own, and return them best first."""
        request = decode(_RANK, body)
        model, name, version = self._served.named(request.model)
        context = b"{}" if request.context is UNSET else request.context
        try:
            rows = model.encoder.candidates(context, [candidate.features for candidate in request.candidates])
        except InputError as error:
            raise invalid(error, f"candidates[{error.index - 1}].features" if error.index else "context") from None
        if rows.pairs() > MAX_PAIRS:
            raise invalid(InputError(f"more than {MAX_PAIRS:,} pairs of features to score", "candidates", "too_large"))
        probabilities = model.predict(rows, name)
        order = np.argsort(-probabilities, kind="stable")[: request.top_k and min(request.top_k, rows.size)]
        ids = [request.candidates[i].id for i in order.tolist()]
        return bodies.Ranking(list(map(bodies.Ranked, ids, probabilities[order].tolist())), name, version)

    async def explain(self, body: bytes) -> bodies.Explained:
        """Take a prediction apart: the bias, the features, the pairs and the rest sum to the logit."""
        request = decode(_PREDICT, body)
        model, name, version = self._served.named(request.model)
        try:
            return bodies.Explained(*astuple(explain(model, bytes(request.features), name)), name, version)  # type: ignore[call-arg]
        except InputError as error:
            raise invalid(error, "features") from None

    async def events(self, body: bytes) -> bodies.Accepted:
        """Take one event, an array or JSON Lines. Reply once all are durable. If any is bad, store none."""
        encoder = self._served.named(None)[0].encoder
        records, problems = bodies.split_events(body), list[tuple[int, InputError]]()
        if len(records) > MAX_EVENTS:
            raise RefusedError(413, f"More than {MAX_EVENTS:,} events in one request.")
        for start in range(0, len(records), _EVENTS_AT_ONCE):
            problems += [
                (start + e.index, e) for e in encoder.events(records[start : start + _EVENTS_AT_ONCE]).problems
            ]
            await asyncio.sleep(0)  # Predictions go on meanwhile.
        if problems:
            index, first = problems[0]
            bad = [bodies.BadEvent(index, str(error), error.reason) for index, error in problems]
            detail = f"events[{index}]: {first}. {len(bad)} of {len(records)} events are bad, and none was stored."
            raise RefusedError(422, bodies.Problem(detail, first.field, first.reason, bad))
        try:
            await asyncio.to_thread(self._sink.append, records)
        except UnavailableError as error:
            raise RefusedError(429 if isinstance(error, BacklogError) else 503, str(error), retry_after="1") from None
        return bodies.Accepted(len(records))

    async def model(self, _: bytes) -> bodies.ModelReport:
        """Describe the version being served, and the learner."""
        return self._served.report()

    async def health(self, _: bytes) -> dict[str, str]:
        """Answer for as long as the process lives."""
        return {"status": "ok"}

    async def ready(self, _: bytes) -> dict[str, str]:
        """Say whether there is a model to serve. A new store's blank one counts."""
        return {"status": "ready", "version": self._served.named(None)[2]}
