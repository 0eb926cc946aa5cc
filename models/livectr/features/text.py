"""JSON strings: finding their end, decoding them and hashing them.

The buffer holds a control character after each record, which no string can cross, and `SLACK` spare bytes after
that, so a read may run past a record's end.
"""

import numpy as np

from livectr.compiled import Bytes, inline, outline
from livectr.compiled.lanes import Lanes, first, lanes, load
from livectr.compiled.machine import at, fold, put, word

SLACK = 512
BLOCK = 32
QUOTE, BACKSLASH = b'"\\'
# The fractional parts of the square roots of 2, 3 and 5. Stored models depend on them.
ROOT2, ROOT3, ROOT5 = 0x6A09E667F3BCC909, 0xBB67AE8584CAA73B - 2**64, 0x3C6EF372FE94F82B

_ESCAPES = np.zeros(256, np.int64)
_ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX = np.full(256, -(1 << 20), np.int64)
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_KEEP = np.repeat(np.array([0xFF, 0], np.uint8), 16)
"""From index 16 - n on, a mask that keeps n bytes."""


@inline
def block(data: Bytes, i: int) -> Lanes:
    """Return the next bytes. They compare as signed, so any that is not ASCII is below zero."""
    return load(data, i, lanes(0, BLOCK))


@inline
def mix(a: int, b: int) -> int:
    """Hash two integers."""
    h: int = fold(fold(a ^ ROOT2, b ^ ROOT3), ROOT5)
    return h


@inline
def head(data: Bytes, start: int, end: int) -> int:
    """Return up to eight bytes of a span as one integer."""
    value: int = word(data, start) & word(_KEEP, 16 - min(end - start, 8))
    return value


@inline
def hash_text(data: Bytes, start: int, end: int, seed: int) -> int:
    h = seed ^ (end - start)
    while end - start > 16:
        h = fold(word(data, start) ^ ROOT2, word(data, start + 8) ^ h)
        start += 16
    keep = 16 - (end - start)
    return mix(word(data, start) & word(_KEEP, keep), word(data, start + 8) & word(_KEEP, keep + 8) ^ h)


@inline
def read_string(data: Bytes, i: int, spare: int) -> tuple[int, int, int]:
    """Read the string whose opening quote is at `i`.

    Return the span of its UTF-8 text, which is at `spare` if it had escapes, and the position after its closing
    quote, which is -1 if it is malformed.
    """
    end = _plain_end(data, i + 1)
    if at(data, end) == QUOTE:
        return i + 1, end, end + 1
    return _read_hard_string(data, i + 1, end, spare)


@inline
def _plain_end(data: Bytes, i: int) -> int:
    while True:
        text = block(data, i)
        plain: int = first((text == QUOTE) | (text == BACKSLASH) | (text < 0x20))
        i += plain
        if plain < BLOCK:
            return i


@outline
def _read_hard_string(data: Bytes, start: int, i: int, spare: int) -> tuple[int, int, int]:
    out, copied = spare, start
    while at(data, i) != QUOTE:
        if at(data, i) == BACKSLASH:
            out = _copy(data, copied, i, out)
            code, i = _read_escape(data, i)
            out, copied = _write_letter(data, out, max(code, 0)), i
        elif at(data, i) >= 0x80:
            code, i = read_letter(data, i)
        else:
            code, i = (0 if at(data, i) >= 0x20 else -1), _plain_end(data, i)
        if code < 0 or 0xD800 <= code < 0xE000:
            return start, start, -1
    if copied == start:
        return start, i, i + 1
    return spare, _copy(data, copied, i, out), i + 1


@inline
def _copy(data: Bytes, start: int, end: int, out: int) -> int:
    for i in range(end - start):
        put(data, out + i, at(data, start + i))
    return out + end - start


@inline
def read_letter(data: Bytes, i: int) -> tuple[int, int]:
    """Return the UTF-8 code point at `i`, or -1 if it is malformed, and the position after it."""
    code = at(data, i)
    if code < 0x80:
        return code, i + 1
    size = 2 if code < 0xE0 else 3 if code < 0xF0 else 4
    valid = 0xC2 <= code <= 0xF4
    code &= 0x7F >> size
    for j in range(1, size):
        valid &= at(data, i + j) >> 6 == 2
        code = code << 6 | at(data, i + j) & 0x3F
    return (code if valid and _size(code) == size and code <= 0x10FFFF else -1), i + size


@inline
def _size(code: int) -> int:
    return 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)


@inline
def _write_letter(data: Bytes, out: int, code: int) -> int:
    size = _size(code)
    for j in range(size - 1, 0, -1):
        put(data, out + j, 0x80 | code & 0x3F)
        code >>= 6
    put(data, out, code if size == 1 else 0xF00 >> size | code)
    return out + size


@inline
def _read_escape(data: Bytes, i: int) -> tuple[int, int]:
    simple = at(_ESCAPES, at(data, i + 1))
    if simple:
        return simple, i + 2
    code, low = _read_unit(data, i), _read_unit(data, i + 6)
    if code >> 10 == 0xD800 >> 10 and low >> 10 == 0xDC00 >> 10:
        return 0x10000 + (code - 0xD800 << 10) + low - 0xDC00, i + 12
    return code, i + 6


@inline
def _read_unit(data: Bytes, i: int) -> int:
    """Return the value of the `\\uXXXX` at `i`, or a negative number if there is none."""
    unit = 0 if at(data, i) == BACKSLASH and at(data, i + 1) == 0x75 else -1
    for j in range(i + 2, i + 6):
        unit = unit * 16 + at(_HEX, at(data, j))
    return unit
