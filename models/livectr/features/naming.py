"""Finds the field and value behind each hashed feature, by encoding the values one at a time."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from livectr.features.encoder import Encoder
from livectr.settings import field_name


class Leaf(NamedTuple):
    """One value of one field, with the keys of the one or two features that it became."""

    field: str
    value: str
    keys: list[int]


def leaves(encoder: Encoder, features: bytes) -> list[Leaf]:
    """Take apart features that the encoder accepts. A key that several values share goes to the first."""
    pairs = list(_flatten(json.loads(features, parse_int=_raw, parse_float=_raw, object_pairs_hook=tuple), ()))
    rows = encoder.features([msgspec.json.encode({field: value}) for field, value in pairs])
    keys, starts = rows.keys[: rows.starts[-1]].tolist(), rows.starts.tolist()
    found, seen = [], set[int]()
    for (field, value), start, end in zip(pairs, starts, starts[1:], strict=False):
        if own := [key for key in keys[start:end] if key not in seen]:
            found.append(Leaf(field, value if isinstance(value, str) else msgspec.json.encode(value).decode(), own))
            seen.update(own)
    return found


def _raw(number: str) -> msgspec.Raw:
    return msgspec.Raw(number.encode())


def _flatten(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    if isinstance(value, tuple):
        for key, inner in value:
            yield from _flatten(inner, (*path, field_name(key)))
    elif isinstance(value, list):
        for item in value:
            yield from _flatten(item, path)
    else:
        yield ".".join(path), value
