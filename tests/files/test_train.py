import json
import math
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from livectr.model import Model
from livectr.quality import probability
from livectr.store.folder import Store
from livectr_service.config import load_config
from livectr_service.files.formats import text
from livectr_service.files.inference import sample
from livectr_service.learner.recovery import recover


def log_loss(rows, probabilities):
    pairs = zip(rows, map(float, probabilities), strict=True)
    return np.mean([-math.log(p if row["click"] else 1 - p) for row, p in pairs])


def event(row):
    return json.dumps({"label": row["click"], "features": row}).encode()


def test_the_figures_are_those_of_the_predictions(train, rows, as_csv):
    result = train(as_csv(rows))
    assert list(result.models) == ["lr", "poly2", "fm", "blend"]
    assert result.models["blend"]["log_loss"] == pytest.approx(log_loss(rows, result.lines))
    assert result.models["blend"]["normalised_entropy"] < 1
    assert result.curve[1] == {"events": 50, "log_loss": pytest.approx(log_loss(rows[25:50], result.lines[25:50]))}
    assert result.notes == []


def test_one_learner_is_trained_and_served(train, rows, as_csv):
    result = train(as_csv(rows), "--model", "ffm")
    assert (result.served, list(result.models)) == ("ffm", ["ffm", "blend"])
    assert result.models["ffm"]["log_loss"] == pytest.approx(log_loss(rows, result.lines))


def test_bad_rows_are_named_and_keep_their_place(train, rows, as_csv):
    lines = as_csv(rows).split("\n")
    lines[3:3] = ["2,2024-03-09,a,1,1,1", "", "1,short", "1,2024-03-09,a,cheap,1,1"]
    clean, result = train(as_csv(rows)), train("\n".join(lines))
    assert result.lines == [*clean.lines[:2], "nan", "", "nan", "nan", *clean.lines[2:]]
    assert result.rejected == {"bad_label": 1, "unreadable": 1, "bad_value": 1}
    assert "line 4: click: expected 1" in result.said
    assert "line 6: expected 6 cells, got 2" in result.said
    assert "line 7: price:" in result.said


def test_a_weight_column_weighs_events(train, rows, as_csv):
    weighed = train(as_csv([row | {"weight": 1 if row["click"] else 10} for row in rows]))
    clicks = sum(row["click"] for row in rows)
    assert weighed.models["blend"]["click_rate"] == pytest.approx(clicks / (clicks + 10 * (600 - clicks)))


def test_a_field_that_comes_after_the_sample_is_named(train, rows, as_csv, monkeypatch):
    monkeypatch.setattr(sample, "ROWS", 300)
    for write in (as_csv, lambda rows: "\n".join(map(json.dumps, rows))):
        Path("later").write_text(write([row | {"new": 1} for row in rows[300:]]))
        result = train(write(rows[:300]), "later")
        assert "first rows lack them: 'new'" in result.said
        assert result.lines == train(write(rows)).lines


def test_a_baseline_is_scored_and_never_learned(train, refusal, rows, as_csv):
    theirs = [0.9 if row["click"] else 0.2 for row in rows]
    result = train(as_csv([row | {"old": p} for row, p in zip(rows, theirs, strict=True)]), "--baseline", "OLD")
    assert result.models["baseline"]["log_loss"] == pytest.approx(log_loss(rows, theirs))
    assert result.lines == train(as_csv(rows)).lines
    assert "line 2: --baseline takes probabilities" in refusal(as_csv(rows), "--baseline", "price")


def test_slices_are_bounded_and_add_up(train, rows, as_csv):
    result = train(b"\n".join(json.dumps(row).encode() for row in rows), "--by", "site")
    espn = [(row, line) for row, line in zip(rows, result.lines, strict=True) if row["site"] == "espn"]
    assert result.slices["espn"]["blend"]["log_loss"] == pytest.approx(log_loss(*zip(*espn, strict=True)))
    many = train(as_csv(rows), "--by", "price").slices
    assert (len(many), sum(models["blend"]["events"] for models in many.values())) == (51, 600)


def test_the_terminal_shows_text_as_text(livectr, rows, as_csv):
    Path("data").write_text(as_csv([row | {"[b]s": "[/red]:cat:\x1b[2J"} for row in rows]))
    out = livectr("train", "data", "--by", "[b]s").out
    assert "[/red]:cat:\\x1b[2J" in out
    assert "\x1b" not in out
    assert all(part in out for part in ("[b]s", "blend (served)", "Log loss of blend"))


@pytest.mark.parametrize(("delay", "events"), [("0", 0), ("7", 7), ("100m", 2)])
def test_a_delayed_label_is_learned_when_it_is_due(train, rows, as_csv, monkeypatch, delay, events):
    monkeypatch.setattr(text, "BLOCK", 3000)
    # The rows are 37 minutes apart, so two more come in 100 minutes.
    result = train(as_csv(rows), "--delay", delay, "--store", "store")
    model, expected = Model(load_config(fields=result.fields).model), []
    for i, row in enumerate(rows):
        if i > events:
            model.learn(*model.encoder.events([event(rows[i - events - 1])])[:2])
        expected += model.predict(model.encoder.features([json.dumps(row).encode()])).tolist()
    assert list(map(float, result.lines)) == pytest.approx(expected, abs=1e-6)
    assert result.events_learned == 600
    assert ("8 events that were scored before any label" in result.said) == (events == 7)


def test_a_delay_needs_a_length_and_a_clock(refusal):
    assert "--time" in refusal("click,a\n1,x\n", "--delay", "1h")
    assert "number of events" in refusal("click,a\n1,x\n", "--delay", "soon")


def test_an_order_that_flatters_is_called_out(train, rows, as_csv):
    assert "grouped by label" in train(as_csv(sorted(rows, key=lambda row: row["click"]))).said
    Path("earlier").write_text(as_csv(rows[:300]))
    assert "out of time order: at earlier, line 2" in train(as_csv(rows[300:]), "earlier").said
    random.Random(0).shuffle(rows)
    assert "out of time order" in train(as_csv(rows)).said


def test_the_learner_continues_from_the_store(train, rows, as_csv):
    whole = train(as_csv(rows))
    train(as_csv(rows[:500]), "--store", "store")
    model = recover(Store("store"), load_config().model).model
    assert model.settings.fields == whole.fields
    flat = [json.dumps(row | {"label": row["click"], "unlisted": 1}).encode() for row in rows[500:]]
    logits = model.learn(*model.encoder.events(flat)[:2])[:, -1]
    assert probability(logits).tolist() == list(map(float, whole.lines[500:]))


def test_nothing_is_overwritten(train, refusal, rows, as_csv):
    train(as_csv(rows), "--store", "store")
    before = {path: path.read_bytes() for path in Path("store").rglob("*.safetensors")}
    assert "already holds a model" in refusal("not even read", "--store", "store")
    assert {path: path.read_bytes() for path in Path("store").rglob("*.safetensors")} == before
    with Store("starting").writing():
        assert "Another learner" in refusal("not even read", "--store", "starting")
    assert "would overwrite" in refusal(as_csv(rows), "--predictions", "data")
    assert Path("data").read_text() == as_csv(rows)


def test_help_imports_nothing_heavy():
    check = "import sys, livectr_service.cli; print({'numba', 'numpy', 'pyarrow', 'pydantic'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", check], capture_output=True, text=True, check=True).stdout == "set()\n"
