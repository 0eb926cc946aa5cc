"""A look at the newest records of the topics, which leaves no trace."""

import time
from bisect import bisect_left
from collections.abc import Mapping
from contextlib import closing

from livectr_service.sources.base import Chunk
from livectr_service.sources.kafka import open_cluster
from livectr_service.sources.kafka.outage import OutageError
from livectr_service.sources.settings import KafkaSettings

SAMPLE_SECONDS = 10


def newest_records(settings: KafkaSettings, count: int) -> list[Chunk]:
    """Return the records at the last `count` offsets of each topic, or as many as arrive in time."""
    deadline, cluster = time.monotonic() + SAMPLE_SECONDS, open_cluster(settings)
    unread: dict[str, range] = {}
    with closing(cluster.admin()) as admin:
        for topic in settings.roles:
            unread |= _tails(admin.spans(admin.describe(topic).online), count)
    if not unread:
        return []
    chunks, starts = [], {partition: tail.start for partition, tail in unread.items()}
    with closing(cluster.consumer(starts, envelopes=True)) as consumer:
        while unread and time.monotonic() < deadline:
            for chunk in consumer.poll(0.1, starts.keys() - unread):
                if wanted := bisect_left(chunk.offsets, unread[chunk.partition].stop):
                    chunks.append(chunk.cut(0, wanted))
            offsets = consumer.offsets()
            unread = {partition: tail for partition, tail in unread.items() if offsets[partition] < tail.stop}
    if unread and not chunks:
        raise OutageError(f"Kafka at {settings.servers} to send the records of {', '.join(unread)}")
    return chunks


def _tails(spans: Mapping[str, range], count: int) -> dict[str, range]:
    """Share `count` out evenly, the longer partitions making up for the short ones."""
    tails = {}
    for index, partition in enumerate(sorted(spans, key=lambda partition: len(spans[partition]))):
        if share := min(len(spans[partition]), count // (len(spans) - index)):
            tails[partition] = spans[partition][-share:]
            count -= share
    return tails
