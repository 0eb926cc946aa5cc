"""A store in a bucket, and its fence."""

import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from livectr import LRClassifier, StoreScorer
from livectr.errors import DamagedError, LivectrError, SupersededError
from livectr.store import folder
from livectr.store.bucket import Bucket
from livectr.store.folder import Store, Version
from livectr.store.follower import Follower
from livectr.store.snapshot import capture, restore
from livectr_service.learner.retention import prune
from tests.library.helpers import learn, small, state, varied_events
from tests.scale.seaweed import KEY
from tests.service.learned import PROBE, events


@pytest.fixture
def model():
    model = small()
    learn(model, varied_events(100))
    return model


def test_of_racing_conditional_writes_the_first_is_never_replaced(url):
    bucket = Bucket(url)

    def race(name, contents):
        bucket.put_if_absent(name, contents)
        return bucket.get(name)

    with ThreadPoolExecutor(20) as pool:
        races = [[pool.submit(race, f"race/{n}", contents) for contents in (b"one", b"other")] for n in range(10)]
    for n, (one, other) in enumerate(races):
        assert one.result() == other.result() == race(f"race/{n}", b"late") != b"late"


@pytest.mark.parametrize("notes", [{}, {"long": random.Random(1).randbytes(10**5).hex()}])
def test_a_snapshot_reads_back_and_is_the_file_that_a_folder_holds(url, model, tmp_path, notes):
    store, local = Store(url), Store(tmp_path)
    version = store.create(capture(model, notes))
    local.path(version, "checkpoint").parent.mkdir()
    name = str(local.path(version, "checkpoint").relative_to(tmp_path))
    local.put(name, store.get(name))
    for place in (store, local):
        with place.read(version, "checkpoint") as snapshot:
            assert (state(restore(snapshot)), snapshot.header.notes) == (state(model), notes)
    assert store.size(version, "checkpoint") == local.size(version, "checkpoint")


@pytest.mark.parametrize("spoil", [lambda b: b"", lambda b: b[:-1], lambda b: b[:-1] + b"\x55", lambda b: b"junk" * 9])
def test_damage_is_found(url, model, spoil):
    store = Store(url)
    version = store.create(capture(model))
    name = f"snapshots/{Bucket(url).names('snapshots')[0]}"
    store.put(name, spoil(store.get(name)))
    with pytest.raises(DamagedError):
        store.verify(version, "checkpoint")


def test_an_ousted_writer_can_change_nothing_whatever_its_clock_says(url, model, monkeypatch):
    old, new, snapshot = Store(url), Store(url), capture(model)
    with ExitStack() as stack:
        stack.enter_context(old.writing())
        with monkeypatch.context() as patch:
            patch.setattr(folder, "time", SimpleNamespace(time=lambda: time.time() + 10**6))
            old.write(Version(1, 1), "update", snapshot)
            ahead = old.new_epoch()
        stack.enter_context(new.writing())
        assert new.new_epoch() > ahead

        files = new.files()
        for change in (
            old.new_epoch,
            lambda: old.write(ahead, "checkpoint", snapshot),
            lambda: old.put("learner.json", b"{}"),
            lambda: prune(old, ahead, keep_hours=0),
        ):
            with pytest.raises(SupersededError):
                change()
        assert (new.files(), new.get("learner.json")) == (files, None)


def test_a_write_that_slips_past_the_fence_is_not_followed(url, model):
    store = Store(url)
    old = store.create(capture(model))
    follower = Follower(Store(url), small())
    follower.catch_up()
    with store.writing():
        store.write(new := store.new_epoch(), "checkpoint", capture(model))
    store.write(old.next(), "update", capture(model, whole=False))
    follower.fetch()()
    assert follower.version == new


def test_a_claim_whose_reply_is_lost_does_not_oust_its_own_maker(url, monkeypatch):
    def lose_reply(*arguments, put=Bucket.put_if_absent):
        put(*arguments)
        raise OSError("timed out")

    store = Store(url)
    with store.writing():
        first = store.new_epoch()
        with monkeypatch.context() as patch:
            patch.setattr(Bucket, "put_if_absent", lose_reply)
            with pytest.raises(OSError, match="timed out"):
                store.new_epoch()
        assert store.new_epoch() > first


def test_a_refused_new_store_does_not_oust_the_writer(url, model):
    store = Store(url)
    with store.writing():
        store.write(store.new_epoch(), "checkpoint", capture(model))
        with pytest.raises(LivectrError, match="never overwritten"):
            Store(url).create(capture(model))
        assert store.new_epoch() > store.versions("checkpoint")[0]


def test_errors_name_the_cause_and_no_secret(url, monkeypatch):
    with pytest.raises(OSError, match="s3://missing/x answered NoSuchBucket"):
        Store("s3://missing/x").files()
    with pytest.raises(LivectrError, match=r"^A store is a folder, or s3://BUCKET/PREFIX.$"):
        Store("s3://user:password@models/x")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(OSError, match=f"^{url} answered SignatureDoesNotMatch$"):
        Store(url).files()
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(LivectrError, match="no credentials") as caught:
        Store(url)
    assert KEY not in str(caught.value)


def test_the_file_commands_and_python_take_a_bucket(livectr, url, tmp_path):
    (tmp_path / "events.jsonl").write_bytes(b"\n".join(events(0, 300)))
    livectr.call("train", "events.jsonl", "--store", url)
    version = livectr.store.versions("checkpoint")[0]
    assert len(livectr.call("predict", "events.jsonl", "--store", url).split()) == 300
    assert f"Wrote version {version}" in livectr.call("export", "out", "--store", url)
    assert str(version) in livectr.call("snapshots", "list", "--store", url)
    assert livectr.call("snapshots", "verify") == "1 sound, 0 damaged\n"
    assert "Rolled back" in livectr.call("snapshots", "rollback", version)
    scorer = StoreScorer(url, "lr")
    assert scorer.version == str(livectr.store.versions("checkpoint")[1])
    assert scorer.predict_proba_one(PROBE) == pytest.approx(LRClassifier.load(url).predict_proba_one(PROBE))
    assert {path.name for path in tmp_path.iterdir()} == {"events.jsonl", "out", "tmp"}


@pytest.mark.parametrize("command", ["learn", "serve"])
def test_a_bucket_needs_kafka(livectr, url, command):
    assert "needs Kafka" in livectr.call(command, status=2)
    assert not Bucket(url).names("claims")


def test_a_folder_needs_neither_the_extra_nor_a_thread(tmp_path):
    code = """
import sys, threading
import livectr_service.api.app, livectr_service.learner.loop
from livectr.store.folder import Store
with (store := Store(sys.argv[1])).writing():
    store.post("note.json", b"1")
    print(store.peek("note.json"), "obstore" in sys.modules, threading.active_count())
"""
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True) == "b'1' False 1\n"
