"""The join at its memory limit, and when the log loses events."""

import msgspec

from livectr_service.sources.base import Progress
from tests.join.rig import Rig, click, impression


def test_at_the_limit_impressions_are_set_aside_whatever_their_label(caplog):
    rig, names = Rig(join={"memory": "100kB"}), [f"i{i}" for i in range(20_000)]
    for i, name in enumerate(names):
        rig.append([impression(name, i / 20)] + [click(names[i - 40], i / 20)] * (i >= 40 and i % 20 == 0))
    for step in range(110):
        rig.read(most=200)
        assert rig.state.fullness <= 1
        if step % 10 == 5:
            rig.checkpoint()
            rig.crash()
    rig.drain(most=200)
    rig.finish()

    labels = rig.labels(names)
    assert all(label == (int(name[1:]) % 20 == 0) for name, label in labels if int(name[1:]) < 19_900)
    assert set(labels.values()) == {1}
    assert 5000 < len(labels) == 20_000 - rig.counts["impressions_full"] < 15_000
    assert any(int(name[1:]) > 18_000 for name, _ in labels)
    assert 0.04 < sum(label for _, label in labels) / len(labels) < 0.06
    assert "memory is full" in caplog.text


def test_a_click_that_finds_no_room_never_leaves_a_false_negative():
    rig = Rig(join={"memory": "100kB"})
    rig.append([impression("a", 0), *(click(f"bot{i}", 1) for i in range(3000)), click("a", 2)])
    rig.append([impression(f"later{i}", 200 + i) for i in range(3)])
    rig.drain()
    rig.finish()
    rig.append([impression("b", 500)])
    rig.finish()
    assert rig.labels(["a", "b"]) == {("b", 0): 1}
    assert rig.counts["impressions_doubtful"] == 1


def test_pending_events_that_the_log_no_longer_has_are_counted_and_mislabel_nothing():
    rig = Rig(["impressions:0", "clicks:0"])
    rig.append([impression("a", 0), impression("b", 0)], "impressions:0")
    rig.append([click("a", 1)], "clicks:0")
    rig.drain()
    rig.checkpoint()
    rig.crash()
    rig.offsets["clicks:0"] = 1
    rig.finish()
    assert (rig.learned, rig.counts) == ([], {"lost": 1, "impressions_doubtful": 2})


def test_a_retention_gap_leaves_no_false_negative():
    rig = Rig()
    rig.append([impression("a", 0)])
    rig.read()
    rig.pipeline.advance(msgspec.structs.replace(rig.pipeline.ledger.position, missed=7), Progress({"events:0": 0}))
    rig.finish()
    assert (rig.learned, rig.counts) == ([], {"impressions_doubtful": 1})


def test_a_checkpoint_holds_offsets_and_no_pending_features():
    rig = Rig()
    rig.append([impression(f"i{i}", i / 1000, site=f"s{i}") for i in range(20_000)])
    rig.read()
    assert rig.state.pending_impressions == 20_000
    assert len(msgspec.json.encode(rig.pipeline.snapshot(whole=True).header.notes)) < 10_000
