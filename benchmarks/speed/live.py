"""The whole service on its embedded log: freshness, the cost of updates to requests, start-up and memory."""

import contextlib
import shutil
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np

from benchmarks.peers import run
from benchmarks.speed.api import PEER, bodies, load
from benchmarks.speed.bench import FM8, LIVECTR, serving
from livectr_service.simulator.scenarios import SCENARIOS
from livectr_service.simulator.traffic import Simulator

TICK = 0.02


def report(client):
    return client.get("/v1/model").json()


def freshness(url, batches):
    """Send a batch each tick. Return how long after its sending each was first seen in the served version."""
    with httpx.Client(base_url=url) as client:
        learned, size, sent, seen = report(client)["events_learned"], batches[0].count(b"\n") + 1, [], []
        started = time.perf_counter()
        while len(seen) < len(batches):
            assert time.perf_counter() < started + len(batches) * TICK + 60
            if len(sent) < len(batches):
                sent.append(time.perf_counter())
                client.post("/v1/events", content=batches[len(sent) - 1]).raise_for_status()
            if len(sent) % 2 == 0 or len(sent) == len(batches):
                seen += [time.perf_counter()] * ((report(client)["events_learned"] - learned) // size - len(seen))
            time.sleep(max(0.002, started + len(sent) * TICK - time.perf_counter()))
    return np.subtract(seen, sent)


def written(server):
    return sum(process.io_counters().write_chars for process in server.processes[-1:])


def under_load(bench, title, trained, settings, rate):
    store, requests, seconds, size = bench.new_path(), bodies(bench), 2 * bench.seconds, round(rate * TICK)
    events = Simulator(SCENARIOS["criteo-shaped"], bench.seed).draw(2 * bench.events, 2 * rate * seconds).events()
    batches = [b"\n".join(events[i : i + size]) for i in range(0, len(events), size)]
    shutil.copytree(trained, store)
    config = bench.config(settings)
    with contextlib.ExitStack() as stack:
        started = time.perf_counter()
        server = stack.enter_context(serving(LIVECTR, "run", "-c", config, "--store", store))
        client, pool = map(stack.enter_context, (httpx.Client(base_url=server.url), ThreadPoolExecutor(1)))
        while report(client)["learner"]["state"] != "learning":
            time.sleep(0.05)
        restart = time.perf_counter() - started
        replica, frozen = (stack.enter_context(serving(LIVECTR, "serve", "--store", s)) for s in (store, trained))
        time.sleep(3)
        _, _, quiet = load(replica, "/v1/predict", requests, seconds)
        sending = pool.submit(freshness, server.url, batches[: len(batches) // 2])
        _, _, crowded = load(frozen, "/v1/predict", requests, seconds)
        sending.result()
        before, delays = written(server), pool.submit(freshness, server.url, batches[len(batches) // 2 :])
        _, p50, p99 = load(replica, "/v1/predict", requests, seconds)
        middle, worst = np.quantile(delays.result(), [0.5, 0.99])
        title = f"{title} at {rate:,} events/s"
        bench.note(f"From event to served model, {title}", f"p50 {middle:.2f} s, p99 {worst:.2f} s")
        bench.note(
            f"`/v1/predict` meanwhile, {title}",
            f"p50 {p50:.2f} ms, p99 {p99:.2f} ms: {p99 / crowded:.1f}x that of a worker that applies no updates, and "
            f"{p99 / quiet:.1f}x that with no events at all",
        )
        bench.note(f"Written by the learner, {title}", f"{(written(server) - before) / seconds / 1e6:.1f} MB/s")
        if not settings:
            size = max(file.stat().st_size for file in store.glob("snapshots/*")) / 1e6
            bench.note(
                f"`run` from a checkpoint of {size:.0f} MB",
                f"serving after {server.startup:.1f} s, learning after {restart:.1f} s",
            )
            resident = replica.processes[-1].memory_info().rss / 1e6
            bench.note("Memory of an API worker, defaults", f"{resident:.0f} MB, at most {max(replica.peaks):.0f} MB")
            bench.note("Memory of the learner, defaults", f"at most {max(server.peaks):.0f} MB")
        cpu, accepted = server.cpu, len(events)
        for i in range(0, len(events), 1000):
            client.post("/v1/events", content=b"\n".join(events[i : i + 1000])).raise_for_status()
        while sum(report(client)["learner"]["lag"].values()) or report(client)["age_seconds"] < 1:
            time.sleep(0.1)
        bench.note(
            f"`/v1/events` to snapshot, {title.partition(' at')[0]}, 1,000 a request",
            f"{accepted / (server.cpu - cpu):,.0f} events/s",
        )


def startup(*command, **environment):
    def once():
        with serving(*command, **environment) as server:
            return server.startup

    return statistics.median(once() for _ in range(3))


def measure(bench):
    under_load(bench, "FM k=8", bench.trained(FM8), FM8, 10_000)
    under_load(bench, "the blend", bench.store, {}, 1000)
    bare = startup(*PEER, PEER="none")
    for title, store in (("a new store", bench.new_path()), ("the trained default store", bench.store)):
        ours = startup(LIVECTR, "serve", "--store", store)
        bench.note(f"`serve` ready, on {title}", f"{ours:.2f} s, {ours / bare:.1f}x a bare FastAPI app")
    bench.note("`livectr --help`", f"{min(run(LIVECTR, '--help').wall for _ in range(3)):.2f} s")
