"""Events of other shapes, from JSON bytes to a step, in this process."""

import json
from functools import partial

import numpy as np

from benchmarks.speed.bench import timed
from livectr.model import Model
from livectr.settings import ModelSettings

SHAPES = {
    "5 fields": (5, "{:x}".format, "category"),
    "39 fields": (39, "{:x}".format, "category"),
    "200 fields": (200, "{:x}".format, "category"),
    "39 values of 200 bytes": (39, "https://example.com/{:0180x}".format, "category"),
    "39 values of Japanese text": (39, "東京都の広告{:x}番".format, "category"),
    "39 escaped values": (39, '"tab\t{:x}"'.format, "category"),
    "39 real numbers": (39, lambda n: n / 7, "number"),
    "8 fields of 5 values": (8, lambda n: [f"{n + i:x}" for i in range(5)], "category"),
}


def learn(model, records):
    """Learn about a megabyte at a time, as from a file or Kafka."""
    step = 2**20 // len(records[0])
    for start in range(0, len(records), step):
        model.learn(*model.encoder.events(records[start : start + step])[:2])


def measure(bench):
    rng = np.random.default_rng(bench.seed)
    for title, (fields, spell, kind) in SHAPES.items():
        ids = (100_000 ** rng.random((4_000_000 // fields, fields))).astype(int).tolist()
        events = (
            {"label": int(rng.random() < 0.2), "features": {f"f{i}": spell(n) for i, n in enumerate(row)}}
            for row in ids
        )
        records, rates = [json.dumps(event, ensure_ascii=False).encode() for event in events], []
        for models in (["lr"], ["lr", "poly2", "fm"]):
            model, warm = (
                Model(ModelSettings(models=models, fields={f"f{i}": kind for i in range(fields)})),
                len(records) // 5,
            )
            learn(model, records[:warm])
            rates.append(timed(partial(learn, model, records[warm:]), len(records) - warm).cpu)
            assert model.events_learned == len(records)
        megabytes = rates[0] * sum(map(len, records)) / len(records) / 1e6
        bench.note(f"Events of {title}", f"LR {rates[0]:,.0f}/s ({megabytes:,.0f} MB/s), the blend {rates[1]:,.0f}/s")
