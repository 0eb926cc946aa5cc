"""Compiles every kernel that the service runs, so that a container starts without waiting for the compiler."""

from livectr.model import Model, warm_up
from livectr.settings import ModelSettings
from livectr_service.config import Config
from livectr_service.learner.ledger import Ledger
from livectr_service.learner.pipeline import Pipeline
from livectr_service.sources.base import Chunk, Position, Progress
from livectr_service.sources.kafka.batches import unpack

if __name__ == "__main__":
    warm_up(serving=True)
    warm_up(serving=False)
    unpack([], 0)
    times = range(10**9, 10**9 + 20_000, 10)  # Long enough for windows to close.
    records = [b'{"type":"impression","id":%d,"ts":%d,"features":{"a":1}}' % (ts, ts) for ts in times]
    pipeline = Pipeline(Config.model_construct(), Model(ModelSettings()), Ledger())
    pipeline.feed(Chunk("log:0", "events", range(len(times)), records, [1000 * ts for ts in times], [], []))
    pipeline.advance(Position(), Progress({"log:0": 0}))
    pipeline.snapshot(whole=True)
