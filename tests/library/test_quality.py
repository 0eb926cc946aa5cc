import numpy as np
import pytest
from sklearn import metrics

from livectr.quality import Quality, probability
from tests.library.helpers import event, learn, small, traffic


@pytest.mark.parametrize("weighted", [False, True])
def test_figures_agree_with_scikit_learn(weighted):
    drawn, model = traffic("pair-heavy", 2000), small(recent_events=800)
    labels = np.array(drawn.labels)
    weights = np.random.default_rng(0).integers(1, 5, 2000) if weighted else np.ones(2000)
    rows = zip(labels, weights.tolist(), drawn.features(), strict=True)
    predicted = probability(learn(model, [b'{"label":%d,"weight":%d,"features":%b}' % row for row in rows]))
    for figures, count in (model.quality["blend"].lifetime(), 2000), (model.quality["blend"].recent(), 800):
        y, p, w = labels[-count:], predicted[-count:], weights[-count:]
        loss, rate = metrics.log_loss(y, p, sample_weight=w), np.average(y, weights=w)
        assert figures == {
            "events": count,
            "click_rate": pytest.approx(rate),
            "log_loss": pytest.approx(loss),
            "normalised_entropy": pytest.approx(loss / metrics.log_loss(y, np.full(count, rate), sample_weight=w)),
            "auc": pytest.approx(metrics.roc_auc_score(y, p, sample_weight=w), abs=1e-3),
            "calibration": pytest.approx(p @ w / (y @ w)),
        }


def test_no_events_define_no_figures():
    assert set(Quality(100).lifetime().values()) == {0, None}


def test_clicks_alone_define_no_auc():
    model = small("lr")
    learn(model, [event(1, {})] * 5)
    figures = model.quality["lr"].recent()
    assert (figures["click_rate"], figures["auc"], figures["normalised_entropy"]) == (1, None, None)
