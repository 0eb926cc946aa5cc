"""The routes, on two real workers that serve a model which no longer changes."""

import gzip
import json
import math
import socket
import subprocess
import sys

import pytest

from tests.service.learned import PROBE, events, probability, unbroken
from tests.service.running import PATIENCE, Livectr

MODELS = ["blend", "lr", "poly2", "fm"]
GOOD = '{"label": 1, "features": {"ad": "a"}}'


@pytest.fixture(scope="module")
def livectr(tmp_path_factory):
    with Livectr(tmp_path_factory.mktemp("api"), fields={"price": "number"}) as livectr:
        livectr.append(events(0, 3000))
        first = livectr.start("run")
        first.reports(events_learned=3000)
        first.stop()
        yield livectr


@pytest.fixture(scope="module")
def service(livectr):
    service = livectr.start("serve", "--workers", 2)
    yield service
    assert service.stop() == 0
    assert "Traceback" not in service.output


def test_a_prediction_is_that_of_the_library(livectr, service):
    reply = service.post("/v1/predict", {"features": PROBE})
    assert reply == {
        "probability": probability(unbroken(livectr.store, events(0, 3000))),
        "model": "blend",
        "version": str(livectr.store.versions("checkpoint")[-1]),
    }
    assert len({service.predict(PROBE, model=name) for name in MODELS}) == len(MODELS)


@pytest.mark.parametrize("model", MODELS)
def test_rank_equals_predict_in_any_company(service, model):
    ads = [{"id": n, "features": {"ad": f"ad-{n}"} | ({"site": "site-2"} if n % 2 else {})} for n in range(6)]
    alone = [{"id": ad["id"], "probability": service.predict(PROBE | ad["features"], model=model)} for ad in ads]
    best_first = sorted(alone, key=lambda result: -result["probability"])

    def rank(candidates, **more):
        return service.post("/v1/rank", {"context": PROBE, "candidates": candidates, "model": model, **more})["results"]

    assert rank(ads) == rank(ads[::-1]) == rank(ads, top_k=10**30) == best_first
    assert rank(ads, top_k=2) == best_first[:2]
    assert rank(ads[:1]) == alone[:1]
    assert rank([]) == []


@pytest.mark.parametrize("model", MODELS)
def test_an_explanation_sums_to_the_prediction(service, model):
    reply = service.post("/v1/explain", {"features": PROBE, "model": model})
    logit = reply["bias"] + sum(part["contribution"] for part in reply["features"] + reply["pairs"])
    assert logit == pytest.approx(reply["logit"], abs=1e-4)
    assert 1 / (1 + math.exp(-reply["logit"])) == pytest.approx(reply["probability"])
    assert reply["probability"] == service.predict(PROBE, model=model)
    assert {part["field"]: part["value"] for part in reply["features"]} == PROBE


@pytest.mark.parametrize("features", [{}, {"tags": []}, {"price": 0}, {"bid": 3e19}, {"é": {"a": [None, ""]}}])
def test_odd_features_have_a_probability(service, features):
    assert all(0 < service.predict(features, model=name) < 1 for name in MODELS)


def test_predicting_changes_nothing(service):
    before = service.predict(PROBE), service.get("/v1/model")["table_occupancy"]
    service.post("/v1/rank", {"candidates": [{"id": n, "features": {"ad": f"new-{n}"}} for n in range(1000)]})
    assert (service.predict(PROBE), service.get("/v1/model")["table_occupancy"]) == before


def test_the_reports_agree(service):
    report, metrics = service.get("/v1/model"), service.metrics()
    assert report["events_learned"] == metrics['livectr_events_total{outcome="learned"}'] == 3000
    assert report["models"]["fm"]["log_loss"] == metrics['livectr_model_log_loss{model="fm",window="lifetime"}']
    assert report["learner"]["state"] == "stopped"
    assert service.get("/healthz") == {"status": "ok"}
    assert service.get("/readyz") == {"status": "ready", "version": report["version"]}


def test_every_example_in_the_openapi_document_works(service):
    assert "/openapi.json" in service.api.get("/docs").text
    paths = service.get("/openapi.json")["paths"]
    assert {"/v1/predict", "/v1/rank", "/v1/explain", "/v1/events", "/v1/model"} <= paths.keys()
    for path, methods in paths.items():
        for method, operation in methods.items():
            example = operation["requestBody"]["content"]["application/json"]["example"] if method == "post" else None
            reply = service.api.request(method, path, json=example)
            assert reply.is_success, reply.text
            assert str(reply.status_code) in operation["responses"]


@pytest.mark.parametrize(
    ("body", "count"),
    [
        (GOOD, 1),
        (json.dumps(json.loads(GOOD), indent=2), 1),
        (f"[{GOOD},\n{GOOD}]", 2),
        (f"\ufeff{GOOD}\r\n\r\n{GOOD}\n{GOOD}\n", 3),
        ("[]", 0),
    ],
)
def test_events_come_alone_in_an_array_or_as_lines(service, body, count):
    reply = service.api.post("/v1/events", content=body)
    assert (reply.status_code, reply.json()) == (202, {"accepted": count})


