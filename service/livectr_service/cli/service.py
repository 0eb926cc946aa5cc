"""The commands that run the service."""

from typer import Exit

from livectr_service.cli.options import (
    ClickTopic,
    ConfigFile,
    Host,
    Kafka,
    Port,
    StartAt,
    StoreFolder,
    Topic,
    Workers,
    configure,
)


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
    click_topic: ClickTopic = None,
    start_at: StartAt = None,
) -> None:
    """Run the learner and the API together."""
    from livectr_service.launch import launch

    flags = {"store": store, "host": host, "port": port, "workers": workers, "start_at": start_at}
    raise Exit(launch(configure(config, kafka, topic, click_topic, **flags), learn=True))


def learn(
    config: ConfigFile = None,
    store: StoreFolder = None,
    kafka: Kafka = None,
    topic: Topic = None,
    click_topic: ClickTopic = None,
    start_at: StartAt = None,
) -> None:
    """Run the learner alone: read events, and publish snapshots to the store."""
    settings = configure(config, kafka, topic, click_topic, store=store, start_at=start_at)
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
    click_topic: ClickTopic = None,
) -> None:
    """Run the API alone: follow the store, and answer requests."""
    from livectr_service.launch import launch

    settings = configure(config, kafka, topic, click_topic, store=store, host=host, port=port, workers=workers)
    raise Exit(launch(settings, learn=False))
