import os
import shutil
import uuid

import pytest

from livectr.store.folder import Store
from tests.scale.seaweed import Seaweed
from tests.service.running import Livectr


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("Tests on an object store need SeaweedFS's `weed`, which is not installed")
    server = Seaweed(tmp_path_factory.mktemp("seaweed"))
    yield server
    server.stop()


@pytest.fixture
def seaweed(server, monkeypatch):
    """The running server, with the only `AWS_*` variables leading to it."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in (server.variables | {"NO_PROXY": "127.0.0.1"}).items():
        monkeypatch.setenv(name, value)
    server.start()
    return server


@pytest.fixture
def url(seaweed):
    return f"s3://models/{uuid.uuid4().hex}/live"


@pytest.fixture
def livectr(tmp_path, url):
    with Livectr(tmp_path, store=url) as livectr:
        livectr.store = Store(url)
        yield livectr
