"""The example transforms, on records framed as a schema registry's serialisers frame them."""

import io
import json
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import fastavro
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from tests.join.rig import T0, Rig

AVRO = {
    "type": "record",
    "name": "Event",
    "fields": [
        {"name": "type", "type": {"type": "enum", "name": "Type", "symbols": ["IMPRESSION", "CLICK"]}},
        {"name": "id", "type": "long"},
        {"name": "ts", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "features", "type": {"type": "map", "values": "string"}},
    ],
}
PROTO = """
name: "events.proto" package: "ads" syntax: "proto3"
message_type {
  name: "Impression"
  field { name: "id" number: 1 type: TYPE_INT64 } field { name: "ts" number: 2 type: TYPE_DOUBLE }
  field { name: "name" number: 3 type: TYPE_STRING } field { name: "position" number: 4 type: TYPE_INT32 }
}
message_type {
  name: "Click"
  field { name: "id" number: 1 type: TYPE_INT64 } field { name: "ts" number: 2 type: TYPE_DOUBLE }
}
"""


class Registry(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path == "/schemas/ids/7" else 404)
        self.end_headers()
        self.wfile.write(json.dumps({"schema": json.dumps(AVRO)}).encode())


def avro(kind, number, delay, schema=7, **features):
    body = io.BytesIO()
    ts = datetime.fromtimestamp(T0 + delay, UTC)
    fastavro.schemaless_writer(body, AVRO, {"type": kind, "id": number, "ts": ts, "features": features})
    return b"\0" + schema.to_bytes(4) + body.getvalue()


def test_avro(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Registry) as registry:
        threading.Thread(target=registry.serve_forever, daemon=True).start()
        monkeypatch.setenv("SCHEMA_REGISTRY_URL", f"http://127.0.0.1:{registry.server_port}")
        rig = Rig(transform="examples.avro_transform:decode")
        rig.append([avro("IMPRESSION", 1, 0, name="a"), avro("IMPRESSION", 2, 0, name="b"), avro("CLICK", 2, 3)])
        rig.append([avro("CLICK", 1, 3, schema=8)])
        rig.finish()
        registry.shutdown()
    assert rig.labels(["a", "b"]) == {("a", 0): 1, ("b", 1): 1}
    assert [letter.reason for letter in rig.letters] == ["transform"]


def test_protobuf(monkeypatch, tmp_path):
    schema = text_format.Parse(PROTO, descriptor_pb2.FileDescriptorProto())
    (tmp_path / "events.desc").write_bytes(descriptor_pb2.FileDescriptorSet(file=[schema]).SerializeToString())
    monkeypatch.setenv("EVENTS_DESCRIPTOR", str(tmp_path / "events.desc"))
    classes = message_factory.GetMessages([schema], descriptor_pool.DescriptorPool())
    shown = [classes["ads.Impression"](id=2**60 + i, ts=T0, name=name) for i, name in enumerate("ab")]
    clicked = classes["ads.Click"](id=2**60 + 1, ts=T0 + 3)

    rig = Rig(transform="examples.protobuf_transform:decode", fields={"name": "category", "position": "category"})
    rig.append([b"\0\0\0\0\x07" + b"\x00" + message.SerializeToString() for message in shown])
    rig.append([b"\0\0\0\0\x07" + b"\x02\x02" + clicked.SerializeToString()])
    rig.finish()
    assert rig.labels(["a", "b"]) == {("a", 0): 1, ("b", 1): 1}
    assert {len(keys) for keys, _ in rig.learned} == {2}
