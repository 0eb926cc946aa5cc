"""What the join costs: the memory of pending impressions, and throughput against the same events with labels."""

import argparse
import time
from bisect import bisect_left

import psutil

from benchmarks.streams import COUNTS
from livectr.model import Model, warm_up
from livectr_service.config import Config
from livectr_service.learner.ledger import Ledger
from livectr_service.learner.pipeline import Pipeline
from livectr_service.simulator.scenarios import SCENARIOS
from livectr_service.simulator.traffic import Simulator
from livectr_service.sources.base import Chunk, Position, Progress

START, CHUNK, DISTINCT = 1_700_000_000, 5000, 200_000


class Timed:
    """A learner's pipeline, without its source or its snapshots."""

    def __init__(self, **settings):
        config = Config(fields=COUNTS, **settings)
        self.pipeline, self.offset, self.cpu = Pipeline(config, Model(config.model), Ledger()), 0, 0.0

    def feed(self, values):
        offsets = range(self.offset, self.offset + len(values))
        chunk, self.offset = (
            Chunk("log:0", "events", offsets, values, [int(1000 * time.time())] * len(values), [], []),
            offsets.stop,
        )
        started = time.process_time()
        self.pipeline.feed(chunk)
        self.pipeline.advance(Position({}, {"log:0": self.offset}), Progress({"log:0": 1}))
        self.cpu += time.process_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pending", type=int, default=5_000_000)
    parser.add_argument("--events", type=int, default=1_000_000, help="timed, once that many are pending")
    options = parser.parse_args()
    simulator = Simulator(SCENARIOS["criteo-shaped"], seed=11)
    traffic = [simulator.draw(start, CHUNK) for start in range(0, DISTINCT, CHUNK)]
    labelled, rate = [part.events() for part in traffic], options.pending / 660
    warm_up(serving=False)

    print(
        "| Models | Pending impressions | Their memory | Labelled events/s | Joined impressions/s | Cost |\n"
        + "|---" * 6
        + "|"
    )
    for models in (["lr", "poly2", "fm"], ["fm"]):
        plain, joined = Timed(models=models), Timed(models=models)
        for values in labelled:
            plain.feed(values)
            joined.feed(values)
        base, timing, due = psutil.Process().memory_info().rss, False, []
        for start in range(0, options.pending + options.events, CHUNK):
            i = start // CHUNK % len(traffic)
            impressions, clicks = (
                traffic[i]._replace(start=start).raw([START + n / rate for n in range(start, start + CHUNK)])
            )
            if not timing and joined.pipeline.model.events_learned > DISTINCT:
                timing, plain.cpu, joined.cpu, before = True, 0, 0, start
            due = sorted(due + clicks)
            ready = bisect_left(due, (START + (start + CHUNK) / rate,))
            joined.feed(impressions + [click for _, click in due[:ready]])
            del due[:ready]
            if timing:
                plain.feed(labelled[i])
        memory, timed = psutil.Process().memory_info().rss - base, start + CHUNK - before
        print(
            f"| {', '.join(models)} | {joined.pipeline.ledger.join.pending_impressions:,} | {memory / 1e9:.2f} GB "
            f"| {timed / plain.cpu:,.0f} | {timed / joined.cpu:,.0f} | {1 - plain.cpu / joined.cpu:.0%} |"
        )
        del plain, joined


if __name__ == "__main__":
    main()
