"""Packs features into 16-bit words: three for a usual one, where the encoder's arrays take six.

A feature with x = 1 is a short code for its field, then its value's hash. A code belongs for ever to the first field
that lands on it. Any other feature is an escape, then its whole key and x.
"""

import numpy as np
from numpy.typing import NDArray

from livectr.compiled import Floats, Ints, inline
from livectr.compiled.machine import at, put

Words = NDArray[np.uint16]
CODES = 1 << 15
LONGEST = 7
"""The most words that a feature takes."""
_ESCAPE = 0xFFFF


@inline
def _write(words: Words, i: int, value: int) -> None:
    put(words, i, value)
    put(words, i + 1, value >> 16)


@inline
def _read(words: Words, i: int) -> int:
    value: int = at(words, i) | at(words, i + 1) << 16
    return value


@inline
def pack(keys: Ints, x: Floats, start: int, end: int, fields: Ints, words: Words, i: int) -> int:
    """Write a span of features at `i`, and return where they end."""
    for t in range(start, end):
        key = at(keys, t)
        field, code = key >> 32, key >> 32 & CODES - 1
        if not at(fields, code):
            put(fields, code, field)
        usual = at(fields, code) == field and at(x, t) == 1
        put(words, i, code if usual else _ESCAPE)
        _write(words, i + 1, key)
        if not usual:
            _write(words, i + 3, field)
            _write(words, i + 5, int(np.float32(at(x, t)).view(np.int32)))
        i += 3 if usual else LONGEST
    return i


@inline
def unpack(words: Words, i: int, fields: Ints, keys: Ints, x: Floats, start: int, end: int) -> None:
    for t in range(start, end):
        if at(words, i) == _ESCAPE:
            put(keys, t, _read(words, i + 3) << 32 | _read(words, i + 1))
            put(x, t, np.uint32(_read(words, i + 5)).view(np.float32))
            i += LONGEST
        else:
            put(keys, t, at(fields, at(words, i)) << 32 | _read(words, i + 1))
            put(x, t, 1)
            i += 3
