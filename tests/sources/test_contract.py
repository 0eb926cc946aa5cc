"""What holds for the embedded log and for Kafka, through either client, alike."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import msgspec
import pytest

from livectr.errors import LivectrError
from livectr_service.sources.base import DeadLetter, Position
from tests.sources.reading import CLIENTS, drain, events, filed_letters, read, read_chunks, read_until


@pytest.fixture(autouse=True, params=["embedded", *CLIENTS])
def kind(request, store):
    if request.param != "embedded":
        store.client = request.param
        request.getfixturevalue("topic")
    return request.param


def test_records_come_back_in_order_with_their_offsets(store):
    values = [*events(0, 25_000), b"\xff", b""]
    store.sink().append(values)
    source, seen = store.source(), []
    while len(seen) < len(values):
        for chunk in source.read(1):
            seen += zip(chunk.offsets, chunk.values, strict=True)
        assert sum(source.position().offsets.values()) == len(seen)
    assert seen == list(enumerate(values))


def test_an_idle_source_gets_new_records(store):
    source, sink = store.source(), store.sink()
    sink.append([])
    assert drain(source) == []
    sink.append(events(0, 3))
    assert drain(source, 3) == events(0, 3)


def test_one_record_and_two_restarts_is_read_once(store):
    store.sink().append(events(0, 1))
    position, values = Position(), []
    for _ in range(3):
        source = store.source(position)
        values += drain(source)
        position = msgspec.json.decode(msgspec.json.encode(source.position()), type=Position)
        source.close()
    assert values == events(0, 1)
    assert position.missed == 0


def test_recovery_replays_from_the_fallback_whatever_was_checkpointed_since(store):
    store.log = store.log.model_copy(update={"keep_bytes": 0})
    source, sink = store.source(), store.sink()
    sink.append(events(0, 5))
    read(source, 5)
    fallback = source.position()
    sink.append(events(5, 9))
    read(source, 4)
    source.checkpointed(source.position(), fallback)
    source.close()
    assert drain(store.source(fallback), 4) == events(5, 9)


def test_lag_counts_what_is_unread(store):
    store.sink().append(events(0, 25_000))
    source = store.source()
    count = len(read(source, 1))
    assert list(source.progress().lag.values()) == [25_000 - count]


def test_threads_share_a_sink_and_each_keeps_its_order(store):
    sink, appends = store.sink(), [events(n, n + 50) for n in range(0, 2000, 50)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(sink.append, appends))
    values = drain(store.source(), 2000)
    assert len(values) == 2000
    for append in appends:
        assert [value for value in values if value in append] == append


def test_a_position_past_the_end_is_reported_and_nothing_is_replayed(store, caplog):
    source, sink = store.source(), store.sink()
    sink.append(events(0, 5))
    read(source, 5)
    source = store.source(Position(source.position().logs, dict.fromkeys(source.position().offsets, 100)))
    assert drain(source) == []
    assert "read up to offset 100 but now ends at 5" in caplog.text
    sink.append(events(5, 7))
    assert read(source, 2) == events(5, 7)


def test_a_position_from_another_topic_is_refused(store):
    with pytest.raises(LivectrError, match=r"learned from the Kafka topic 'views'.*or use a new store"):
        store.source(Position({"views": "id"}, {"views:0": 3}))


def test_a_position_with_nothing_read_fits_any_log(store):
    store.sink().append(events(0, 2))
    source = store.source(Position({"views": "id"}, {"views:0": 0}))
    assert read(source, 2) == events(0, 2)
    assert list(source.position().offsets.values()) == [2]


def test_dead_letters_keep_their_bytes_and_reasons(store, kind, request):
    values = [b"\xff\x00\n", b"", "é\ud800".encode(errors="surrogatepass"), *events(0, 5000)]
    letters = [DeadLetter(f"clicks:0:{n}", "malformed", "not JSON: é", value) for n, value in enumerate(values)]
    store.source().set_aside(letters)
    if kind == "embedded":
        assert filed_letters(store.folder) == letters
    else:
        records = request.getfixturevalue("kafka").consume(f"{store.kafka.topic}.dead-letters")
        assert [(*(text.decode() for _, text in r.headers), r.value) for r in records] == letters
        assert [name for name, _ in records[0].headers] == ["origin", "reason", "detail"]
        assert [r.key.decode() for r in records] == [letter.origin for letter in letters]
        assert not (store.folder / "dead-letters.jsonl").exists()


def test_records_carry_their_time_and_only_on_request_their_envelope(store):
    before = time.time_ns() // 10**6
    store.sink().append(events(0, 1), "clicks")
    after = time.time_ns() // 10**6
    (plain,), (whole,) = (read_chunks(store.source(envelopes=wanted), 1) for wanted in (False, True))
    assert (plain.role, plain.keys, plain.headers) == ("events", [], [])
    assert (whole.keys, [list(headers) for headers in whole.headers]) == ([None], [[]])
    assert plain.times == whole.times
    assert plain.times[0] in range(before, after + 1)


def test_a_held_partition_gives_nothing_but_shows_its_lag(store):
    source, sink = store.source(), store.sink()
    sink.append(events(0, 2))
    (chunk, *_) = read_chunks(source, 2)
    source.hold([chunk.partition])
    sink.append(events(2, 5))
    assert read_until(source, lambda _: source.progress().lag == {chunk.partition: 3}) == []
    assert source.read(0.2) == []
    assert source.position().offsets == {chunk.partition: 2}
    source.hold([])
    assert read(source, 3) == events(2, 5)


def test_a_new_store_starts_where_it_is_told_and_an_old_one_where_it_was(store):
    sink = store.sink()
    sink.append(events(0, 2))
    time.sleep(0.002)
    between = datetime.now(UTC)
    time.sleep(0.002)
    sink.append(events(2, 5))
    starts = [datetime(1960, 1, 1, tzinfo=UTC), between, datetime(2999, 1, 1, tzinfo=UTC), "latest"]
    sources = [store.source(start_at=start) for start in starts]
    assert [drain(source) for source in sources] == [events(0, 5), events(2, 5), [], []]
    position = sources[-1].position()
    assert (list(position.offsets.values()), position.missed) == ([5], 0)
    sink.append(events(5, 6))
    assert read(store.source(position, start_at="latest"), 1) == events(5, 6)
