import gc

import msgspec
import numpy as np
import psutil
import pytest
from safetensors.numpy import save_file

from livectr.errors import BusyError, DamagedError, LivectrError
from livectr.store import file
from livectr.store.folder import Store
from livectr.store.follower import Follower
from livectr.store.snapshot import Snapshot, capture, restore
from tests.library.helpers import VARIED, learn, predict, small, state, varied, varied_events

EVENTS, PROBES = varied_events(100), varied(10, seed=5)
FAULTS = {
    "slot outside": ("lr.linear/0/slots", lambda slots: slots + np.uint32(2**12)),
    "signed slots": ("lr.linear/0/slots", lambda slots: -slots.astype(np.int32)),
    "fewer slots": ("lr.linear/0/slots", lambda slots: slots[1:]),
    "scalar slots": ("lr.linear/0/slots", lambda slots: np.array(slots[0])),
    "no slots": ("lr.linear/0/slots", None),
    "no rows": ("ffm.latents/0/rows", None),
    "narrow rows": ("ffm.latents/0/rows", lambda rows: rows[:, :, :4].copy()),
    "rows without parts": ("ffm.latents/0/rows", lambda rows: rows[:, :0]),
    "flat rows": ("fm.latents/0/rows", np.ravel),
    "float64 rows": ("fm.latents/0/rows", lambda rows: rows.astype(np.float64)),
    "nan rows": ("poly2.pairs/0/rows", lambda rows: rows * np.nan),
    "infinite scales": ("scales/0/rows", lambda rows: rows - np.inf),
    "nan blend": ("blend", lambda weights: weights * np.nan),
    "short blend": ("blend", lambda weights: weights[:1]),
    "integer blend": ("blend", lambda weights: weights.astype(np.int64)),
    "no blend": ("blend", None),
    "short fields": ("ffm.fields", lambda fields: fields[:1]),
    "no fields": ("ffm.fields", None),
}
LEARNING_FAULTS = {
    "short covariance": ("covariance", lambda covariance: covariance[0]),
    "infinite covariance": ("covariance", lambda covariance: covariance + np.inf),
    "nan balance": ("balance", lambda usual: usual * np.nan),
    "no balance": ("balance", None),
    "short tallies": ("lr.tallies", lambda tallies: tallies[0]),
    "weights alone": ("lr.linear/0/rows", lambda rows: rows[:, :1].copy()),
}


@pytest.fixture
def model():
    model = small(fields=VARIED)
    learn(model, EVENTS)
    return model


@pytest.fixture
def follower(model, tmp_path):
    Store(tmp_path).create(capture(model))
    follower = Follower(Store(tmp_path), small())
    follower.catch_up()
    return follower


def spoiled(snapshot, name, change):
    arrays = dict(snapshot.arrays)
    original = arrays.pop(name)
    return Snapshot(snapshot.header, arrays | ({name: change(original)} if change else {}))


def load(path, **options):
    with file.read(path) as snapshot:
        return restore(snapshot, **options)


def test_a_file_holds_the_model_and_its_notes(model, tmp_path):
    size = file.write(tmp_path / "model", capture(model, {"offset": 2**62}))
    with file.read(tmp_path / "model") as snapshot:
        assert snapshot.header == capture(model, {"offset": 2**62}).header
        assert snapshot.settings == model.settings
        assert state(restore(snapshot)) == state(model)
    assert [path.stat().st_size for path in tmp_path.iterdir()] == [size]


def test_a_large_table_is_stored_in_pieces(tmp_path):
    model = small("ffm", bits=14)
    learn(model, [b'{"label":1,"features":{"id":%d,"a":1}}' % i for i in range(15_000)])
    file.write(tmp_path / "model", capture(model), durable=False)
    assert "ffm.latents/1/rows" in state(model)
    assert np.array_equal(load(tmp_path / "model").tables["ffm.latents"].data, model.tables["ffm.latents"].data)


@pytest.mark.parametrize("fault", FAULTS | LEARNING_FAULTS)
def test_sound_checksums_do_not_pass_unsound_arrays(model, tmp_path, fault):
    file.write(tmp_path / "model", spoiled(capture(model), *(FAULTS | LEARNING_FAULTS)[fault]), durable=False)
    for serving in {False, fault in FAULTS}:
        with pytest.raises(DamagedError):
            load(tmp_path / "model", serving=serving)


@pytest.mark.parametrize("change", [{"settings": {"lr": {"bits": 99}}}, {"blend_inputs": ["x"]}, {"recent": 5}])
def test_an_unsound_header_is_damage(model, tmp_path, change):
    header, arrays = capture(model)
    file.write(tmp_path / "model", Snapshot(msgspec.structs.replace(header, **change), arrays), durable=False)
    with pytest.raises(DamagedError):
        load(tmp_path / "model")


