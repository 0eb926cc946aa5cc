"""Writes a small store of the current format: `python -m tests.stores.make`. Never rewrite a released one."""

import json
import tarfile
import tempfile
from pathlib import Path

from livectr.store.file import FORMAT
from tests.service.running import Livectr

FIELDS = {"views": "bucket", "price": "number", "at": "time", "tags": {"split": "^"}, "os": {"default": "other"}}
MODELS = ["lr", "poly2", "fm", "ffm"]
TINY = {f"{name}__bits": 10 for name in MODELS} | {"ffm__max_fields": 8, "fields": FIELDS, "models": MODELS}


def features(i):
    return {
        "site": ["espn", "Zürich"][i % 2],
        "views": i,
        "price": i / 7,
        "at": 1_700_000_000 + 5000 * i,
        "tags": f"a^{i % 3}",
    }


def labelled(numbers):
    return [json.dumps({"label": i % 3 == 0, "features": features(i)}).encode() for i in numbers]


def main():
    """Leave a checkpoint with an impression pending, an update after it, and events that nobody has read."""
    with tempfile.TemporaryDirectory() as folder, Livectr(Path(folder), **TINY) as livectr:
        pending = json.dumps({"type": "impression", "id": "a", "ts": 1_700_000_000, "features": features(1)}).encode()
        livectr.append([*labelled(range(200)), b"junk", pending])
        first = livectr.start("run")
        first.reports(events_learned=200)
        first.stop()
        api, learner = livectr.start("serve"), livectr.start("learn", snapshots__checkpoint_seconds=1000)
        learner.until(lambda: api.get("/v1/model")["learner"]["state"] == "learning")
        livectr.append(labelled(range(200, 210)))
        api.reports(events_learned=210)
        learner.kill()
        served = {name: [api.predict(features(i), model=name) for i in range(6)] for name in [*MODELS, "blend"]}
        api.stop()
        livectr.append([*labelled(range(210, 215)), b'{"type":"click","id":"a","ts":1700000001}'])
        (livectr.store.folder / "served.json").write_text(json.dumps(served))
        with tarfile.open(Path(__file__).with_name(f"format-{FORMAT}.tar.xz"), "w:xz") as archive:
            archive.add(livectr.store.folder, "store")


if __name__ == "__main__":
    main()
