import pytest

from tests.service.running import Livectr


@pytest.fixture
def livectr(tmp_path):
    with Livectr(tmp_path) as livectr:
        yield livectr


@pytest.fixture(params=["embedded", "kafka"])
def source(request, livectr):
    """Run the test on each source."""
    if request.param == "kafka":
        livectr.use_kafka(request.getfixturevalue("kafka"))
    return request.param
