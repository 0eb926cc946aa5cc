"""Kafka as the event log. Only `confluent`, and `kafka_python` with `connections` and `batches`, know a client."""

from importlib.util import find_spec

from livectr.errors import LivectrError
from livectr_service.sources.kafka.client import Cluster
from livectr_service.sources.settings import KafkaSettings


def open_cluster(settings: KafkaSettings) -> Cluster:
    """Return the cluster as the configured client reaches it. The other client is never imported."""
    if settings.client == "kafka-python":
        from livectr_service.sources.kafka.kafka_python import PythonCluster

        return PythonCluster(settings)
    if not find_spec("confluent_kafka"):
        raise LivectrError(
            'The Kafka client "confluent" is not installed. Run `pip install ".[confluent]"` in livectr\'s source '
            'folder, or set the client to "kafka-python".'
        )
    from livectr_service.sources.kafka.confluent import ConfluentCluster

    return ConfluentCluster(settings)
