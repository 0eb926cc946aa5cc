"""The learner's pipeline on a log in memory, with a clock that the test turns."""

import json
import time
from collections import Counter
from types import SimpleNamespace
from unittest import mock

import msgspec

from livectr.model import Model
from livectr.store.snapshot import restore
from livectr_service.config import Config
from livectr_service.learner import pipeline
from livectr_service.learner.ledger import Ledger
from livectr_service.sources.base import Chunk, Position, Progress

T0 = 1_700_000_000
"""Long ago, so that no timestamp is taken for the present."""


def impression(name, ts, **features):
    return {"type": "impression", "id": name, "ts": T0 + ts, "features": {"name": name, **features}}


def click(name, ts):
    return {"type": "click", "id": name, "ts": T0 + ts}


class Rig:
    def __init__(self, partitions=("events:0",), **settings):
        join = {"window_seconds": 100, "lateness_seconds": 10, "memory": "20MB"} | settings.pop("join", {})
        self.config = Config(**{"models": ["lr"], "lr": {"bits": 12}, "join": join} | settings)
        self.log = {partition: [] for partition in partitions}
        self.now, self.waiting_for, self.learned, self.letters = 0.0, None, [], []
        self._clock = SimpleNamespace(monotonic=lambda: self.now, time=time.time)
        self._start(Model(self.config.model), Ledger())
        self.checkpoint()

    @property
    def counts(self):
        return self.pipeline.ledger.join.counts

    @property
    def state(self):
        return self.pipeline.ledger.join

    def append(self, events, partition="events:0", key=None, recorded=None):
        for event in events:
            value = event if isinstance(event, bytes) else json.dumps(event).encode()
            self.log[partition].append((value, key, int(1000 * (recorded or T0 + 10**7))))

    def read(self, partition="events:0", most=10**9):
        """Read from one partition, unless it is held, and then let the join advance."""
        start = self.offsets[partition]
        if partition not in self.held and (records := self.log[partition][start : start + most]):
            values, keys, times = map(list, zip(*records, strict=True))
            offsets = range(start, start + len(records))
            chunk = Chunk(partition, partition.split(":")[0], offsets, values, times, keys, [()] * len(keys))
            self.offsets[partition] += len(records)
            with mock.patch.object(pipeline, "time", self._clock):
                self.letters += self.pipeline.feed(chunk)
        self.wait(0)

    def wait(self, seconds):
        self.now += seconds
        lag = {} if self.waiting_for else {name: len(self.log[name]) - self.offsets[name] for name in self.log}
        with mock.patch.object(pipeline, "time", self._clock):
            self.held = self.pipeline.advance(Position({}, dict(self.offsets)), Progress(lag, self.waiting_for))

    def drain(self, most=10**9):
        """Read to the end of every partition, letting time pass while those with records are held."""
        while behind := [name for name in self.log if self.offsets[name] < len(self.log[name])]:
            for partition in behind:
                self.read(partition, most)
            if set(behind) <= set(self.held):
                self.wait(1)

    def finish(self):
        self.drain()
        self.wait(0)
        self.wait(10**6)

    def checkpoint(self):
        if not self.pipeline.rebuilding:
            snapshot = self.pipeline.snapshot(whole=True)
            header = msgspec.json.decode(msgspec.json.encode(snapshot.header), type=type(snapshot.header))
            self._saved = snapshot._replace(header=header), list(self.learned), list(self.letters)

    def crash(self):
        snapshot, learned, letters = self._saved
        self.learned, self.letters = list(learned), list(letters)
        self._start(restore(snapshot), Ledger.of(snapshot.header))

    def labels(self, names):
        """Return how often each impression, known by its `name` feature, was learned with each label."""
        rows = self.model.encoder.literally([json.dumps({"name": name}).encode() for name in names])
        by_key = dict(zip(rows.keys.tolist(), names, strict=False))
        return Counter((by_key[key], label) for keys, label in self.learned for key in keys if key in by_key)

    def _start(self, model, ledger):
        def learn(rows, targets):
            spans = zip(rows.starts, rows.starts[1:], targets[:, 0].tolist(), strict=False)
            self.learned += [(rows.keys[start:end].tolist(), int(label)) for start, end, label in spans]
            return Model.learn(model, rows, targets)

        model.learn, self.model, self.held = learn, model, ()
        self.offsets = dict.fromkeys(self.log, 0) | ledger.replay_position().offsets
        self.pipeline = pipeline.Pipeline(self.config, model, ledger)
