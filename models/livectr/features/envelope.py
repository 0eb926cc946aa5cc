"""What an event says besides its features: its label, weight, type, ids and time."""

import math

import numpy as np

from livectr.compiled import NIL, Bytes, Ints, inline, outline
from livectr.features import codes
from livectr.features.names import TYPES, resolve
from livectr.features.numbers import read_time
from livectr.features.text import hash_text, mix
from livectr.features.values import read_amount

ENVELOPE = np.dtype(
    [
        ("event", np.int64),  # What kind of event it is.
        ("record", np.int64),  # Which record of the batch it came from.
        ("roles", np.int64),  # The keys that it gave a value.
        ("id", np.int64),
        ("click_id", np.int64),
        ("slot", np.int64),
        ("ts", np.float64),  # Epoch seconds, or NaN if it is no time.
        ("probability", np.float64),
    ]
)
EVENT, RECORD, ROLES, ID, CLICK_ID, SLOT, TS, PROBABILITY, SIZE = range(9)
"""The same, as columns of int64."""


@inline
def bits(value: float) -> int:
    return np.float64(value).view(np.int64)  # type: ignore[return-value]


@inline
def clear(envelope: Ints) -> None:
    for column in range(SIZE):
        envelope[column] = 0
    envelope[PROBABILITY] = bits(math.nan)


@outline
def note(envelope: Ints, role: int, names: Ints, data: Bytes, start: int, end: int) -> None:
    """Take down a value that can be no reason to reject a labelled event, whatever it is."""
    if role & codes.TYPE:
        envelope[EVENT] = resolve(names, data, start, end, TYPES)[2] or codes.OTHER
    if role & codes.TS:
        envelope[TS] = bits(read_time(data, start, end))
    if role & codes.PROBABILITY:
        envelope[PROBABILITY] = bits(read_amount(data, start, end))
    text = hash_text(data, start, end, NIL)
    if role & codes.CANDIDATE:
        envelope[SLOT] = text
    for part in range(8):
        if role & codes.ID << part:
            envelope[ID] ^= mix(text, part)
        if role & codes.CLICK_ID << part:
            envelope[CLICK_ID] ^= mix(text, part)
