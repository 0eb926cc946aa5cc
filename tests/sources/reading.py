"""Ways to drive a source in tests."""

import json
import time

CLIENTS = ["kafka-python", "confluent"]


def events(start, stop):
    return [b'{"label": 0, "features": {"n": %d}}' % n for n in range(start, stop)]


def read_until(source, done):
    """Read until `done(values so far)`, and return the values."""
    values, deadline = [], time.monotonic() + 30
    while not done(values):
        assert time.monotonic() < deadline, f"{len(values)} records, {source.position()}, {source.progress()}"
        values += [value for chunk in source.read(0.05) for value in chunk.values]
    return values


def caught_up(source):
    lag, waiting_for = source.progress()
    return waiting_for is None and lag and not any(lag.values())


def read(source, count):
    """Read `count` records, or more if more come along with them."""
    return read_until(source, lambda values: len(values) >= count)


def drain(source, count=0):
    """Read at least `count` records, and on until the source reports no lag."""
    return read_until(source, lambda values: len(values) >= count and caught_up(source))


def wait_for(source, cause):
    """Read until the source says that it is waiting for `cause`, and check that nothing came meanwhile."""
    assert read_until(source, lambda _: cause in (source.progress().waiting_for or "")) == []


def filed_letters(folder, name="dead-letters.jsonl"):
    lines = [json.loads(line) for line in (folder / name).read_bytes().splitlines()]
    return [(x["origin"], x["reason"], x["detail"], x["value"].encode("utf-8", "surrogateescape")) for x in lines]


def read_chunks(source, count):
    """Read at least `count` records, and return them as they came."""
    chunks, deadline = [], time.monotonic() + 30
    while sum(len(chunk.values) for chunk in chunks) < count:
        assert time.monotonic() < deadline, f"{source.position()}, {source.progress()}"
        chunks += source.read(0.05)
    return chunks
