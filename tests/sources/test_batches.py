"""Unpacking whole batches, against kafka-python's own reader. test_bounds.py runs this again with bounds checks on."""

import random

import pytest
from kafka import TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.errors import CorruptRecordError
from kafka.record import MemoryRecords, MemoryRecordsBuilder

from livectr_service.sources.kafka.batches import RUN_BYTES, Runs

PARTITION = TopicPartition("clicks", 0)


def batch(draw, offset, count, magic=2, codec=0, sizes=(0, 1, 31, 32, 33, 63, 64, 200, 20_000)):
    builder = MemoryRecordsBuilder(magic, codec, 2**30, offset if magic < 2 else 0)
    for _ in range(count):
        key, value = (draw.choice([None, draw.randbytes(draw.choice(sizes))]) for _ in range(2))
        headers = [("name", key)] * draw.randrange(3) if magic == 2 else []
        builder.append(draw.choice([0, 5, 1_800_000_000_000 + draw.randrange(10**9)]), key, value, headers)
    builder.close()
    return bytearray(offset.to_bytes(8, "big") + builder.buffer()[8:])


def theirs(data, offset=0, **options):
    reader = Fetcher.PartitionRecords(offset, PARTITION, MemoryRecords(bytes(data)), **options)
    records = list(reader.record_iterator)
    found = [(r.offset, r.value or b"", -1 if r.timestamp is None else r.timestamp) for r in records]
    return found, reader.next_fetch_offset


def ours(data, offset=0, **options):
    reader, found = Runs(offset, PARTITION, MemoryRecords(bytes(data)), **options), []
    while reader:
        for run in reader.take(1):
            found += zip(run.offsets.tolist(), run.values, run.times.tolist(), strict=True)
    return found, reader.next_fetch_offset


@pytest.mark.parametrize("seed", range(20))
def test_the_records_are_those_that_kafka_python_finds(seed):
    draw, data, offset = random.Random(seed), bytearray(), 7
    for _ in range(12):
        count, magic = draw.choice([1, 3, 140]), draw.choice([0, 1, 2, 2, 2, 2])
        data += batch(draw, offset, count, magic, draw.randrange(5) if magic == 2 else 0)
        offset += count + draw.choice([0, 0, 9])
    start, cut = draw.randrange(offset // 2), data[: len(data) - draw.randrange(2)]  # A response may end in mid-batch.
    assert len(theirs(cut, start)[0]) > 0
    assert ours(cut, start) == theirs(cut, start)


def test_the_broker_s_time_stands_for_all_of_a_batch():
    data = batch(random.Random(0), 0, 20)
    data[22] |= 0x08
    found, _ = ours(data, check_crcs=False)
    assert (found, 20) == theirs(data, check_crcs=False)
    assert len({time for _, _, time in found}) == 1


def test_a_run_is_bounded_however_well_its_batches_compress():
    builder = MemoryRecordsBuilder(2, 4, 2**30)
    builder.append(0, None, bytes(RUN_BYTES // 4), [])
    builder.close()
    data = b"".join(offset.to_bytes(8, "big") + builder.buffer()[8:] for offset in range(1000))
    (run,) = Runs(0, PARTITION, MemoryRecords(data)).take(10_000)
    assert run.offsets.tolist() == [0, 1, 2, 3]


def test_a_batch_with_a_wrong_checksum_is_refused():
    data = batch(random.Random(0), 0, 5)
    data[-3] ^= 1
    with pytest.raises(CorruptRecordError, match="crc"):
        ours(data)


def test_a_malformed_batch_is_refused_or_read_within_its_bytes():
    draw, refused = random.Random(0), 0
    sound = batch(draw, 0, 6, sizes=(0, 1, 5))
    for _ in range(5000):
        data = bytearray(sound)
        start = draw.randrange(57, len(data))  # From the count of records on.
        data[start : start + 9] = (draw.choice([b"\xff" * 9, draw.randbytes(1)]) + data[start + 1 :])[
            : len(data) - start
        ][:9]
        try:
            found, _ = ours(data, check_crcs=False)
        except CorruptRecordError:
            refused += 1
        else:
            assert all(value in data for _, value, _ in found)
    assert 500 < refused < 4900
