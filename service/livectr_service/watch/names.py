"""Names for a few hashed fields or values, which become the labels of metrics."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator, Set
from itertools import islice
from typing import Any

import msgspec

from livectr.features.naming import flatten
from livectr.features.rows import Rows

OTHER = "(other)"
_LONGEST = 100
_SIGHTINGS = 3
_CANDIDATES = 5000
_MAX_BYTES, _MAX_VALUES = 256_000, 2000
"""With these, no event takes long to search for a name."""


class Names:
    """A key keeps its name for good, so labels never churn. It has to recur first, so one-offs take no room."""

    def __init__(self, limit: int) -> None:
        self.of: dict[int, str] = {}
        self._limit, self._seen = limit, Counter[int]()

    def note(self, keys: Set[int], spellings: Iterable[tuple[int, str]]) -> None:
        """Count a sighting of each key. `spellings` is only gone through when one of them has earned a name."""
        if len(self.of) >= self._limit:
            return
        if len(self._seen) > _CANDIDATES:
            self._seen.clear()
        self._seen.update(keys - self.of.keys())
        earned = {key for key in keys if self._seen[key] >= _SIGHTINGS}
        for key in earned:
            del self._seen[key]
        for key, name in spellings if earned else ():
            if key in earned and len(self.of) < self._limit and (name := label(name)) not in (OTHER, *self.of.values()):
                self.of.setdefault(key, name)


def label(value: Any, longest: int = _LONGEST) -> str:
    """Return a user's value as short, printable text."""
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    return "".join(c if c.isprintable() else "\ufffd" for c in text[:longest]) + "…" * (len(text) > longest)


def keys_of(rows: Rows, event: int) -> set[int]:
    """Return the keys of one event's features, with those of its context."""
    return {*rows.keys[: rows.starts[0]].tolist(), *rows.keys[rows.starts[event] : rows.starts[event + 1]].tolist()}


def readings(document: bytes | msgspec.Raw) -> Iterator[tuple[str, Any]]:
    """Yield each value in some JSON under every name that it may have as a field.

    Where the features start depends on the event's shape. The hashes of what was encoded tell which reading is right.
    """
    with contextlib.suppress(ValueError):
        for path, value in islice(flatten(bytes(document)), _MAX_VALUES) if len(document) <= _MAX_BYTES else ():
            if value not in (None, "") and len(path) <= 2 * _LONGEST:
                parts = path.split(".")
                yield from ((".".join(parts[start:]), value) for start in range(min(len(parts), 6)))
