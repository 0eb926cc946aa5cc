"""One API worker beside a hand-written one, under load from wrk on loopback."""

import json
import pickle
import sys
from itertools import islice
from pathlib import Path

from benchmarks.peers import river_models, run, vw
from benchmarks.speed.bench import FM8, LIVECTR, Rate, serving
from livectr_service.simulator.scenarios import SCENARIOS
from livectr_service.simulator.traffic import Simulator

PEER = (
    sys.executable,
    "-m",
    "uvicorn",
    "benchmarks.speed.peer_server:app",
    "--no-access-log",
    "--no-proxy-headers",
    "--no-server-header",
)
OF_THE_AD = [f"C{i}" for i in range(19, 27)]
"""A candidate has these eight fields, and the context the other 31."""


def bodies(bench, candidates=None):
    """Write requests made of events that no model has learned."""
    traffic = Simulator(SCENARIOS["criteo-shaped"], bench.seed).draw(bench.events, 20_000)
    events = list(map(json.loads, traffic.features()))
    requests = [{"features": features} for features in events]
    if candidates:
        ads = [
            {"id": str(i), "features": {name: event.pop(name) for name in OF_THE_AD}} for i, event in enumerate(events)
        ]
        requests = [
            {"context": events[i], "candidates": ads[i : i + candidates]} for i in range(0, len(ads), candidates)
        ]
    (path := bench.new_path()).write_text(
        "".join(json.dumps(request, separators=(",", ":")) + "\n" for request in requests)
    )
    return path


def load(server, route, file, seconds, connections=4):
    """Return the rate, and the median and 99th percentile of latency in milliseconds."""
    script, cpu = Path(__file__).with_name("load.lua"), server.cpu
    done = run(
        "wrk",
        "-t1",
        f"-c{connections}",
        f"-d{seconds}",
        "--timeout",
        "30s",
        "-s",
        script,
        server.url + route,
        "--",
        file,
    )
    figures = json.loads(done.output.splitlines()[-1])
    assert not figures["errors"], done.output
    rate = Rate(
        figures["requests"] / (server.cpu - cpu), figures["requests"] / figures["seconds"], None, max(server.peaks)
    )
    return rate, figures["p50"], figures["p99"]


def loads(bench, command, requests, title=None, **environment):
    with serving(*command, **environment) as server:
        results = {}
        for name, (route, file) in requests.items():
            load(server, route, file, 1)
            results[name], p50, p99 = load(server, route, file, bench.seconds)
            if title:
                bench.note(
                    f"{name}, {title}, 4 connections",
                    f"{results[name].wall:,.0f} requests/s, p50 {p50:.2f} ms, p99 {p99:.2f} ms",
                )
        return results


def measure(bench):
    predict = {"`/v1/predict`": ("/v1/predict", bodies(bench))}
    ranks = {f"`/v1/rank` of {n:,}": ("/v1/rank", bodies(bench, n)) for n in (100, 1000)}
    explain = {"`/v1/explain`": ("/v1/explain", predict["`/v1/predict`"][1])}
    fm = loads(bench, (LIVECTR, "serve", "--store", bench.trained(FM8)), predict | ranks, "FM k=8")
    blend = loads(bench, (LIVECTR, "serve", "--store", bench.store), predict | ranks | explain, "the blend")

    files, river = {options: bench.new_path() for options in ("", "-q ff", "river")}, river_models()["fm"]
    for options in ("", "-q ff"):
        vw(bench.whole.vw_text, f"{options} -f {files[options]}")
    for x, y in islice(bench.head.read(), 1000):
        river.learn_one(x, y)
    files["river"].write_bytes(pickle.dumps(river))
    lr, pairs = (loads(bench, PEER, predict | ranks, PEER="vw", MODEL=str(files[options])) for options in ("", "-q ff"))
    river = loads(bench, PEER, predict, PEER="river", MODEL=str(files["river"]))

    for name in predict:
        bench.compare(f"{name}, FM k=8", "FastAPI, pydantic and VW's LR", fm[name], lr[name], 2)
        bench.compare(f"{name}, FM k=8", "the same with river FM", fm[name], river[name], 10)
        bench.compare(f"{name}, the blend", "the same with VW `-q`", blend[name], pairs[name], 2)
    for name in ranks:
        bench.compare(f"{name}, FM k=8", "the same with VW's LR", fm[name], lr[name], 10)
        bench.compare(f"{name}, the blend", "the same with VW `-q`", blend[name], pairs[name], 10)
