"""Holds the service to its promises for longer than the tests do, as real processes on loopback.

    python -m benchmarks.soak [--kills N] [--malformed N] [--events N] [--seed N]

A count of 0 leaves that part out. The first broken promise ends the run with an `AssertionError`.
"""

import argparse
import contextlib
import http.client
import json
import random
import signal
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import psutil

from tests.kafka_broker import JARS, Broker, fetch_jars
from tests.service.learned import PROBE, assert_holds, events, learn, probability, unbroken
from tests.service.running import PATIENCE, Livectr, Process

BATCH = 5000


class Client(http.client.HTTPConnection):
    """One connection, which costs the machine far less a request than httpx does."""

    def __init__(self, service: Process) -> None:
        super().__init__(service.url.removeprefix("http://"), timeout=PATIENCE)

    def call(self, path: str, body: bytes | None = None) -> tuple[int, dict]:
        self.request("GET" if body is None else "POST", path, body)
        reply = self.getresponse()
        return reply.status, json.loads(reply.read())


@contextlib.contextmanager
def repeating(*steps: Callable[[], object]) -> Iterator[None]:
    """Repeat each step in a thread of its own until the block ends, and then raise what any of them raised."""
    done = threading.Event()

    def repeat(step: Callable[[], object]) -> None:
        while not done.wait(0.02):
            step()

    with ThreadPoolExecutor(len(steps)) as pool:
        futures = [pool.submit(repeat, step) for step in steps]
        try:
            yield
        finally:
            done.set()
    for future in futures:
        future.result()


def kills(livectr: Livectr, count: int, chance: random.Random) -> str:
    """Kill the learner under load, mostly while it learns and sometimes while it starts."""
    service, sent = livectr.start("run", "--workers", 2, log__keep_bytes=0), 0
    answers, learned = set[tuple[str, float]](), dict[str, int]()
    asked, probe = Counter[int](), json.dumps({"features": PROBE}).encode()

    def send() -> None:
        nonlocal sent
        service.send(events(sent, sent + 100))
        sent += 100

    def ask() -> None:
        with contextlib.closing(Client(service)) as client:
            (status, reply), (_, report) = client.call("/v1/predict", probe), client.call("/v1/model")
        asked[status] += 1
        answers.add((reply["version"], reply["probability"]))
        learned[report["version"]] = report["events_learned"]

    with repeating(send, ask):
        for number in range(1, count + 1):
            learner, before = service.learner(), sent
            if chance.random() < 0.8:
                service.until(lambda before=before: max(learned.copy().values(), default=0) > before)
            time.sleep(chance.uniform(0, 0.4))
            learner.kill()
            service.until(lambda number=number: service.output.count("ended with status -9") == number)
    send()
    service.reports(events_learned=sent, events_missed=0)
    assert service.stop() == 0
    assert service.output.count(" error: ") == count, service.output
    assert set(asked) == {200}, asked
    assert len(dict(answers)) == len(answers), "One version gave two answers"
    counts = [learned[version] for version in sorted(learned, key=lambda text: tuple(map(int, text.split("-"))))]
    assert counts == sorted(counts), "A later version had learned less"

    model, checked = unbroken(livectr.store), sorted((learned[v], p) for v, p in answers if v in learned)
    for upto, answer in [*checked, (sent, None)]:
        if upto > model.events_learned:
            learn(model, events(model.events_learned, upto))
        assert answer in (None, probability(model)), f"A torn prediction after {upto} events"
    assert_holds(livectr.store, model)
    return (
        f"{count} kills, {sent:,} events learned once each, {asked[200]:,} predictions answered, "
        f"{len(checked):,} versions equal to an unbroken run"
    )


def spoil(event: bytes, chance: random.Random) -> bytes:
    """Return an event that is certain to be bad."""
    value = chance.choice([b"NaN", b"-Infinity", b"1e999", b"01", b"tru", b'"\\x"', b'"\xff"', b"[" * 40 + b"]" * 40])
    cut = chance.randrange(1, len(event))
    return chance.choice(
        [
            event[:cut],
            event[cut:],
            event[:cut] + chance.choice([b"\x00", b"\xff", b"\x1b"]) + event[cut:],
            event + b"}",
            event[:-2] + b',"x":' + value + b"}}",
            b'{"label":' + chance.choice([b"2", b"0.5", b'"maybe"', b"[]"]) + event[10:],
            b'{"weight":' + chance.choice([b"-1", b"0", b"1e30", b'"x"']) + b"," + event[1:],
            b"\xff" + chance.randbytes(cut),
        ]
    )


