"""Kafka while the broker comes and goes."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from copy import copy

import pytest

from livectr_service.sources.base import DeadLetter, UnavailableError
from tests.sources.reading import CLIENTS, drain, events, filed_letters, read, read_until, wait_for


@pytest.fixture
def restarted(kafka):
    """Leave the broker as other tests expect it."""
    yield
    kafka.stop()
    kafka.start()


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("livectr_service.sources.kafka.client.Cluster.request_ms", 200)
    monkeypatch.setattr("livectr_service.sources.kafka.fetcher.RETRY_SECONDS", 0.01)


def test_a_broker_that_goes_and_returns_loses_and_repeats_nothing(kafka, restarted, store):
    """Starting a broker is slow, so every client goes through the one outage."""
    stories = [live_through_an_outage(kafka, store, client) for client in CLIENTS]
    with ThreadPoolExecutor() as pool:
        for event in (kafka.stop, lambda: kafka.start("auto.create.topics.enable=true"), lambda: None):
            list(pool.map(next, stories))
            event()


def live_through_an_outage(kafka, store, client):
    """Yield for the broker to stop, for it to start, and at the end."""
    store, topic = copy(store), kafka.create_topic()
    store.client = client
    store.use(servers=kafka.servers, topic=topic)
    running, sink = store.source(), store.sink()
    sink.append(events(0, 5))
    assert drain(running, 5) == events(0, 5)
    held = store.source()
    held.hold([f"{topic}:0"])
    read_until(held, lambda _: held.progress() == ({f"{topic}:0": 5}, None))

    yield
    started_meanwhile = store.source()
    with pytest.raises(UnavailableError, match=f"a Kafka broker to answer at {kafka.servers}"):
        sink.append(events(100, 101))
    for source in (running, started_meanwhile, held):
        wait_for(source, "a Kafka broker")
        assert source.progress().lag == {}
    running.checkpointed(running.position(), running.position())

    yield
    assert drain(running) == []
    sink.append(events(5, 8))
    assert drain(running, 3) == events(5, 8)
    assert drain(started_meanwhile, 8) == events(0, 8)
    assert read_until(held, lambda _: held.progress() == ({f"{topic}:0": 8}, None)) == []
    held.hold([])
    assert drain(held, 8) == events(0, 8)

    # Even a broker that creates topics on demand is not asked to bring this one back.
    with kafka.admin() as admin:
        admin.delete_topics([topic])
        wait_for(running, "to be created")
        with pytest.raises(UnavailableError, match="to be created"):
            sink.append(events(0, 1))
        assert running.read(1) == []
        assert topic not in admin.list_topics()
    kafka.create_topic(name=topic)
    sink.append(events(8, 9))
    assert read(running, 1) == events(8, 9)
    yield


@pytest.mark.usefixtures("quick_retries", "client")
@pytest.mark.parametrize("protocol", ["PLAINTEXT", "SSL"])
@pytest.mark.parametrize("behaviour", ["refuses", "never answers"])
def test_a_long_outage_is_logged_once_and_leaks_nothing(store, caplog, behaviour, protocol):
    with socket.socket() as broker:
        broker.bind(("127.0.0.1", 0))
        if behaviour == "never answers":
            broker.listen()
        store.use(servers=f"127.0.0.1:{broker.getsockname()[1]}", security_protocol=protocol)
        threads = threading.active_count()
        source, sink = store.source(), store.sink()
        wait_for(source, "a Kafka broker")
        with ThreadPoolExecutor(8) as pool:
            appends = [pool.submit(sink.append, events(0, 1)) for _ in range(32)]
        assert all(isinstance(append.exception(), UnavailableError) for append in appends)
        letters = [DeadLetter("clicks:0:0", "malformed", "", b"\xff")]
        source.set_aside(letters)
        assert filed_letters(store.folder) == letters
        assert threading.active_count() <= threads + 2
        assert sum(message.startswith("Waiting for") for message in caplog.messages) == 1
