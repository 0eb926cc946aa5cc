"""Who may read and write. An API on an outside address is only ever called in this process."""

import asyncio
import json

import httpx
import pytest

from livectr_service.api.app import create_app
from livectr_service.config import Config
from tests.service.learned import PROBE, clicks, events

READ, WRITE = "read-s3cret", "write-s3cret"
OUTSIDE, BOTH = {"host": "0.0.0.0"}, {"read_token": READ, "write_token": WRITE}
PROXIED = {"allowed_hosts": ["CTR.example"]}


def bearer(token):
    return {"authorization": f"Bearer {token}"}


@pytest.mark.parametrize(
    ("settings", "headers", "reading", "writing"),
    [
        ({}, {}, 200, 202),
        ({}, {"host": "[::1]:8000"}, 200, 202),
        ({}, {"origin": "http://localhost:8000"}, 200, 202),
        ({}, {"origin": "http://localhost:3000"}, 200, 403),
        ({}, {"origin": "https://page.example", "content-type": "text/plain"}, 200, 403),
        ({}, {"origin": "null"}, 200, 403),
        ({}, {"host": "page.example:8000", "origin": "http://page.example:8000"}, 403, 403),
        ({}, {"host": "127.0.0.1.page.example"}, 403, 403),
        (PROXIED, {"host": "ctr.example"}, 200, 403),
        (PROXIED | {"write_token": WRITE}, {"host": "ctr.example"} | bearer(WRITE), 200, 202),
        (OUTSIDE, {}, 200, 403),
        (OUTSIDE, {"host": "ctr.example"} | bearer(""), 200, 403),
        (OUTSIDE | {"write_token": WRITE}, {}, 200, 401),
        (OUTSIDE | {"write_token": WRITE}, bearer(WRITE[:-1]), 200, 401),
        (OUTSIDE | {"write_token": WRITE}, bearer(WRITE), 200, 202),
        ({"read_token": READ}, bearer(READ), 200, 403),
        (BOTH, {}, 401, 401),
        (BOTH, {"authorization": f"Basic {WRITE}"}, 401, 401),
        (BOTH, {"authorization": b"Bearer \xff"}, 401, 401),
        (BOTH, bearer(READ), 200, 401),
        (BOTH, bearer(WRITE), 200, 202),
    ],
)
def test_access(tmp_path, settings, headers, reading, writing):
    app = create_app(Config(store=tmp_path, models=["lr"], lr={"bits": 9}, **settings))

    async def call():
        client = httpx.AsyncClient(
            transport=httpx.ASGITransport(app), base_url="http://localhost:8000", headers=headers
        )
        async with app.router.lifespan_context(app), client:
            reads = [await client.get(path) for path in ("/v1/model", "/metrics")]
            reads += [await client.post(path, json={"features": {}}) for path in ("/v1/predict", "/v1/explain")]
            reads += [await client.post("/v1/rank", json={"candidates": []})]
            assert {reply.status_code for reply in reads} == {reading}
            assert not [reply for reply in reads if "access-control-allow-origin" in reply.headers]
            assert (await client.post("/v1/events", content=clicks(1)[0])).status_code == writing
            assert [(await client.get(path)).status_code for path in ("/healthz", "/readyz")] == [200, 200]

    asyncio.run(call())
    assert (tmp_path / "events.sqlite").exists() == (writing == 202)


def test_by_default_only_loopback_is_listened_on(livectr):
    service = livectr.start("run")
    service.reports(lambda report: report["version"] != "0-0")
    sockets = [socket for child in service.children() for socket in child.net_connections()]
    assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}


def test_secrets_are_shown_and_stored_nowhere(livectr, kafka):
    livectr.use_kafka(kafka)
    livectr.append([*events(0, 10), b"bad"])
    livectr.settings |= BOTH | {
        "log_format": "json",
        "kafka__servers": kafka.secure_servers,
        "kafka__security_protocol": "SASL_SSL",
        "kafka__sasl_mechanism": "SCRAM-SHA-256",
        "kafka__username": kafka.username,
        "kafka__ca_file": kafka.cert_file,
    }
    seen = livectr.call("run", status=2, kafka__password=kafka.password, kafka__pasword="s3cret", read_token="s3cret")
    for password, written, check in [
        ("wrong-s3cret", 503, lambda report: "password" in str(report["learner"]["problem"])),
        (kafka.password, 202, lambda report: report["events_learned"] == 11),
    ]:
        service = livectr.start("run", kafka__password=password)
        replies = [service.api.post("/v1/predict", json={"features": PROBE}, headers=bearer("guess-s3cret"))]
        service.api.headers.update(bearer(WRITE))
        replies += [service.api.post("/v1/events", content=clicks(1)[0])]
        assert [reply.status_code for reply in replies] == [401, written]
        service.reports(check)
        replies += [service.api.get(path) for path in ("/v1/model", "/metrics", "/openapi.json")]
        seen += "".join(reply.text for reply in replies) + str([child.cmdline() for child in service.children()])
        assert service.stop() == 0
        assert {json.loads(line)["process"] for line in service.output.splitlines()} == {"api", "learner"}
        seen += service.output
        seen += "".join(path.read_text("latin-1") for path in livectr.folder.rglob("*") if path.is_file())
    assert "s3cret" not in seen
    assert kafka.password not in seen
