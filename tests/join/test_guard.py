"""The guard on the click feed, on simulated traffic at the default window."""

import numpy as np
import pytest

from tests.join.rig import Rig, click, impression


class Site:
    def __init__(self, rate, **join):
        self.rig = Rig(["impressions:0", "clicks:0"], join={"window_seconds": 600, "lateness_seconds": 60} | join)
        self.rate, self.rng, self.time, self.due, self.stalls = rate, np.random.default_rng(5), 0, [], 0

    def run(self, minutes, ctr, feed=True, step=30):
        for _ in range(minutes * 60 // step):
            times = np.sort(self.rng.uniform(self.time, self.time + step, self.rng.poisson(self.rate * step))).tolist()
            self.time += step
            shown = [impression(f"{ts}", ts) | {"features": {"site": i % 4}} for i, ts in enumerate(times)]
            self.due += [(ts + self.rng.lognormal(1.8, 1.4), f"{ts}") for ts in times if self.rng.random() < ctr]
            self.rig.append(shown, "impressions:0")
            if feed:
                self.rig.append([click(name, ts) for ts, name in sorted(self.due) if ts < self.time], "clicks:0")
            self.due = [pair for pair in self.due if pair[0] >= self.time]
            self.rig.drain()
            self.rig.wait(step)
            self.stalls += self.rig.state.guard.stalled
        return self

    @property
    def served(self):
        model = self.rig.model
        return model.predict(model.encoder.features([b'{"site":%d}' % i for i in range(4)])).mean()


def test_half_an_hour_without_clicks_leaves_the_probability_as_it_was(caplog):
    site = Site(rate=25).run(40, ctr=0.1)
    before = site.served
    site.run(4, 0.1, feed=False)
    assert site.rig.state.guard.stalled
    assert "Clicks have stopped" in caplog.text
    site.rig.checkpoint()
    site.rig.crash()
    site.run(26, 0.1, feed=False)
    assert site.served == pytest.approx(before, rel=0.05)

    learned = site.rig.model.events_learned
    site.run(3, 0.1)
    assert not site.rig.state.guard.stalled
    site.run(15, 0.1)
    assert site.rig.model.events_learned > learned + 5000
    assert site.served == pytest.approx(0.1, rel=0.1)


def test_without_the_guard_the_same_outage_ruins_the_model():
    assert Site(rate=10, guard=False).run(20, 0.1).run(30, 0.1, feed=False).served < 0.02


@pytest.mark.parametrize("after", [0.02, 0.002])
def test_a_real_and_lasting_fall_is_learned(after):
    site = Site(rate=20).run(20, 0.2).run(70, after)
    assert site.served == pytest.approx(after, rel=0.5)
    assert not site.rig.state.guard.stalled


@pytest.mark.parametrize(("rate", "ctr"), [(0.02, 0.05), (0.5, 0.002), (0.2, 0.3)])
def test_a_quiet_site_never_trips_it(rate, ctr):
    site = Site(rate).run(24 * 60, ctr, step=300)
    assert site.stalls == 0
    assert site.rig.model.events_learned > 0.9 * rate * 86400


def test_clicks_that_match_nothing_are_no_feed():
    site = Site(rate=20).run(15, 0.1)
    for minute in range(5):
        site.rig.append([click(f"new-format-{minute}-{i}", site.time) for i in range(100)], "clicks:0")
        site.run(1, 0.1, feed=False)
    assert site.rig.state.guard.stalled


def test_a_feed_that_never_starts_is_noticed():
    site = Site(rate=150).run(12, 0.1, feed=False)
    assert site.rig.state.guard.stalled
    assert site.rig.model.events_learned == 0
