"""The status page, in headless Chromium."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.monitoring.live import FIELD, REJECT, SETTINGS, VALUE, needs, some_traffic
from tests.service.running import PATIENCE

pytestmark = needs("chromium")
expect.set_options(timeout=1000 * PATIENCE)


@pytest.fixture
def page():
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page, errors = browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        yield page
        assert not [error for error in errors if "Failed to load resource" not in str(error)]


def test_the_page_follows_a_service_from_blank_to_gone(livectr, page):
    service, asked = livectr.start("run", **SETTINGS), []
    page.on("request", lambda request: asked.append(request.url))
    assert "default-src 'none'" in page.goto(service.url).headers["content-security-policy"]
    expect(page.locator("#verdict")).to_contain_text("Warming up")
    expect(page.locator("#join")).to_be_hidden()

    def drawn():
        some_traffic(livectr)
        return page.locator("#curves path[d*=L]").count() == 4 and VALUE in page.inner_text("#slices")

    service.until(drawn)
    page.reload()
    expect(page.locator("#curves path[d*=L]")).to_have_count(4)
    expect(page.locator("#verdict .good")).to_contain_text(["Calibrated"])
    expect(page.locator("#reliability circle")).not_to_have_count(0)
    expect(page.locator("#as-served")).to_contain_text("as served")
    expect(page.locator("#join")).to_contain_text("Clicks matched100%")
    expect(page.locator("#slices th").first).to_have_text(FIELD)
    expect(page.locator("#rejects code").first).to_have_text(REJECT.decode())
    assert json.loads(page.input_value("#features"))[FIELD] == VALUE

    features = {FIELD: VALUE, "id": 2**63 + 1}
    page.fill("#features", json.dumps(features))
    page.select_option("#model", "lr")
    with page.expect_response("**/v1/explain") as reply:
        page.click("text=Score and explain")
    expect(page.locator("#explanation")).to_contain_text(f"{FIELD} = {VALUE}")
    expect(page.locator("#explanation")).to_contain_text(f"id = {2**63 + 1}")
    expect(page.locator("#explanation")).to_contain_text("by lr")
    shown = float(page.inner_text("#explanation strong").removesuffix("%")) / 100
    assert shown == pytest.approx(reply.value.json()["probability"], abs=0.001)
    page.fill("#features", "[1]")
    page.click("text=Score and explain")
    expect(page.locator("#explanation")).to_contain_text("expected a JSON object")

    assert not page.locator("main img, main script").count()
    assert all(url.startswith(service.url) for url in asked)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.locator("html").evaluate("page => page.scrollWidth <= page.clientWidth")
    service.stop()
    expect(page.locator("#trouble")).to_contain_text("not answering")


def test_the_page_asks_for_the_read_token(livectr, page):
    service = livectr.start("run", read_token="a-read-token")
    assert service.api.get("/v1/status").status_code == 401
    page.goto(service.url)
    page.fill("#token", "a-wrong-token")
    page.keyboard.press("Enter")
    expect(page.locator("#trouble")).to_have_text("That token was refused.")
    expect(page.locator("main")).to_be_hidden()
    page.fill("#token", "a-read-token")
    page.keyboard.press("Enter")
    expect(page.locator("#verdict h2")).to_have_count(3)
    page.reload()
    page.fill("#features", "{}")
    page.click("text=Score and explain")
    expect(page.locator("#explanation strong")).to_have_text("50%")
