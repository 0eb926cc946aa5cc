"""The command that sends simulated events."""

from typing import Annotated

from typer import Option, echo

from livectr.errors import LivectrError
from livectr_service.cli.options import ClickTopic, ConfigFile, Kafka, Topic, Url, configure
from livectr_service.simulator.scenarios import SCENARIOS


def simulate(
    scenario: Annotated[str, Option(help=f"One of demo, {', '.join(SCENARIOS)}.")] = "demo",
    rate: Annotated[float, Option(min=0.1, help="Events a second.")] = 1000,
    events: Annotated[int | None, Option(min=1, help="Stop after this many.")] = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1)] = 0,
    raw: Annotated[bool, Option("--raw", help="Send impressions and delayed clicks, with no labels.")] = False,
    config: ConfigFile = None,
    url: Url = None,
    kafka: Kafka = None,
    topic: Topic = None,
    click_topic: ClickTopic = None,
) -> None:
    """Send simulated traffic to Kafka, or to the API."""
    from livectr_service.sending import sender
    from livectr_service.simulator.feed import DEMO, feed
    from livectr_service.simulator.traffic import Simulator

    if not (world := (SCENARIOS | {"demo": DEMO}).get(scenario)):
        raise LivectrError(f"There is no scenario {scenario!r}. Choose among demo, {', '.join(SCENARIOS)}.")
    with sender(configure(config, kafka, topic, click_topic), url) as deliver:
        sent = sum(len(traffic.labels) for traffic in feed(deliver, Simulator(world, seed), rate, events, raw=raw))
    echo(f"Sent {sent:,} simulated events")
