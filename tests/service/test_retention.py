import time

import pytest

from livectr.model import Model
from livectr.settings import ModelSettings
from livectr.store.folder import Store, Version
from livectr.store.snapshot import capture
from livectr_service.learner.ledger import Ledger
from livectr_service.learner.retention import prune

HOUR = 3600


def kept(folder, hours_ago, keep_hours):
    """Write and prune a checkpoint at each of these times, and return the times of those that are left."""
    store, model, now = Store(folder), Model(ModelSettings(models=["lr"], lr={"bits": 9})), time.time() // HOUR * HOUR
    for n, ago in enumerate(hours_ago):
        store.write(Version(1, n), "checkpoint", capture(model, Ledger(time=now - ago * HOUR).notes()))
        prune(store, Version(1, n - 1), keep_hours)
    return [hours_ago[version.sequence] for version in store.versions("checkpoint")]


@pytest.mark.parametrize(("keep_hours", "expected"), [(3, [4, 3, 2, 1, 0.5, 0.25]), (0, [0.5, 0.25])])
def test_the_first_of_each_hour_and_the_newest_two_are_kept(tmp_path, keep_hours, expected):
    assert kept(tmp_path, [quarters / 4 for quarters in range(24, 0, -1)], keep_hours) == expected


def test_a_quiet_weekend_does_not_cost_the_last_good_version(tmp_path):
    assert kept(tmp_path, [60, 1, 0.75, 0.5, 0.25], 24) == [60, 1, 0.5, 0.25]
