"""Each claim of examples/why_each_model.py."""

import numpy as np
import pandas as pd
import pytest

from examples import why_each_model as example


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    plot = tmp_path_factory.mktemp("example") / "plot.png"
    found = example.main(str(plot))
    assert plot.read_bytes().startswith(b"\x89PNG")
    return dict(zip(["pair", "unseen", "fields", "context"], found, strict=True))


def test_poly2_learns_an_effect_of_a_pair_and_lr_cannot(results):
    assert results["pair"].excess["LR"] > 0.06
    assert results["pair"].excess["Poly2"] < 0.005


def test_poly2_knows_nothing_of_an_unseen_pair_and_fm_predicts_it(results):
    unseen, pair = results["unseen"], {"site": "NBC", "brand": "Gucci"}
    assert sum(abs(part.contribution) for part in unseen.models["Poly2"].explain_one(pair).pairs) < 1e-6
    assert unseen.models["FM"].predict_proba_one(pair)[True] == pytest.approx(example.sigmoid(-0.5), abs=0.06)
    assert unseen.excess["FM"] < unseen.excess["Poly2"] / 5


def test_ffm_wins_where_a_value_acts_differently_towards_each_field(results):
    excess = results["fields"].excess
    assert excess["FFM"] < 0.7 * min(excess["LR"], excess["Poly2"], excess["FM"])


def test_fm_on_user_and_item_is_matrix_factorisation(results):
    model = results["context"].models["FM: user, item"]
    grid = pd.DataFrame([{"user": user, "item": item} for user in range(200) for item in range(50)])
    p = model.predict_proba_many(grid)[True].to_numpy().reshape(200, 50)
    z = np.log(p / (1 - p))
    without_biases = z - z.mean(axis=0) - z.mean(axis=1, keepdims=True) + z.mean()
    assert 2 <= np.linalg.matrix_rank(without_biases, tol=1e-3) <= model.k


def test_context_beats_matrix_factorisation(results):
    excess = results["context"].excess
    assert excess["FM with context"] < excess["FM: user, item"] / 2
