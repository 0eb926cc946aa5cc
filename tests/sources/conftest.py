import gc
import threading
from contextlib import ExitStack, closing

import pytest

from livectr_service.sources import open_sink, open_source
from livectr_service.sources.base import Position
from livectr_service.sources.settings import KafkaSettings, LogSettings
from tests.sources.reading import CLIENTS


class Store:
    """Opens sources and sinks on one folder, and closes them after the test."""

    def __init__(self, folder, stack):
        self.folder = folder
        self.client = "kafka-python"
        self.kafka = KafkaSettings()
        self.log = LogSettings()
        self._stack = stack

    def use(self, **settings):
        self.kafka = KafkaSettings(client=self.client, **settings)

    def source(self, position=None, **options):
        source = open_source(self.kafka, self.log, self.folder, position or Position(), **options)
        return self._stack.enter_context(closing(source))

    def sink(self):
        return self._stack.enter_context(closing(open_sink(self.kafka, self.log, self.folder)))


@pytest.fixture
def store(tmp_path):
    before = set(threading.enumerate())
    with ExitStack() as stack:
        yield Store(tmp_path, stack)
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()
    # A socket left open warns when it is collected, which fails the test that left it.
    gc.collect()


@pytest.fixture(params=CLIENTS)
def client(request, store):
    """Each Kafka client in turn, which `store.use` then chooses."""
    store.client = request.param
    return request.param


@pytest.fixture
def topic(kafka, store):
    """A new topic of one partition, which `store` is set to use."""
    store.use(servers=kafka.servers, topic=kafka.create_topic())
    return store.kafka.topic
