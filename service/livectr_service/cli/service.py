"""The commands that run the service."""

from typer import Exit

from livectr_service.cli.options import ConfigFile, Host, Kafka, Port, StoreFolder, Topic, Workers, configure


def demo(port: Port = None) -> None:
    """Run the service on simulated traffic, in a temporary store."""
    from livectr_service.launch import launch_demo

    raise Exit(launch_demo(port))


def run(
    config: ConfigFile = None,
    store: StoreFolder = None,
    host: Host = None,
    port: Port = None,
    workers: Workers = None,
    kafka: Kafka = None,
    topic: Topic = None,
) -> None:
    """Run the learner and the API together."""
    from livectr_service.launch import launch

    raise Exit(launch(configure(config, kafka, topic, store=store, host=host, port=port, workers=workers), learn=True))


def learn(config: ConfigFile = None, store: StoreFolder = None, kafka: Kafka = None, topic: Topic = None) -> None:
    """Run the learner alone: read events, and publish snapshots to the store."""
    settings = configure(config, kafka, topic, store=store)
    from livectr_service.learner import loop

    loop.learn(settings)


def serve(
    config: ConfigFile = None,
    store: StoreFolder = None,
    host: Host = None,
    port: Port = None,
    workers: Workers = None,
    kafka: Kafka = None,
    topic: Topic = None,
) -> None:
    """Run the API alone: follow the store, and answer requests."""
    from livectr_service.launch import launch

    raise Exit(launch(configure(config, kafka, topic, store=store, host=host, port=port, workers=workers), learn=False))
