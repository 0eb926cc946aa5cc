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


def flatten(features: bytes) -> Iterator[tuple[str, Any]]:
    """Yield each value in features that the encoder accepts, with its dotted field name."""
    return _flatten(json.loads(features, parse_int=_raw, parse_float=_raw, object_pairs_hook=tuple), ())


def leaves(encoder: Encoder, features: bytes) -> list[Leaf]:
    """Take features apart as they are scored, constants and all. A key that several values share goes to the first."""
    declared = encoder.settings.declared
    constants = [(name, value) for name, how in declared.items() for value in (how.serve_as, how.default)]
    separators = {name: how.split for name, how in declared.items() if how.split}
    pairs = [
        (name, part)
        for name, value in (*flatten(features), *constants)
        for part in (value.split(separators[name]) if name in separators and isinstance(value, str) else [value])
    ]
    rows, whole = (
        encoder.literally([msgspec.json.encode({name: value}) for name, value in pairs]),
        encoder.features([features]),
    )
    keys, starts, left = (
        rows.keys[: rows.starts[-1]].tolist(),
        rows.starts.tolist(),
        set(whole.keys[: whole.starts[1]].tolist()),
    )
    found = []
    for (name, value), start, end in zip(pairs, starts, starts[1:], strict=False):
        if own := [key for key in keys[start:end] if key in left]:
            found.append(Leaf(name, value if isinstance(value, str) else msgspec.json.encode(value).decode(), own))
            left.difference_update(own)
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
