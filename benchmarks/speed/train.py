"""`livectr train` beside Vowpal Wabbit's command line and river."""

import json
from functools import partial
from itertools import islice

import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet

from benchmarks.peers import river_models, river_pass, run, vw, vw_loss
from benchmarks.speed.bench import FM8, HEAD, LIVECTR, Rate, marginal, timed
from livectr.model import Model
from livectr.settings import ModelSettings


def alone(name):
    return {"models": [name], "serve": name}


def best(command, stream):
    """A short run is repeated, as it may have had kernels to compile or a file to fetch from the disk."""
    first = command(stream)
    return first if first.cpu > 13 else min(first, command(stream), key=lambda done: done.cpu)


def ours(bench, settings, suffix=".jsonl"):
    def train(stream):
        options = "--json", "-c", bench.config(settings), "--store", bench.new_path()
        return run(LIVECTR, "train", stream.events.with_suffix(suffix), *options)

    head, whole = best(train, bench.head), best(train, bench.whole)
    report = json.loads(whole.output[whole.output.index("{\n") :])
    assert report["events_learned"] == bench.events
    return marginal(whole, head, bench.events - HEAD, report["models"][report["served"]]["log_loss"])


def theirs(bench, file, options):
    head, whole = (best(lambda stream: vw(getattr(stream, file), options)[0], s) for s in (bench.head, bench.whole))
    loss = vw_loss(whole)
    return marginal(whole, head, bench.events - HEAD, loss)


def against_river(bench, name, rate, settings, count, target):
    """river learns a short stretch from dicts already made, and both log losses are for that stretch."""
    events, model = list(islice(bench.head.read(), count)), Model(ModelSettings(fields=bench.head.fields, **settings))
    model.learn(*model.encoder.events(bench.head.events.read_bytes().splitlines()[:count])[:2])
    peer = river_models()[name]
    peer_rate = timed(lambda: [peer.learn_one(x, y) for x, y in events], count, river_pass(events, peer.clone()))
    work = f"`train`, {name.upper()} k={peer.n_factors}"
    bench.compare(
        work, f"river {name.upper()}", rate._replace(loss=model.quality[name].lifetime()["log_loss"]), peer_rate, target
    )


def ffm_kernel(bench):
    model, seconds = Model(ModelSettings(fields=bench.whole.fields, **alone("ffm"))), [0, 0]
    learning = model.learners["ffm"].learning

    def counted(call):
        rate = timed(call, 1)
        seconds[:] = seconds[0] + 1 / rate.cpu, seconds[1] + 1 / rate.wall

    model.learners["ffm"].learning = lambda *arguments: partial(counted, learning(*arguments))
    with bench.whole.events.open("rb") as lines:
        while records := list(islice(lines, 2000)):
            model.learn(*model.encoder.events(records)[:2])
    return Rate(bench.events / seconds[0], bench.events / seconds[1], model.quality["ffm"].lifetime()["log_loss"])


def write_tables(stream):
    fields = pa.struct([(f"I{i}", pa.int64()) for i in range(1, 14)] + [(f"C{i}", pa.string()) for i in range(1, 27)])
    options = pa.json.ParseOptions(pa.schema([("label", pa.int64()), ("features", fields)]))
    table = pa.json.read_json(stream.events, parse_options=options).flatten()
    table = table.rename_columns([name.removeprefix("features.") for name in table.column_names])
    pa.csv.write_csv(table, stream.events.with_suffix(".csv"), pa.csv.WriteOptions(quoting_style="none"))
    pa.parquet.write_table(table, stream.events.with_suffix(".parquet"), row_group_size=100_000)


def measure(bench):
    text, as_json, pairs = (
        theirs(bench, *how) for how in (("vw_text", ""), ("vw_json", "--json"), ("vw_text", "-q ff"))
    )
    lr = ours(bench, alone("lr"))
    bench.compare("`train`, LR", "VW `--json`", lr, as_json, 3)
    bench.compare("`train`, LR", "VW on its own text", lr, text, 2)
    bench.compare("`train`, Poly2", "VW `-q` on text", ours(bench, alone("poly2")), pairs, 3)
    bench.compare("`train`, FM k=8", "VW's LR, `--json`", fm := ours(bench, FM8), as_json, 2)
    against_river(bench, "fm", fm, FM8, 1500, 500)
    against_river(bench, "ffm", ours(bench, alone("ffm")), alone("ffm"), 300, 2000)
    bench.compare("FFM kernel alone, k=4", "VW's LR on text", ffm_kernel(bench), text, 1)
    bench.compare("`train`, the default blend", "VW `-q` on text", blend := ours(bench, {}), pairs, 2)
    short = run(LIVECTR, "train", bench.head.events), vw(bench.head.vw_text, "-q ff")[0]
    bench.note(
        f"`train` on {HEAD:,} events, with start-up", f"{short[0].wall:.1f} s, and VW `-q` {short[1].wall:.1f} s"
    )
    write_tables(bench.head)
    write_tables(bench.whole)
    for name, suffix in (("CSV", ".csv"), ("Parquet", ".parquet")):
        bench.compare(f"`train` from {name}, the blend", "our JSON Lines", ours(bench, {}, suffix), blend, 0.7)
        bench.compare(f"`train` from {name}, LR", "our JSON Lines", ours(bench, alone("lr"), suffix), lr, 0.7)
