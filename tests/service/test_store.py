"""Damaged snapshots, a store that does not fit, and the `snapshots` commands."""

import json
import shutil
import time

import pytest

from livectr.store import file
from tests.service.learned import PROBE, assert_holds, clicks, events, probability, unbroken
from tests.service.running import Livectr


def learn_to_a_checkpoint(livectr, service, start, stop):
    """Return the version of the checkpoint that ends with these events."""
    livectr.append(events(start, stop))
    service.until(lambda: livectr.store.files() and sum(livectr.ledger().position.offsets.values()) == stop)
    return livectr.store.versions("checkpoint")[-1]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    with Livectr(tmp_path_factory.mktemp("store"), fields={"hour": "category"}, log__keep_bytes=0) as livectr:
        learner = livectr.start("learn")
        for start in range(0, 500, 100):
            learn_to_a_checkpoint(livectr, learner, start, start + 100)
        assert learner.stop() == 0
    return livectr.store.folder


@pytest.fixture
def store(livectr, original):
    """A stopped store with checkpoints at 0, 400 and 500 events, whose log has only the last 100."""
    shutil.copytree(original, livectr.store.folder)
    return livectr.store


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[-100] ^= 4
    path.write_bytes(data)


DAMAGE = {
    "truncated": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "flipped": flip_a_bit,
    "missing": lambda path: path.unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_without_the_newest_checkpoint_the_one_before_is_replayed_from(livectr, store, damage):
    newest = store.path(store.versions("checkpoint")[-1], "checkpoint")
    DAMAGE[damage](newest)
    if damage != "missing":
        assert newest.name in livectr.call("snapshots", "verify", status=1)
    if damage == "truncated":
        assert livectr.call("snapshots", "list").splitlines()[-1].split()[1] == "damaged"
    service, model = livectr.start("run"), unbroken(store, events(0, 500))
    assert service.predict(PROBE) == probability(model)
    service.says("Continuing from version .* with 400 events")
    service.until(lambda: service.metrics()["livectr_snapshots_damaged_total"] == 1)
    service.reports(events_learned=500, events_missed=0, problem=None)
    assert service.stop() == 0
    assert_holds(store, model)


def test_a_damaged_update_does_not_stop_a_worker(livectr, store):
    *_, before, newest = store.versions("checkpoint")
    store.delete(newest, "checkpoint")
    flip_a_bit(store.path(before.next(), "update"))
    api = livectr.start("serve")
    api.reports(lambda report: "damaged" in report["problem"], events_learned=400)
    assert api.metrics()["livectr_model_following"] == 0
    livectr.start("learn")
    api.reports(events_learned=500, problem=None)


@pytest.mark.parametrize("damage", ["truncated", "missing"])
def test_a_store_with_no_sound_checkpoint_is_never_taken_for_a_new_one(livectr, store, damage):
    for version, kind in store.files():
        DAMAGE[damage](store.path(version, kind))
    api = livectr.start("serve")
    assert "no sound checkpoint" in livectr.call("learn", status=2)
    assert api.api.post("/v1/predict", json={"features": PROBE}).status_code == 503
    assert api.api.get("/readyz").status_code == 503


def test_a_config_that_does_not_fit_is_refused_with_what_differs(livectr, store):
    files = store.files()
    refusal = livectr.call("run", status=2, lr__bits=15, fm__k=3, fields={"hour": "number"})
    for difference in ("lr.bits is 14 in the store and 15", "fm.k is", "fields.hour is category", "new store"):
        assert difference in refusal
    assert "learned from the embedded log" in livectr.call("learn", "--kafka", "127.0.0.1:1", status=2)
    assert store.files() == files


def test_a_newer_format_is_refused(livectr, store, monkeypatch):
    api = livectr.start("serve")
    served = api.reports(events_learned=500)["version"]
    with store.read(store.versions("checkpoint")[-1], "checkpoint") as snapshot:
        monkeypatch.setattr(file, "FORMAT", file.FORMAT + 1)
        store.write(store.new_epoch(), "checkpoint", snapshot)
    api.reports(lambda report: "Upgrade" in str(report["problem"]), version=served)
    for command in ("learn", "serve", "snapshots verify"):
        assert "Upgrade" in livectr.call(*command.split(), status=2)


def test_a_store_keeps_few_files_and_lists_them(livectr, store):
    rows = [line.split() for line in livectr.call("snapshots", "list").splitlines()[1:]]
    assert [row[0] for row in rows] == list(map(str, store.versions("checkpoint")))
    counts = [row[3] for row in rows]
    assert (counts[0], counts[-2:]) == ("0", ["400", "500"])
    assert len(counts) <= 4  # The hour may have turned.
    assert store.versions("update") == store.versions("checkpoint")[-1:]
    assert livectr.call("snapshots", "verify") == f"{len(store.files())} sound, 0 damaged\n"


def test_a_rollback_takes_a_poisoned_feed_out_of_every_running_worker(livectr, source):
    livectr.settings["snapshots__checkpoint_seconds"] = 600
    livectr.append(events(0, 500))
    first = livectr.start("run")
    first.reports(events_learned=500)
    first.stop()
    good, model = livectr.store.versions("checkpoint")[-1], unbroken(livectr.store, events(0, 500))

    service = livectr.start("run", "--workers", 2)
    service.reports(lambda report: report["version"] != str(good))
    service.send(clicks(300))
    service.every_worker(lambda: service.predict(PROBE) > 0.8)
    assert "skipped" in livectr.call("snapshots", "rollback", good)
    service.every_worker(lambda: service.predict(PROBE) == probability(model))
    service.send(events(500, 600))
    service.reports(events_learned=600, events_skipped=300)
    assert service.stop() == 0
    assert_holds(livectr.store, unbroken(livectr.store, events(0, 600)))


def test_a_running_learner_replays_on_request(livectr, source):
    service = livectr.start("run")
    good = learn_to_a_checkpoint(livectr, service, 0, 100)
    poisoned = learn_to_a_checkpoint(livectr, service, 100, 200)
    livectr.call("snapshots", "rollback", good, "--replay")
    service.says("Continuing from version .* with 100 events")
    service.reports(
        lambda report: not report["version"].startswith(str(poisoned.epoch)), events_learned=200, events_skipped=0
    )
    assert service.stop() == 0
    assert_holds(livectr.store, unbroken(livectr.store, events(0, 200)))


def test_a_rollback_skips_the_impressions_that_still_wait_for_a_click(livectr, store):
    service, good = livectr.start("run"), store.versions("checkpoint")[0]
    impressions = [{"type": "impression", "id": n, "ts": time.time(), "features": PROBE} for n in range(30)]
    livectr.append([json.dumps(impression).encode() for impression in impressions])
    service.reports(lambda report: report["join"]["pending_impressions"] == 30)
    livectr.call("snapshots", "rollback", good)
    service.send(events(500, 510))
    join = service.reports(events_learned=10, events_skipped=500)["join"]
    assert (join["pending_impressions"], join["outcomes"]) == (0, {"lost": 30})


def test_a_stopped_store_is_rolled_back_and_the_api_follows(livectr, store):
    api = livectr.start("serve")
    api.reports(events_learned=500)
    livectr.call("snapshots", "rollback", store.versions("checkpoint")[-2])
    api.reports(events_learned=400, events_skipped=100)
    livectr.start("learn")
    api.send(events(500, 600))
    api.reports(events_learned=500, events_skipped=100)
    assert api.predict(PROBE) == probability(unbroken(store, events(0, 400) + events(500, 600)))


def test_a_replay_counts_the_events_that_the_source_no_longer_has(livectr, store):
    livectr.call("snapshots", "rollback", store.versions("checkpoint")[0], "--replay")
    service = livectr.start("run")
    service.reports(events_learned=100, events_missed=400)
    service.says("Missed 400 offsets")


def test_undoing_a_rollback_learns_nothing_twice(livectr, store):
    *_, before, newest = store.versions("checkpoint")
    livectr.call("snapshots", "rollback", before, "--replay")
    livectr.call("snapshots", "rollback", newest)
    livectr.append(events(500, 510))
    service = livectr.start("run")
    service.reports(events_learned=510, events_skipped=0)
    assert service.predict(PROBE) == probability(unbroken(store, events(0, 510)))


def test_a_rollback_that_cannot_be_done_changes_nothing(livectr, store):
    files, kept = store.files(), store.versions("checkpoint")[-2]
    flip_a_bit(store.path(kept, "checkpoint"))
    assert "has no checkpoint 1-1" in livectr.call("snapshots", "rollback", "1-1", status=2)
    assert "damaged" in livectr.call("snapshots", "rollback", kept, status=2)
    assert "holds no snapshots" in livectr.call("snapshots", "list", "--store", "elsewhere", status=2)
    assert store.files() == files
    (store.folder / "rollback.json").touch()  # As a power cut may leave it.
    livectr.start("learn").says("(?s)Cannot roll back.*Continuing from version .* with 500 events")
