import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest


@pytest.fixture
def api():
    """A stand-in for the API on a free port, which keeps the events that it is sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.events += self.rfile.read(int(self.headers["content-length"])).split(b"\n")
            self.send_response(202)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.events, server.url = [], f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.mark.parametrize("form", ["csv", "flat json"])
def test_rows_become_the_events_that_train_learns(livectr, train, api, rows, as_csv, form):
    rows = [row | {"id": f"r{i}", "weight": 2 - row["click"]} for i, row in enumerate(rows)]
    direct = train(as_csv(rows) if form == "csv" else "\n".join(map(json.dumps, rows)))
    assert livectr("send", "data", "--url", api.url).out == "Sent 600 events\n"
    first = json.loads(api.events[0])
    assert (set(first), set(first["features"])) == (
        {"label", "weight", "features"},
        {*rows[0]} - {"id", "click", "weight"},
    )
    assert train(b"\n".join(api.events)).lines == direct.lines


def test_events_go_as_they_are(livectr, api):
    events = [b'{"label": 1, "id": "a", "features": {"site": "espn"}}', b'{"type": "click", "id": "a"}']
    result = livectr("send", "-", "--url", api.url, stdin=b"\r\n\r\n".join([*events, b"[]"]), code=1)
    assert api.events == events
    assert "line 5: expected a JSON object" in result.err


def test_a_bad_row_is_named_and_not_sent(livectr, api):
    Path("data").write_text("click,a\n1,x\n7,y\n0,z\n")
    result = livectr("send", "data", "--url", api.url, code=1)
    assert api.events == [b'{"label":1,"features":{"a":"x"}}', b'{"label":0,"features":{"a":"z"}}']
    assert "data, line 3" in result.err