def malformed(livectr: Livectr, count: int, chance: random.Random) -> str:
    """Put half straight into the log, and send half as requests."""
    good, service = events(0, 1000), livectr.start("run")
    service.send(good)
    for start in range(0, count // 2, BATCH):
        livectr.append([spoil(chance.choice(good), chance) for _ in range(min(BATCH, count // 2 - start))])
    statuses = Counter[int]()
    with contextlib.closing(Client(service)) as client:
        while statuses[422] < count - count // 2:
            bad = spoil(chance.choice(good), chance)
            path, body = chance.choice(
                [
                    ("/v1/events", bad),
                    ("/v1/predict", b'{"features":%b}' % bad),
                    ("/v1/explain", b'{"features":%b}' % bad),
                    ("/v1/rank", b'{"candidates":[{"id":1,"features":%b}]}' % bad),
                ]
            )
            status, reply = client.call(path, body)
            # As features, an event whose only fault is its label or weight is sound.
            assert status == 422 or (status == 200 and path != "/v1/events"), (path, body, status, reply)
            statuses[status] += 1
    service.reports(events_learned=len(good), events_rejected=count // 2)
    assert service.stop() == 0
    assert " error: " not in service.output, service.output
    assert_holds(livectr.store, unbroken(livectr.store, good))
    return f"{count // 2:,} events set aside, requests by status {dict(statuses)}, weights unchanged"


def growth(livectr: Livectr, count: int, chance: random.Random) -> str:
    """Learn ids that never repeat, with the default tables, and compare the last quarter with those before it."""
    livectr.settings = {"store": livectr.store.folder, "port": 0}
    service = livectr.start("run", snapshots__checkpoint_seconds=5, snapshots__keep_hours=0)
    template = b'{"label":%d,"features":{"user":"u%d","ad":"a%d","page":"p%d","site":"s%d"}}'
    peaks, sent = {"memory": [0] * 4, "disk": [0] * 4}, 0

    def measure() -> None:
        with contextlib.suppress(FileNotFoundError, psutil.NoSuchProcess):
            now = {
                "memory": sum(child.memory_info().rss for child in service.children()),
                "disk": sum(path.stat().st_size for path in livectr.store.folder.rglob("*")),
            }
            for name, quarters in peaks.items():
                quarters[4 * sent // count] = max(quarters[4 * sent // count], now[name] >> 20)

    service.reports(lambda report: report["version"] != "0-0")
    with repeating(measure):
        for sent in range(0, count, BATCH):
            ids = range(sent, min(sent + BATCH, count))
            service.send([template % (chance.random() < 0.15, n, n, n, n % 100) for n in ids])
            service.reports(lambda report, sent=sent: report["events_learned"] >= sent - 50 * BATCH)
        service.reports(events_learned=count)
    assert service.stop() == 0
    result = f"{count:,} events, peak MiB by quarter {peaks}"
    assert all(quarters[3] <= 1.15 * max(quarters[:3]) for quarters in peaks.values()), f"Still growing: {result}"
    return result


def run(name: str, part: Callable[[Livectr, int, random.Random], str], count: int, seed: int) -> None:
    if not count:
        return
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack, Livectr(Path(folder)) as livectr:
        if name.endswith("Kafka"):
            if not JARS.exists():
                fetch_jars()
            broker = Broker(Path(folder))
            stack.callback(broker.stop)
            broker.start()
            livectr.use_kafka(broker)
        started = time.monotonic()
        result = part(livectr, count, random.Random(f"{name} {seed}"))
        print(f"{name}: {result} ({time.monotonic() - started:.0f} s)", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=200, help="half on each source")
    parser.add_argument("--malformed", type=int, default=100_000, help="half events and half requests")
    parser.add_argument("--events", type=int, default=20_000_000, help="too few end before the tables and log are full")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the services are stopped too.
    with ProcessPoolExecutor(1) as beside:  # Most of a kill's time is the next learner's start, on one core.
        on_kafka = beside.submit(run, "kills, Kafka", kills, options.kills // 2, options.seed)
        run("kills, embedded log", kills, options.kills - options.kills // 2, options.seed)
        on_kafka.result()
    run("malformed", malformed, options.malformed, options.seed)
    run("growth", growth, options.events, options.seed)


if __name__ == "__main__":
    main()
