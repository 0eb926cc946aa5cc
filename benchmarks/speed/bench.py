"""What the parts share: the events, livectr's processes, and the results."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil

from benchmarks import streams
from benchmarks.peers import peak, run
from benchmarks.tables import row

LIVECTR = Path(sys.executable).with_name("livectr")
HEAD = 25_000
"""A command's start-up is what it costs on this many events, and is taken off its cost on all of them."""
FM8 = {"models": ["fm"], "serve": "fm", "fm": {"k": 8, "bits": 22}}


class Rate(NamedTuple):
    """Events or requests a second of CPU time, over all of a contestant's processes, and of wall time."""

    cpu: float
    wall: float
    loss: float | None = None
    megabytes: float | None = None


def marginal(whole, head, events, loss=None):
    return Rate(events / (whole.cpu - head.cpu), events / (whole.wall - head.wall), loss, whole.megabytes)


def timed(function, count, loss=None):
    cpu, wall = time.process_time(), time.perf_counter()
    function()
    return Rate(count / (time.process_time() - cpu), count / (time.perf_counter() - wall), loss)


class Bench:
    def __init__(self, folder, events, seconds, seed):
        self.folder, self.events, self.seconds, self.seed = folder, events, seconds, seed
        self.ratios, self.facts, self._names = [], [], 0

    @cached_property
    def whole(self):
        return streams.simulated("criteo-shaped", self.events, self.seed, self.folder)

    @cached_property
    def head(self):
        return streams.simulated("criteo-shaped", HEAD, self.seed, self.folder)

    @cached_property
    def store(self):
        """A store with the default models, trained on all the events."""
        return self.trained({})

    def trained(self, settings):
        run(LIVECTR, "train", self.whole.events, "-c", self.config(settings), "--store", store := self.new_path())
        return store

    def new_path(self):
        self._names += 1
        return self.folder / f"{self._names}"

    def config(self, settings):
        """Write a config in which, as for the peers, counts are in buckets and all else is a category."""
        fields = streams.COUNTS | {f"C{i}": "category" for i in range(1, 27)}
        flat = {}
        for name, value in (settings | {"fields": fields}).items():
            flat |= (
                {f"{name}.{key}": inner for key, inner in value.items()} if isinstance(value, dict) else {name: value}
            )
        path = self.new_path().with_suffix(".toml")
        path.write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in flat.items()))
        return path

    def compare(self, work, peer, ours, theirs, target):
        def both(part, spelling):
            values = getattr(ours, part), getattr(theirs, part)
            return (
                " / ".join("-" if value is None else format(value, spelling) for value in values) if any(values) else ""
            )

        ratios = (ours.cpu / theirs.cpu, ours.wall / theirs.wall)
        cpu, wall = (f"{ratio:,.{0 if ratio >= 100 else 1 if ratio >= 10 else 2}f}x" for ratio in ratios)
        verdict = target and f"{target:,g}x" + ("" if ratios[0] >= target else ", missed")
        rates = f"{ours.cpu:,.0f}", f"{theirs.cpu:,.0f}"
        self.ratios.append(
            (work, peer, *rates, f"**{cpu}**", verdict, wall, both("loss", ".4f"), both("megabytes", ",.0f"))
        )
        print(row(*self.ratios[-1]), file=sys.stderr)

    def note(self, measure, result):
        self.facts.append((measure, result))
        print(row(measure, result), file=sys.stderr)


class Server(NamedTuple):
    url: str
    process: psutil.Process
    startup: float

    @property
    def processes(self):
        return [self.process, *self.process.children(recursive=True)]

    @property
    def cpu(self):
        return sum(sum(process.cpu_times()[:2]) for process in self.processes)

    @property
    def peaks(self):
        return [peak(process.pid) for process in self.processes]


@contextlib.contextmanager
def serving(*command, **environment):
    """Run a server on a free loopback port, from when it answers `/readyz`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, started = f"http://127.0.0.1:{port}", time.perf_counter()
    arguments, environment = [*map(str, command), "--port", str(port)], os.environ | environment
    with subprocess.Popen(arguments, stderr=subprocess.DEVNULL, env=environment) as child, httpx.Client() as client:
        try:
            while not _ready(client, url):
                assert child.poll() is None, f"{arguments} ended"
                time.sleep(0.01)
            yield Server(url, psutil.Process(child.pid), time.perf_counter() - started)
        finally:
            child.terminate()


def _ready(client, url):
    with contextlib.suppress(httpx.TransportError):
        return client.get(f"{url}/readyz").is_success
