import numpy as np
import pytest

from livectr_service.learner.drift import DriftWatch


def rises(*spells):
    """Each spell is a number of events, their true click rate and the probability that the model gives."""
    rng, watch = np.random.default_rng(3), DriftWatch()
    return [
        sum(watch.rises(np.full(777, p), (rng.random(777) < rate).astype(np.float32)) for _ in range(events // 777))
        for events, rate, p in spells
    ]


@pytest.mark.parametrize("rate", [0.005, 0.02, 0.3])
def test_a_steady_stream_shows_no_drift(rate):
    assert rises((2_000_000, rate, rate)) == [0]


def test_a_shift_from_two_to_three_percent_is_found():
    before, after = rises((200_000, 0.02, 0.02), (50_000, 0.03, 0.02))
    assert before == 0 < after


def test_a_model_that_gets_better_shows_no_drift():
    assert rises((50_000, 0.1, 0.5), (200_000, 0.1, 0.1)) == [0, 0]
