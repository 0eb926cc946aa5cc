"""Opens the model of a store for scoring."""

from pathlib import Path

from livectr.errors import LivectrError
from livectr.model import Model
from livectr.settings import ModelSettings
from livectr.store.folder import Store
from livectr.store.follower import Follower

CLOSED = "lists_every_field"
"""A snapshot's note that its model has learned from flat files alone. The learner's snapshots do not have it."""


def newest(location: Path | str) -> Follower:
    """Load the version that the API would serve. A learner may be running meanwhile."""
    follower = Follower(Store(location), Model(ModelSettings(), serving=True))
    follower.catch_up()
    if not follower.version.epoch:
        raise LivectrError(f"{location} holds no model that can be read. `livectr train FILE --store DIR` makes one.")
    return follower
