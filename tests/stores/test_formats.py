"""A store of each format opens whole."""

import json
import tarfile
from pathlib import Path

import pytest

from livectr.store.file import FORMAT
from tests.service.running import Livectr
from tests.stores.make import features


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_kept_store_serves_and_learns_on(tmp_path, number):
    with tarfile.open(Path(__file__).with_name(f"format-{number}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    with Livectr(tmp_path, lr__bits=None, poly2__bits=None, fm__bits=None) as livectr:
        api = livectr.start("serve")
        api.reports(events_learned=210, events_rejected=1)
        for name, served in json.loads((tmp_path / "store/served.json").read_text()).items():
            assert [api.predict(features(i), model=name) for i in range(6)] == pytest.approx(served, abs=1e-6)
        livectr.start("learn", join__window_seconds=2, join__lateness_seconds=0)
        report = api.reports(events_learned=216, events_rejected=1)
        assert report["join"]["outcomes"] == {"impressions_clicked": 1, "clicks_matched": 1}
        assert "junk" in livectr.call("dead-letters")
