"""Gives each field its column in the rows of a field-aware model, in the order in which fields are first learned."""

from livectr.compiled import Ints, inline
from livectr.compiled.lanes import first, lanes, load
from livectr.compiled.machine import at, put


@inline
def _owner(key: int) -> int:
    return key >> 32 << 1 | 1


@inline
def column_of(fields: Ints, key: int, guess: int) -> int:
    """Return the column of a key's field: its own, else the first free one, else one that it shares."""
    if guess >= 0 and at(fields, guess) == _owner(key):
        return guess
    for start in range(0, len(fields), 4):
        known = load(fields, start, lanes(0, 4))
        found: int = first((known == _owner(key)) | (known == 0))
        if found < 4:
            return start + found
    return (key >> 32) % len(fields)


@inline
def find_columns(fields: Ints, keys: Ints, columns: Ints, claim: bool) -> tuple[int, bool]:
    """Write each key's column over the last event's. Return how many they reach, and whether all were in use."""
    used, known = 0, True
    for i in range(len(keys)):
        own = column_of(fields, at(keys, i), at(columns, i))
        known &= at(fields, own) != 0
        if claim and not at(fields, own):
            put(fields, own, _owner(at(keys, i)))
        put(columns, i, own)
        used = max(used, own + 4 & ~3)
    return used, known
