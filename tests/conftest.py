import os

import pytest

pytest_plugins = ["tests.kafka_broker"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs everything, so a test that skips there has failed."""
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr}"
    return report
