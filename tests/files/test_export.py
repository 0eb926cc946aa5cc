import itertools
import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from livectr import StoreScorer


class Export:
    """Scores as docs/files.md says to, with nothing but the exported files."""

    def __init__(self, folder):
        self.model = json.loads((folder / "model.json").read_text())
        self.features = pq.read_table(folder / "features.parquet").to_pylist()
        self.tables = {}
        for name, slots in self.model["slots"].items():
            table = pq.read_table(folder / f"{name}.parquet").to_pydict()
            self.tables[name] = np.zeros((slots, len(table["weights"][0])))
            self.tables[name][table["slot"]] = table["weights"]

    def row(self, table, key):
        rows, gains = self.tables[table], len(self.tables[table]) // 64
        field, value = divmod(key % 2**64, 2**32)
        return rows[gains + (value * (len(rows) - gains) >> 32)] * (1 + rows[1 + (field * (gains - 1) >> 32)])

    def pair(self, learner, a, b):
        if learner == "poly2":
            field, value = ((a >> 32 | 1) * (b >> 32 | 1) >> 16) % 2**32, ((a | 1) * (b | 1) >> 32) % 2**32
            return self.row("poly2.pairs", field << 32 | value)
        if learner == "fm":
            return self.row("fm.latents", a) @ self.row("fm.latents", b)
        if learner == "ffm":
            fields = self.model["arrays"]["ffm.fields"]
            first, second = (self.row("ffm.latents", key).reshape(len(fields), -1) for key in (a, b))
            return first[fields.index(2 * (b >> 32) + 1)] @ second[fields.index(2 * (a >> 32) + 1)]
        return 0

    def logits(self, values):
        terms = [(f["key"], f["x"]) for f in self.features if (f["field"], f["value"]) in values]
        found = {}
        for learner in self.model["settings"]["models"]:
            z = self.tables[f"{learner}.linear"][0] + sum(self.row(f"{learner}.linear", key) * x for key, x in terms)
            z += sum(self.pair(learner, a, b) * x * y for (a, x), (b, y) in itertools.combinations(terms, 2))
            found |= {f"{learner}.{variant}": logit for variant, logit in enumerate(np.clip(z, -15, 15))}
        found["blend.0"] = sum(weight * (found | {"bias": 1})[name] for name, weight in self.model["blend"].items())
        return found


@pytest.fixture
def store(train, rows, as_csv):
    Path("livectr.toml").write_text('store = "store"\nmodels = ["lr", "poly2", "fm", "ffm"]\nfm = {k = 5}')
    train(as_csv(rows), "--store", "store")


@pytest.mark.usefixtures("store")
@pytest.mark.parametrize("model", ["lr", "poly2", "fm", "ffm", "blend"])
def test_scores_can_be_recomputed_from_the_export(livectr, rows, model):
    livectr("export", "out", "--data", "data")
    export, scorer = Export(Path("out")), StoreScorer("store", model)
    for row in rows[::40]:
        z = export.logits({(name, str(value)) for name, value in row.items()})[f"{model}.0"]
        assert 1 / (1 + np.exp(-z)) == pytest.approx(scorer.predict_proba_one(row)[True], abs=1e-6)


@pytest.mark.usefixtures("store")
def test_given_values_come_with_their_weights_and_embeddings(livectr):
    livectr("export", "out", "--value", "Site=espn", "--value", "site=a=b", "--data", "data", "--field", "slot")
    export = Export(Path("out"))
    espn, unseen, *slots = export.features
    assert (espn["field"], espn["value"], unseen["value"]) == ("site", "espn", "a=b")
    assert sorted(slot["value"] for slot in slots) == ["1", "2", "3"]
    assert espn["lr_weight"] == pytest.approx(export.row("lr.linear", espn["key"])[0])
    assert espn["lr_weight"] > 0
    assert espn["fm_embedding"] == pytest.approx(export.row("fm.latents", espn["key"])[:5])
    assert any(espn["fm_embedding"])
    assert not any(unseen["fm_embedding"])


@pytest.mark.usefixtures("store")
def test_a_failed_export_leaves_nothing_and_overwrites_nothing(livectr):
    assert "FIELD=VALUE" in livectr("export", "out", "--value", "espn", code=2).err
    assert "not a number" in livectr("export", "out", "--value", "price=dear", code=2).err
    assert "no column 'cite'" in livectr("export", "out", "--data", "data", "--field", "cite", code=2).err
    livectr("export", "out")
    assert "not empty" in livectr("export", "out", code=2).err
