import numpy as np
import pytest

from livectr.model import Model
from livectr.store.snapshot import capture, restore
from tests.library.helpers import constant_loss, learn, log_loss, predict, settings, traffic

FIRST, SECOND = 20_000, 40_000


def of(*models):
    return settings(bits=16, models=models)


def trained(*models):
    model = Model(of(*models))
    learn(model, traffic("pair-heavy", FIRST).events())
    return model


def later_loss(model, last=SECOND):
    later = traffic("pair-heavy", SECOND, FIRST)
    return log_loss(learn(model, later.events())[-last:], later.labels[-last:])


def share(model, name):
    return sum(w for label, w in zip(model.blend.inputs, model.blend.weights, strict=False) if label.startswith(name))


@pytest.mark.parametrize("scenario", ["additive", "pair-heavy", "drifting"])
def test_the_blend_keeps_up_with_its_best_member(scenario):
    model, drawn = Model(of("lr", "poly2", "fm", "ffm")), traffic(scenario, FIRST)
    learn(model, drawn.events())
    losses = {name: quality.lifetime()["log_loss"] for name, quality in model.quality.items()}
    assert max(losses.values()) < constant_loss(drawn.labels)
    assert losses["blend"] < 1.003 * min(losses.values())


def test_an_added_model_starts_with_no_weight_and_earns_it():
    alone, probes = trained("lr"), traffic("pair-heavy", 50).features()
    joined = restore(capture(alone), of("lr", "fm"))
    assert share(joined, "fm") == joined.quality["fm"].lifetime()["events"] == 0
    assert np.array_equal(predict(joined, *probes), predict(alone, *probes))
    assert later_loss(joined) < 0.98 * later_loss(alone)
    assert share(joined, "fm") > 0.5


def test_a_removed_model_does_no_lasting_harm():
    reduced, never = restore(capture(trained("lr", "poly2", "fm")), of("lr", "fm")), trained("lr", "fm")
    assert later_loss(reduced) == pytest.approx(later_loss(never), rel=0.003)


def test_a_model_added_as_another_is_removed_starts_with_no_weight():
    swapped = restore(capture(trained("lr", "fm")), of("lr", "poly2"))
    assert (share(swapped, "lr"), share(swapped, "poly2")) == (1, 0)
