"""Compiles every kernel that the service runs, so that a container starts without waiting for the compiler."""

from livectr.model import Model, warm_up
from livectr.settings import ModelSettings
from livectr_service.config import Config
from livectr_service.learner.ledger import Ledger
from livectr_service.learner.pipeline import Pipeline
from livectr_service.sources.base import Chunk, Position, Progress

if __name__ == "__main__":
    warm_up(serving=True)
    warm_up(serving=False)
    # The second impression closes the window of the first.
    records = [b'{"type":"impression","id":%d,"ts":%d,"features":{"a":1}}' % (ts, ts) for ts in (10**9, 11 * 10**8)]
    pipeline = Pipeline(Config.model_construct(), Model(ModelSettings()), Ledger())
    pipeline.feed(Chunk("log:0", "events", range(2), records, [11 * 10**11] * 2, [], []))
    pipeline.advance(Position(), Progress({"log:0": 0}))
    pipeline.snapshot(whole=True)
