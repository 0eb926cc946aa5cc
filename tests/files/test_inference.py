import tomllib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from livectr_service.files.inference.kinds import infer_kind
from livectr_service.files.inference.leaks import find_leak
from livectr_service.simulator.scenarios import SCENARIOS
from livectr_service.simulator.traffic import Simulator

N = 10_000


def text(values):
    return pa.array(list(map(str, values)))


COLUMNS = {
    "counts": ("bucket", lambda rng: rng.lognormal(2, 2, N).astype(int)),
    "small counts": ("bucket", lambda rng: rng.geometric(0.2, N) - 1),
    "large counts": ("bucket", lambda rng: rng.lognormal(15, 2, N).astype(int)),
    "dense ids": ("category", lambda rng: rng.integers(1, 3000, N)),
    "skewed ids": ("category", lambda rng: rng.permutation(5000)[rng.zipf(1.3, N) % 5000]),
    "long ids": ("category", lambda rng: rng.integers(0, 2**63, 500)[rng.integers(0, 500, N)]),
    "postcodes": ("category", lambda rng: [f"{code:05}" for code in rng.geometric(0.01, N)]),
    "measurements": ("number", lambda rng: rng.normal(size=N)),
    "bids": ("bucket", lambda rng: rng.lognormal(0, 2, N)),
    "versions": ("auto", lambda rng: rng.choice([4.4, 10.1, 11.0], N)),
    "row numbers": ("ignore", lambda rng: range(N)),
    "row ids": ("ignore", lambda rng: [f"{code:x}" for code in rng.integers(0, 2**63, N)]),
    "epoch milliseconds": ("time", lambda rng: 1_700_000_000_000 + rng.integers(0, 5000, N).cumsum()),
    "packed hours": ("ignore", lambda rng: 24030900 + np.arange(N) // 500),
    "nothing": ("auto", lambda rng: [""] * N),
}


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize("seed", range(3))
def test_kinds_come_from_values(column, seed):
    rng, (kind, draw) = np.random.default_rng(seed), COLUMNS[column]
    assert infer_kind("x", text(draw(rng)), (rng.random(N) < 0.2).astype(float)).kind == kind


def test_ids_numbered_by_popularity_are_told_from_counts_by_their_click_rates():
    rng = np.random.default_rng(0)
    ids = (300 ** rng.random(N)).astype(int)
    own, smooth = rng.uniform(0.05, 0.5, 300)[ids], 0.05 + np.log(ids) / 12
    assert infer_kind("x", text(ids), (rng.random(N) < own).astype(float)).kind == "category"
    assert infer_kind("x", text(ids), (rng.random(N) < smooth).astype(float)).kind == "bucket"


def test_lookalikes_are_pointed_out():
    labels = np.zeros(30)
    assert "'espn' and 'ESPN'" in infer_kind("site", text(["espn", "nbc", "ESPN"] * 10), labels).why
    assert "day numbers" in infer_kind("date", text(45360.25 + np.arange(30) / 7), labels).why


LEAKS = {
    "a copy": lambda rng, y: y,
    "a noisy copy": lambda rng, y: y ^ (rng.random(len(y)) < 0.03),
    "a noisy measurement": lambda rng, y: y + rng.normal(0, 0.3, len(y)),
    "present after some clicks": lambda rng, y: np.where(y & (rng.random(len(y)) < 0.2), rng.random(len(y)), ""),
    "zero unless clicked": lambda rng, y: y * (rng.random(len(y)) < 0.3) * rng.integers(1, 500, len(y)),
}


@pytest.mark.parametrize("leak", LEAKS)
@pytest.mark.parametrize("rate", [0.005, 0.2])
def test_a_leak_is_caught(leak, rate):
    rng = np.random.default_rng(0)
    clicks = rng.random(2 * N) < rate
    assert find_leak(text(LEAKS[leak](rng, clicks)), clicks.astype(float)).sure


@pytest.mark.parametrize("size", [5, 30, 200, 2 * N])
@pytest.mark.parametrize("scenario", ["rare-clicks", "pair-heavy"])
def test_honest_columns_are_not_leaks(scenario, size):
    for seed in range(2):
        traffic = Simulator(SCENARIOS[scenario], seed).draw(0, size)
        assert not any(find_leak(text(c), np.array(traffic.labels, float)) for c in traffic.columns.values())


def test_a_strong_feature_is_kept_and_questioned():
    rng = np.random.default_rng(0)
    good = rng.random(N) < 0.5
    assert not find_leak(text(good), (rng.random(N) < np.where(good, 0.9, 0.1)).astype(float)).sure


def test_a_leak_is_left_out_unless_declared(train, rows, as_csv):
    clean, leaky = train(as_csv(rows)), as_csv([row | {"dwell": 7 * row["click"]} for row in rows])
    found = train(leaky)
    assert found.lines == clean.lines
    assert "'dwell' is left out" in found.said
    Path("livectr.toml").write_text('[fields]\nDwell = "category"')
    assert train(leaky).models["blend"]["auc"] > 0.95


def test_the_label_is_found_by_name_or_position(train, refusal, rows, as_csv):
    clean, renamed = train(as_csv(rows)), as_csv(rows).replace("click", "Converted", 1)
    assert train(renamed, "--label", "CONVERTED").lines == train(renamed, "--label", "1").lines == clean.lines
    assert "no column '0'" in refusal(renamed, "--label", "0")
    bare = train(as_csv(rows, header=False))
    assert bare.fields == {f"c{i}": kind for i, kind in enumerate(clean.fields.values(), 1)}
    assert (bare.label, bare.events_learned) == ("c1", 600)


def test_init_prints_a_config_that_trains_the_same_model(livectr, train, rows, as_csv):
    name = 'a "b"\\ = [c]\x1b\n# 😀'
    inferred = train(as_csv([row | {name: row["slot"]} for row in rows]))
    config = livectr("init", "data").out
    assert tomllib.loads(config) == {"keys": {"label": "click"}, "fields": inferred.fields}
    assert name in inferred.fields
    assert "as counts do" in config
    Path("livectr.toml").write_text(config)
    assert train(Path("data")).lines == inferred.lines
