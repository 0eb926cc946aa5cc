"""Progressive log loss of livectr at its defaults, beside Vowpal Wabbit and river."""

import argparse
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from benchmarks import streams
from benchmarks.peers import VW_GRID, river_models, river_pass, vw
from benchmarks.tables import table
from livectr.model import Model
from livectr.settings import ModelSettings

SCENARIOS = "additive", "pair-heavy", "rare-clicks", "drifting"
RIVER_MOST = 30_000
"""river's FM takes hours on the long streams, so river runs on the short ones only."""


def ours(stream, **settings):
    model = Model(ModelSettings(fields=stream.fields, **settings))
    with stream.events.open("rb") as lines:
        while records := list(islice(lines, 5000)):
            model.learn(*model.encoder.events(records)[:2])
    assert model.events_learned == stream.size
    return {name: quality.lifetime() for name, quality in model.quality.items()}


def measure(stream):
    with ThreadPoolExecutor(2) as pool:
        grid = dict(zip(VW_GRID, pool.map(lambda options: vw(stream.vw_text, options)[1], VW_GRID), strict=True))
    options = min(grid, key=grid.get)
    figures = ours(stream) | {"ffm": ours(stream, models=["ffm"])["ffm"]}
    loss, best, true = {name: model["log_loss"] for name, model in figures.items()}, grid[options], stream.true_loss
    member = min(loss[name] for name in ("lr", "poly2", "fm"))
    peers = [
        *(stream.name, true, loss["blend"], grid[VW_GRID[0]], best, f"`{options}`", f"{loss['blend'] / best - 1:+.2%}"),
        None if true is None else f"{(loss['blend'] - true) / (best - true):.2f}",
        *(
            river_pass(stream.read(), river_models()[name]) if stream.size <= RIVER_MOST else None
            for name in ("lr", "fm")
        ),
    ]
    singles = [
        *(stream.name, stream.constant_loss, *(loss[name] for name in ("lr", "poly2", "fm", "ffm"))),
        *(f"{loss['blend'] / member - 1:+.2%}", f"{figures['blend']['calibration']:.3f}"),
    ]
    return peers, singles


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with the samples of public click logs")
    parser.add_argument("--seed", type=int, default=2027, help="the defaults were chosen on seed 1")
    parser.add_argument("--sizes", type=int, nargs="*", default=[20_000, 2_000_000])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        results = [measure(stream) for stream in (streams.real(options.data, folder) if options.data else [])]
        results += [
            measure(streams.simulated(s, size, options.seed, folder)) for size in options.sizes for s in SCENARIOS
        ]
    titles = (
        "Stream",
        "True",
        "blend",
        "VW default",
        "VW best",
        "VW's best options",
        "blend against VW best",
        "Excess ratio",
    )
    table((*titles, "river LR", "river FM"), [peers for peers, _ in results])
    titles = (
        "Stream",
        "Base rate",
        "lr",
        "poly2",
        "fm",
        "ffm",
        "blend against its best member",
        "Predicted over observed",
    )
    table(titles, [singles for _, singles in results])


if __name__ == "__main__":
    main()
