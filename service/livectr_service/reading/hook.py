"""Records as they are in the log, to events as JSON."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from pkgutil import resolve_name
from typing import Any

import msgspec

from livectr.errors import InputError, LivectrError

Transform = Callable[[bytes | None, dict[str, bytes], bytes], Iterable[Any] | None]
MAX_EVENTS = 10_000
KEY = "@key"


def load_transform(name: str) -> Transform:
    """Import `module:function`, from the working folder too."""
    sys.path.append(os.curdir)
    try:
        transform: Transform = resolve_name(name)
    except Exception as error:
        raise LivectrError(f"Cannot load the transform {name!r}: {error!r}") from None
    return transform


def apply(transform: Transform, key: bytes | None, headers: dict[str, bytes], value: bytes) -> list[bytes]:
    """Return a record's events. The hook may give dicts or JSON bytes: none, one, or any iterable of them."""
    try:
        made = transform(key, headers, value)
        events = [made] if isinstance(made, Mapping | bytes) else made or ()
        listed = [
            event if isinstance(event, bytes) else msgspec.json.encode(event)
            for event in islice(events, MAX_EVENTS + 1)
        ]
    except Exception as error:
        raise InputError(f"the transform raised {error!r}"[:500], reason="transform") from None
    if len(listed) > MAX_EVENTS:
        raise InputError(f"the transform gave more than {MAX_EVENTS:,} events", reason="too_large")
    return listed


def with_key(event: bytes, key: bytes | None) -> bytes:
    """Put the record's key in its event, where the encoder finds it as it does any part of an id."""
    opening, rest = event.lstrip()[:1], event.lstrip()[1:]
    if not key or opening != b"{":
        return event
    text = msgspec.json.encode(key.decode(errors="backslashreplace"))
    return b'{"%b":%b%b%b' % (KEY.encode(), text, b"" if rest.lstrip().startswith(b"}") else b",", rest)


def recognise_framing(error: InputError, value: bytes) -> InputError:
    """Explain a record that starts as a schema registry frames Avro and Protobuf: a zero, then the schema's id."""
    if error.reason != "invalid_json" or len(value) < 5 or value[0]:
        return error
    cause = (
        f"not JSON, but in schema-registry framing (schema {int.from_bytes(value[1:5])}). Set `transform` to decode it"
    )
    return InputError(cause, reason=error.reason, index=error.index)
