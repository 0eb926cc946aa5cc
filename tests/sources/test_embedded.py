import subprocess
import sys
from contextlib import ExitStack

import pytest

from livectr.errors import LivectrError
from livectr_service.sources.base import BacklogError, Position, UnavailableError
from livectr_service.sources.settings import LogSettings
from tests.sources.reading import drain, events, read

WRITER = """
import sys
from pathlib import Path
from livectr_service.sources import KafkaSettings, LogSettings, open_sink

sink = open_sink(KafkaSettings(), LogSettings(), Path(sys.argv[1]))
assert "kafka" not in sys.modules
print(flush=True)
sys.stdin.read()
for n in range(50):
    sink.append([f"{sys.argv[2]} {n} {part}".encode() for part in range(3)])
sink.close()
"""


def learn(source, sink, values):
    sink.append(values)
    read(source, len(values))
    source.checkpointed(source.position(), source.position())


def test_processes_create_and_write_the_log_together(store):
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        commands = [[sys.executable, "-c", WRITER, store.folder, name] for name in "abcd"]
        writers = [stack.enter_context(subprocess.Popen(command, **pipes)) for command in commands]
        for writer in writers:
            writer.stdout.readline()
        for writer in writers:
            writer.stdin.close()
        records = [value.decode().split() for value in drain(store.source(), 600)]
    assert [writer.returncode for writer in writers] == [0] * 4
    assert [part for _, _, part in records] == ["0", "1", "2"] * 200
    for name in "abcd":
        assert [int(n) for writer, n, _ in records[::3] if writer == name] == list(range(50))


def test_an_append_that_fails_half_way_stores_nothing(store):
    sink = store.sink()
    with pytest.raises(UnavailableError):
        sink.append([b"good", ["cannot be stored"]])
    sink.append([b"next"])
    assert drain(store.source()) == [b"next"]


def test_a_full_log_accepts_again_once_it_is_read(store):
    store.log = LogSettings(backlog_bytes=1000)
    source, sink = store.source(), store.sink()
    for _ in range(3):
        sink.append(events(0, 100))
        with pytest.raises(BacklogError, match="backlog_bytes is 1,000"):
            sink.append(events(0, 1))
        assert read(source, 100) == events(0, 100)


def test_learned_events_are_kept_up_to_the_cap(store):
    store.log = LogSettings(keep_bytes=10_500)
    values = [b"%980d" % n for n in range(100)]
    learn(store.source(), store.sink(), values)
    newcomer = store.source()
    assert drain(newcomer) == values[-10:]
    assert newcomer.position().missed == 0


def test_offsets_go_on_after_everything_is_trimmed(store):
    store.log = LogSettings(keep_bytes=0)
    source, sink = store.source(), store.sink()
    learn(source, sink, events(0, 5))
    old = source.position()
    learn(source, sink, events(5, 50))
    sink.append(events(50, 51))
    source = store.source(old)
    (chunk,) = source.read(0)
    assert (list(chunk.offsets), source.position().missed) == ([50], 45)


def test_disk_use_levels_off(store):
    store.log = LogSettings(keep_bytes="1MB")
    source, sink, sizes = store.source(), store.sink(), []
    for _ in range(60):
        learn(source, sink, [b"x" * 600] * 1000)
        sizes.append(sum(path.stat().st_size for path in store.folder.iterdir()))
    assert max(sizes[30:]) <= 1.1 * max(sizes[:30]) < 10e6


def test_large_events_are_read_a_few_at_a_time(store):
    store.sink().append([b"x" * 2**20] * 20)
    source = store.source()
    first = read(source, 1)
    assert len(first) < 10
    assert len(first + drain(source)) == 20


@pytest.mark.parametrize("pattern", ["events.sqlite", "events.*"])
def test_a_log_deleted_while_in_use_is_noticed_and_read_from_its_start(store, caplog, pattern):
    store.log = LogSettings(keep_bytes=0)
    source, sink = store.source(), store.sink()
    learn(source, sink, events(0, 5))
    old = source.position()
    for path in store.folder.glob(pattern):
        path.unlink()
    sink.append(events(5, 15))
    assert drain(source, 10) == events(5, 15)
    assert "deleted and recreated" in caplog.text
    source.checkpointed(source.position(), old)
    assert drain(store.source(old)) == events(5, 15)


def test_a_damaged_file_is_named(store):
    (store.folder / "events.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(UnavailableError, match="not a database"):
        store.sink().append(events(0, 1))
    with pytest.raises(LivectrError, match=r"events\.sqlite.*move it away"):
        store.source(Position()).read(0)


def test_a_replay_does_not_count_as_backlog(store):
    store.log = LogSettings(backlog_bytes=1000)
    source, sink = store.source(), store.sink()
    drain(source)
    start = source.position()
    sink.append(events(0, 25_000))
    read(source, 25_000)
    source.checkpointed(source.position(), start)
    sink.append(events(0, 1))
    assert len(read(store.source(start), 1)) < 20_000
    sink.append(events(1, 2))
