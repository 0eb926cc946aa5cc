import argparse
import compileall
import os
import tempfile
from pathlib import Path

from benchmarks.speed import api, estimators, kafka, live, shapes, train
from benchmarks.speed.bench import Bench
from benchmarks.tables import table
from livectr.model import warm_up

PARTS = {part.__name__.rpartition(".")[2]: part for part in (train, estimators, kafka, api, live, shapes)}

parser = argparse.ArgumentParser(description="Runs livectr and its peers side by side, and prints the ratios.")
parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default")
parser.add_argument("--events", type=int, default=2_000_000)
parser.add_argument("--seconds", type=int, default=5, help="of each load test")
parser.add_argument("--seed", type=int, default=2027)
options = parser.parse_args()
os.environ["OPENBLAS_NUM_THREADS"] = "1"
warm_up(serving=False)
for package in ("models", "service"):  # As pip has done for the peers, and does for any install but an editable one.
    compileall.compile_dir(Path(__file__).parents[2] / package, quiet=1)
with tempfile.TemporaryDirectory() as folder:
    bench = Bench(Path(folder), options.events, options.seconds, options.seed)
    for name in options.parts or PARTS:
        PARTS[name].measure(bench)
titles = (
    "Work",
    "Peer",
    "Ours",
    "Theirs",
    "Ratio",
    "Target",
    "Wall ratio",
    "Log loss, ours / theirs",
    "Peak MB, ours / theirs",
)
table(titles, bench.ratios)
table(("Measure", "Result"), bench.facts)
