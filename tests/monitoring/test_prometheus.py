"""The metrics, the rules and the dashboard, against Prometheus itself and against the docs."""

import json
import math
import re
import subprocess
from pathlib import Path

import httpx
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.kafka_broker import free_ports
from tests.monitoring.live import FIELD, SETTINGS, VALUE, needs, some_traffic

ROOT = Path(__file__).parents[2]
RULES = [
    rule for group in yaml.safe_load((ROOT / "deploy/alerts.yml").read_text())["groups"] for rule in group["rules"]
]
ALERTS = {rule["alert"]: rule for rule in RULES if "alert" in rule}
MANUAL = (ROOT / "docs/monitoring.md").read_text()


def promtool(*arguments, text=None):
    done = subprocess.run(["promtool", *arguments], cwd=ROOT, input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@needs("promtool")
def test_each_alert_fires_and_stays_quiet():
    promtool("test", "rules", "deploy/alerts.test.yml")
    assert set(re.findall(r'alertname="(\w+)"', (ROOT / "deploy/alerts.test.yml").read_text())) == ALERTS.keys()


def test_each_alert_links_to_its_entry():
    entries = re.findall(r"(?m)^### (Livectr\w+)$", (ROOT / "docs/operations.md").read_text())
    assert entries == list(ALERTS)
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook"] == f"docs/operations.md#{name.lower()}"
        assert f"[{name}](operations.md#{name.lower()})" in MANUAL


def test_the_manual_lists_every_metric(livectr):
    service = livectr.start("run", **SETTINGS)

    def exposed():
        some_traffic(livectr)
        service.predict({"site": "site-0"})
        return set(re.findall(r"(?m)^# TYPE livectr_(\w+)", service.api.get("/metrics").text))

    # A worker's own metrics appear with their first sample.
    service.until(lambda: {"event_to_served_seconds", "sampled_request_fields_total"} <= exposed())
    cells = re.findall(r"(?m)^\| (`.*?) \|", MANUAL)
    assert set(re.findall(r"`(\w+)`", " ".join(cells))) == exposed()


@needs("prometheus")
@needs("promtool")
def test_prometheus_finds_data_for_every_panel_and_rule(livectr):
    service, (port,) = livectr.start("run", workers=2, **SETTINGS), free_ports(1)
    config = yaml.safe_load((ROOT / "deploy/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "250ms", "evaluation_interval": "500ms"}
    config["rule_files"] = [str(ROOT / "deploy" / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"] = [{"targets": [service.url.removeprefix("http://")]}]
    (livectr.folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    flags = "--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address=127.0.0.1:{port}"
    livectr.start(*flags, program=["prometheus"]).says("Server is ready")

    panels = json.loads((ROOT / "deploy/grafana/livectr.json").read_text())["panels"]
    empty = {target["expr"] for panel in panels for target in panel.get("targets", ())}
    empty |= {rule["record"] for rule in RULES if "record" in rule}
    # A rule test makes up its series, so only this shows that the alerts name real ones.
    empty |= {
        found for rule in RULES for found in re.findall(r"(?<![:\w])livectr_\w+(?:{(?!route).*?})?", rule["expr"])
    }
    empty.add('livectr_event_to_served_seconds_count{kind="joined"} > 0')

    with httpx.Client(base_url=f"http://127.0.0.1:{port}/api/v1", trust_env=False) as prometheus:

        def ask(query):
            query = query.replace("$job", "livectr").replace("$__rate_interval", "1m")
            found = prometheus.get("/query", params={"query": query}).raise_for_status().json()["data"]["result"]
            return [series["metric"] for series in found if math.isfinite(float(series["value"][1]))]

        def all_have_data():
            some_traffic(livectr)
            service.post("/v1/rank", {"context": {"site": "a"}, "candidates": [{"id": 1, "features": {"typo": 1}}]})
            empty.difference_update([query for query in empty if ask(query)])
            return not empty

        try:
            service.until(all_have_data)
        finally:
            assert not empty
        for query, label, wanted in (
            ("livectr_sampled_request_fields_total", "field", {"site", "typo"}),
            ("livectr_sampled_event_fields_total", "field", {FIELD, "site"}),
            ("livectr_slice_events_total", "value", {VALUE}),
        ):
            service.until(lambda: all_have_data() and wanted <= {labels[label] for labels in ask(query)})  # noqa: B023
        assert not ask('ALERTS{alertstate="firing"}')
        groups = prometheus.get("/rules").json()["data"]["groups"]
        assert not [rule["lastError"] for group in groups for rule in group["rules"] if rule.get("lastError")]

    text = service.api.get("/metrics").text
    promtool("check", "metrics", text=text)

    def sampled():
        families = text_string_to_metric_families(service.api.get("/metrics").text)
        return [family.samples for family in families if family.name.startswith("livectr_sampled_request")]

    counted = sampled()
    service.every_worker(lambda: sampled() == counted)