def wide(fields):
    return {f"f{n}": "x" for n in range(fields)}


REFUSALS = [
    ("predict", "", "", "truncated"),
    ("predict", "[]", "", "Expected `object`"),
    ("predict", "{}", "", "`features`"),
    ("predict", '{"features": {}, "modle": "lr"}', "", "`modle`"),
    ("predict", '{"features": 3}', "features", "object"),
    ("predict", '{"features": {}, "model": "ffm"}', "model", "one of lr, poly2, fm, blend"),
    ("predict", '{"features": {"cvr": NaN}}', "features.cvr", "not a finite number"),
    ("predict", '{"features": {"a": {"b": 1e999}}}', "features.a.b", "not a finite number"),
    ("predict", '{"features": {"price": "cheap"}}', "features.price", "not a number"),
    ("predict", b'{"features": {"ad": "\xff"}}', "features.ad", "UTF-8"),
    ("predict", '{"features": ' + '{"a":' * 33 + "1" + "}" * 34, "features.a.a", "nested more than 32"),
    ("predict", '{"features": {"a": ' + "[" * 100_000, "features.a", "nested more than 32"),
    ("predict", {"features": wide(1001)}, "features", "more than 1,000 features"),
    ("predict", {"features": {"a": "x" * 1_000_000}}, "features", "larger than 1,000,000 bytes"),
    ("explain", '{"features": {"price": "cheap"}}', "features.price", "not a number"),
    ("rank", {"candidates": [{"features": {}}]}, "candidates[0]", "`id`"),
    ("rank", {"candidates": [], "top_k": 0}, "top_k", ">= 1"),
    ("rank", {"context": {"price": "x"}, "candidates": []}, "context.price", "not a number"),
    ("rank", {"candidates": [{"id": 1, "features": {"price": p}} for p in (1, "x")]},
     "candidates[1].features.price", "not a number"),
    ("rank", {"candidates": [{"id": 1, "features": {}}] * 10_001}, "candidates", "<= 10000"),
    ("rank", {"candidates": [{"id": 1, "features": wide(1000)}] * 110}, "candidates", "pairs of features"),
    ("events", "", "", "events[0]"),
    ("events", '{"features": {}}', "", "no 'label'"),
    ("events", '{"label": 2, "features": {}}', "label", "got 2"),
    ("events", '{"label": 1, "weight": -1, "features": {}}', "weight", "above 0"),
    ("events", f'{GOOD}\n{{"label": 1, "features": {{"cvr": NaN}}}}', "features.cvr", "events[1]"),
    ("events", f"[{GOOD}, 7]", "", "events[1]: expected a JSON object"),
    ("events", {"label": 1, "features": wide(1001)}, "", "more than 1,000 features"),
]  # fmt: skip


@pytest.mark.parametrize(("route", "body", "field", "cause"), REFUSALS, ids=range(len(REFUSALS)))
def test_a_bad_body_is_refused_with_its_field_and_cause(service, route, body, field, cause):
    reply = service.api.post(f"/v1/{route}", content=json.dumps(body) if isinstance(body, dict) else body)
    assert reply.status_code == 422, reply.text
    problem = reply.json()
    assert problem.get("field", "").startswith(field), problem
    assert cause in problem["detail"]
    assert len(reply.content) < 2000


def test_too_much_in_one_request_is_refused(service):
    chunks = (b" " * 2**20 for _ in range(33))
    for body, cause in (
        (b" " * (2**25 + 1), "33,554,432 bytes"),
        (chunks, "bytes"),
        (b"{}\n" * 100_001, "100,000 events"),
    ):
        reply = service.api.post("/v1/events", content=body)
        assert reply.status_code == 413
        assert cause in reply.json()["detail"]


def test_other_mistakes_are_refused(service):
    compressed = service.api.post(
        "/v1/events", content=gzip.compress(GOOD.encode()), headers={"content-encoding": "gzip"}
    )
    replies = [compressed, service.api.get("/v1/predict"), service.api.get("/v2/predict")]
    assert [reply.status_code for reply in replies] == [415, 405, 404]
    assert all(reply.json()["detail"] for reply in replies)


def test_a_body_that_is_cut_short_is_not_taken_for_a_whole_one(service):
    with socket.create_connection(("127.0.0.1", service.api.base_url.port)) as connection:
        connection.sendall(f"POST /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n\r\n{GOOD}".encode())
    service.until(
        lambda: service.metrics().get('livectr_request_duration_seconds_count{route="/v1/events",status="400"}')
    )


def test_generated_requests_get_the_documented_replies(livectr, service):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = f"--checks={checks},negative_data_rejection --max-examples=25 --seed=1 --generation-database=none"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{service.url}/openapi.json", *options.split()]
    done = subprocess.run(
        command, cwd=livectr.folder, env=livectr.environment, capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "generated" in done.stdout
