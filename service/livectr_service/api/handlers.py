"""What each route does.

Scoring never awaits, and versions are switched on the same thread, so a request sees one whole version.
"""

import asyncio
import random
import time
from functools import lru_cache, partial

import numpy as np
from msgspec import UNSET, Raw
from msgspec.json import Decoder
from msgspec.structs import astuple

from livectr.errors import InputError
from livectr.explain import explain
from livectr.features.codes import CLICK
from livectr_service.api import bodies
from livectr_service.api.bodies import RefusedError, decode, invalid
from livectr_service.api.served import Served
from livectr_service.api.traffic import RequestFields
from livectr_service.config import Config
from livectr_service.join.clock import SECOND
from livectr_service.join.join import KIND, ORIGIN
from livectr_service.join.state import PART_BITS
from livectr_service.reading.reader import Reader
from livectr_service.sources.base import BacklogError, Chunk, Sink, UnavailableError

_PREDICT, _RANK = Decoder(bodies.Predict[Raw]), Decoder(bodies.Rank[Raw])
MAX_PAIRS = 50_000_000
"""The pairs of features that one rank request may ask for, which take a few tenths of a second."""
MAX_EVENTS = 100_000
_EVENTS_AT_ONCE = 1000
_FUTURE_SECONDS = 86400
"""Timestamps nearer than this are left to the learner, which knows how far the stream has come."""


class Handlers:
    def __init__(self, served: Served, sink: Sink, config: Config) -> None:
        self._served, self._sink, self._config = served, sink, config
        self._reader = lru_cache(1)(partial(Reader, transform=config.transform))
        self._reader(served.follower.model.encoder)  # A transform that cannot be loaded stops the start.
        self._was_ready, self._fields = False, RequestFields()

    async def predict(self, body: bytes) -> bodies.Prediction:
        """Return the click probability of one set of features."""
        request = decode(_PREDICT, body)
        model, name, version = self._served.named(request.model)
        try:
            probability = model.predict_one(request.features, name)
        except InputError as error:
            raise invalid(error, "features") from None
        if time.monotonic() >= self._fields.due:
            rows = model.encoder.features([request.features])
            self._fields.count(model.encoder, rows, 0, [request.features], self._served.status.watched.field_names)
        return bodies.Prediction(probability, name, version)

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
        if rows.size and time.monotonic() >= self._fields.due:
            row = random.randrange(rows.size)
            documents = context, request.candidates[row].features
            self._fields.count(model.encoder, rows, row, documents, self._served.status.watched.field_names)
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
        reader, now = self._reader(self._served.named(None)[0].encoder), time.time()
        records, problems, clicks = bodies.split_events(body), list[tuple[int, InputError]](), set[int]()
        if len(records) > MAX_EVENTS:
            raise RefusedError(413, f"More than {MAX_EVENTS:,} events in one request.")
        for start in range(0, len(records), _EVENTS_AT_ONCE):
            n = len(values := records[start : start + _EVENTS_AT_ONCE])
            chunk = Chunk("", "events", range(start, start + n), values, [int(now * 1000)] * n, [None] * n, [()] * n)
            batch = reader.read(chunk, reached=int((now + _FUTURE_SECONDS) * SECOND))
            problems += [(start + error.index, error) for error in batch.problems]
            for table in (arrivals.table for arrivals in batch.arrivals if self._config.kafka.click_topic):
                clicks.update((table[table[:, KIND] == CLICK, ORIGIN] >> PART_BITS).tolist())
            await asyncio.sleep(0)  # Predictions go on meanwhile.
        if problems:
            index, first = problems[0]
            bad = [bodies.BadEvent(index, str(error), error.reason) for index, error in problems]
            detail = f"events[{index}]: {first}. {len(bad)} of {len(records)} events are bad, and none was stored."
            raise RefusedError(422, bodies.Problem(detail, first.field, first.reason, bad))
        try:
            await asyncio.to_thread(self._sink.append, [record for i, record in enumerate(records) if i not in clicks])
            if clicks:
                await asyncio.to_thread(self._sink.append, [records[i] for i in sorted(clicks)], "clicks")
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
        """Say whether there is a model to serve, as far on as `ready_events` and `ready_lag` ask. Once is enough."""
        version, most = self._served.named(None)[2], self._config.ready_lag
        if not self._was_ready:
            report = self._served.report()
            if report.events_learned < self._config.ready_events:
                raise RefusedError(503, f"Learned {report.events_learned:,} of {self._config.ready_events:,} events.")
            lag = (
                sum(report.learner.lag.values()) if report.learner.state == "learning" and report.learner.lag else None
            )
            if most is not None and (lag is None or lag > most):
                raise RefusedError(
                    503, f"The learner is {report.learner.state}" + (f", {lag:,} records behind." if lag else ".")
                )
            self._was_ready = True
        return {"status": "ready", "version": version}