def test_another_programs_file_is_refused(tmp_path):
    save_file({"weights": np.zeros(3)}, tmp_path / "model")
    with pytest.raises(DamagedError, match="no livectr snapshot"):
        load(tmp_path / "model")


def test_a_newer_format_is_refused_and_not_taken_for_damage(model, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(file, "FORMAT", file.FORMAT + 1)
        file.write(tmp_path / "model", capture(model))
    with pytest.raises(LivectrError, match="Upgrade") as caught:
        load(tmp_path / "model")
    assert not isinstance(caught.value, DamagedError)


def test_a_store_has_one_writer_and_is_never_overwritten(model, follower):
    with follower.store.writing(), pytest.raises(BusyError):
        follower.store.create(capture(model))
    with pytest.raises(LivectrError, match="never overwritten"):
        follower.store.create(capture(model))
    assert follower.store.new_epoch() > follower.version


@pytest.mark.parametrize("fault", FAULTS)
def test_no_part_of_an_unsound_update_is_served(model, follower, fault):
    store, version, before = follower.store, follower.version, predict(model, *PROBES)
    learn(model, EVENTS)
    store.write(version.next(), "update", spoiled(capture(model, whole=False), *FAULTS[fault]))
    for reader in (follower, Follower(store, small())):
        reader.catch_up()
        assert (reader.version, reader.damaged) == (version, {(version.next(), "update")})
        assert np.array_equal(predict(reader.model, *PROBES), before)


def test_a_follower_passes_over_torn_files_until_a_checkpoint_makes_them_good(model, follower):
    store, first = follower.store, follower.version
    learn(model, EVENTS)
    for kind in ("update", "checkpoint"):
        size = store.write(first.next(), kind, capture(model))
        path = store.path(first.next(), kind)
        path.write_bytes(path.read_bytes()[: size // 2])
    follower.catch_up()
    assert (follower.version, len(follower.damaged)) == (first, 2)
    store.write(first.next().next(), "checkpoint", capture(model))
    follower.catch_up()
    assert (follower.version, follower.damaged) == (first.next().next(), set())
    assert np.array_equal(predict(follower.model, *PROBES), predict(model, *PROBES))


def test_fetching_does_not_change_what_is_served(model, follower):
    before = predict(model, *PROBES)
    learn(model, EVENTS)
    follower.store.write(follower.version.next(), "update", capture(model, whole=False))
    swap = follower.fetch()
    assert np.array_equal(predict(follower.model, *PROBES), before)
    swap()
    assert np.array_equal(predict(follower.model, *PROBES), predict(model, *PROBES))


def test_memory_returns_to_its_base_after_swaps(tmp_path):
    model, store = small("lr", bits=24), Store(tmp_path)
    learn(model, [b'{"label":1,"features":{"id":%d}}' % i for i in range(200_000)])  # These reach all of its 268 MB.
    (header, arrays), follower, used = capture(model), Follower(store, small()), []
    gc.disable()  # A busy worker may not get to a full collection for a long time.
    try:
        for seed in range(21):  # Other settings, so that each needs a model of its own.
            version, settings = store.new_epoch(), header.settings | {"seed": seed}
            store.write(version, "checkpoint", Snapshot(msgspec.structs.replace(header, settings=settings), arrays))
            follower.catch_up()
            assert follower.version == version
            used.append(psutil.Process().memory_info().rss)
    finally:
        gc.enable()
    assert used[-1] - used[0] < 32 << 20


@pytest.mark.parametrize("name", ["poly2", "fm", "ffm"])
def test_a_new_epoch_replaces_the_weights_in_place(tmp_path, name):
    model, store, snapshots = small(name), Store(tmp_path), []
    for start in (0, 100):
        learn(
            model, [b'{"label":%d,"features":{"a":%d,"f%d":1}}' % (i % 2, i, start) for i in range(start, start + 100)]
        )
        snapshots.append(capture(model))
    follower, held = Follower(store, small()), set()
    for snapshot in (*snapshots, snapshots[0]):
        store.write(store.new_epoch(), "checkpoint", snapshot)
        follower.catch_up()
        held.add(follower.model)
        fresh = restore(snapshot, serving=True)
        for table in fresh.tables:
            np.testing.assert_array_equal(follower.model.tables[table].data, fresh.tables[table].data)
        for array in fresh.weights:
            np.testing.assert_array_equal(follower.model.weights[array], fresh.weights[array])
        assert follower.model.events_learned == snapshot.header.events_learned
    assert len(held) == 1
