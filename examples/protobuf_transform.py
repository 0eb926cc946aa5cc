"""Reads Protobuf records in schema-registry framing. Needs `pip install protobuf`.

    protoc --include_imports --descriptor_set_out=events.desc events.proto
    EVENTS_DESCRIPTOR=events.desc LIVECTR_TRANSFORM=examples.protobuf_transform:decode livectr run --kafka ...

The message's name becomes the event's type, so messages called Impression and Click need no further config.
"""

import io
import os
from pathlib import Path

from google.protobuf import descriptor_pb2, json_format, message_factory

FILES = descriptor_pb2.FileDescriptorSet.FromString(Path(os.environ["EVENTS_DESCRIPTOR"]).read_bytes()).file
CLASSES = message_factory.GetMessages(FILES)
SCHEMA = FILES[-1]


def read_index(stream):
    """Read a zigzag varint that is not negative."""
    number = shift = 0
    while (byte := stream.read(1)[0]) & 0x80:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
    return (number | byte << shift) >> 1


def decode(key, headers, value):
    """A record is a zero byte, its schema's id in four bytes, the path to its message in that schema, and the body."""
    if value[0] != 0:
        raise ValueError("not in schema-registry framing")
    stream = io.BytesIO(value[5:])
    top, *nested = [read_index(stream) for _ in range(read_index(stream))] or [0]
    kind = CLASSES[f"{SCHEMA.package}.{SCHEMA.message_type[top].name}".lstrip(".")].DESCRIPTOR
    for index in nested:
        kind = kind.nested_types[index]
    message = message_factory.GetMessageClass(kind).FromString(stream.read())
    # Protobuf leaves zeros out. A request that gives them would otherwise have features that were never learned.
    fields = json_format.MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
    yield {"type": kind.name} | fields
