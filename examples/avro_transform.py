"""Reads Avro records in schema-registry framing. Needs `pip install fastavro`.

SCHEMA_REGISTRY_URL=http://localhost:8081 LIVECTR_TRANSFORM=examples.avro_transform:decode livectr run --kafka ...
"""

import functools
import io
import json
import logging
import os
import time

import fastavro
import httpx


@functools.cache
def schema(number):
    """Wait out a registry that is down. Raising would send every record meanwhile to the dead letters."""
    while True:
        try:
            reply = httpx.get(f"{os.environ['SCHEMA_REGISTRY_URL']}/schemas/ids/{number}")
            if not reply.is_server_error:
                return fastavro.parse_schema(json.loads(reply.raise_for_status().json()["schema"]))
        except httpx.TransportError as error:
            logging.warning("Waiting for the schema registry: %s", error)
        time.sleep(1)


def decode(key, headers, value):
    """A record is a zero byte, its schema's id in four bytes, and the Avro body."""
    if value[0] != 0:
        raise ValueError("not in schema-registry framing")
    yield fastavro.schemaless_reader(io.BytesIO(value[5:]), schema(int.from_bytes(value[1:5])))
