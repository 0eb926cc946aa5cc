"""What one value becomes under each kind of field.

A feature is a 64-bit key and a real x. The key's upper half is the field's hash, so sorted features are grouped by
field. Its lower half hashes the field and the value together, and picks the slot. In a real-valued feature, which
has no value to hash, the halves are equal.
"""

import math

from numba.cpython.unsafe.numbers import leading_zeros

from livectr.compiled import Bytes, Floats, Ints, inline, outline
from livectr.compiled.lanes import Lanes, first
from livectr.compiled.machine import at, put, word
from livectr.features.codes import (
    AUTO,
    BUCKET,
    CATEGORY,
    IGNORE,
    INVALID_JSON,
    KIND_BITS,
    MAX_FEATURES,
    NOT_FINITE,
    NOT_NUMBER,
    NOT_TIME,
    NUMBER,
    TIME,
)
from livectr.features.numbers import (
    LOWER,
    MINUS,
    PLUS,
    POINT,
    ZERO,
    E,
    not_digit,
    read_number,
    read_time,
    short_integer,
    write_number,
)
from livectr.features.text import BLOCK, block, hash_text, head, mix

LOW = 0xFFFFFFFF
LARGEST = 1e30
"""Where a raw value is cut off, so that a sum of them fits a float32."""
TRUE, FALSE, NULL = (int.from_bytes(text, "little") for text in (b"true", b"false", b"null"))
_TRUES, _FALSES = (
    tuple(int.from_bytes(spell(text), "little") for spell in (bytes.lower, bytes.title, bytes.upper))
    for text in (b"true", b"false")
)
_BUCKETS, _HOURS, _WEEKDAYS, _TRUTHS = range(1, 5)


@inline
def is_real(key: int) -> bool:
    return (key >> 32 ^ key) & LOW == 0


@inline
def _numeral_size(text: Lanes) -> int:
    size: int = first(not_digit(text) & (text != POINT) & (text != MINUS) & (text != PLUS) & ((text | LOWER) != E))
    return size


@inline
def numeral_end(data: Bytes, i: int) -> int:
    """Return where the run of characters that a number can hold ends."""
    while True:
        run = _numeral_size(block(data, i))
        i += run
        if run < BLOCK:
            return i


@inline
def read_truth(data: Bytes, start: int, end: int) -> int:
    """Return 1 for true and 0 for false, as JSON, Python or a spreadsheet spells them, and -1 for other text."""
    text = head(data, start, end)
    true = (end - start == 4) & ((text == _TRUES[0]) | (text == _TRUES[1]) | (text == _TRUES[2]))
    false = (end - start == 5) & ((text == _FALSES[0]) | (text == _FALSES[1]) | (text == _FALSES[2]))
    return 2 * true + false - 1


@inline
def read_amount(data: Bytes, start: int, end: int) -> float:
    """Return a number, with true and false as 1 and 0, or NaN."""
    truth = read_truth(data, start, end)
    return float(truth) if truth >= 0 else read_number(data, start, end).value


@inline
def add(keys: Ints, x: Floats, n: int, field: int, value: int, amount: float) -> int:
    put(keys, n, field & ~LOW | value & LOW)
    put(x, n, amount)
    return n + 1


@inline
def add_value(
    keys: Ints, x: Floats, n: int, field: int, kind: int, data: Bytes, start: int, end: int, quoted: bool, spare: int
) -> int:
    """Add the features of the text at `data[start:end]` at index `n`. Return the new count, or a problem.

    The count never passes `MAX_FEATURES` by more than two. From `spare` on, `data` must have room for twice the text.
    """
    text, size = block(data, start), end - start
    integer = first(not_digit(text)) >= size
    if quoted:
        letters = word(data, start) & LOW | LOWER * 0x01010101
        plain = integer | (_numeral_size(text) < min(size, BLOCK)) & (letters != TRUE) & (letters != FALSE & LOW)
    else:
        plain = integer & ((size == 1) | (first(text == ZERO) > 0))
    if kind <= CATEGORY and plain:
        return add(keys, x, n, field, hash_text(data, start, end, field), 1.0)
    if kind == BUCKET and plain & integer & (size <= 8):
        count = short_integer(data, start, size)
        return add(keys, x, n, field, _bucket_of(field, 64 - leading_zeros(count), count), 1.0)
    if kind == IGNORE and (plain or quoted):
        return n
    if kind > KIND_BITS and quoted:
        return _add_parts(keys, x, n, field, kind, data, start, end, spare)
    return _add_parsed(keys, x, n, field, kind & KIND_BITS, data, start, end, quoted, spare)


@outline
def _add_parts(
    keys: Ints, x: Floats, n: int, field: int, kind: int, data: Bytes, start: int, end: int, spare: int
) -> int:
    for i in range(start, end + 1):
        if i == end or at(data, i) == kind >> 8:
            if i > start and 0 <= n <= MAX_FEATURES:
                n = _add_parsed(keys, x, n, field, kind & KIND_BITS, data, start, i, start >= 0, max(spare, end))
            start = i + 1
    return n


@outline
def _add_parsed(
    keys: Ints, x: Floats, n: int, field: int, kind: int, data: Bytes, start: int, end: int, quoted: bool, spare: int
) -> int:
    number, truth = read_number(data, start, end), read_truth(data, start, end)
    if not (quoted or number.strict or truth >= 0):
        return INVALID_JSON
    if kind == IGNORE:
        return n
    if number.wild and math.isinf(number.value) and not quoted:
        return NOT_FINITE

    if kind <= CATEGORY:
        if truth >= 0:
            return add(keys, x, n, field, mix(field ^ _TRUTHS, truth), 1.0)
        if not number.strict or (number.wild and quoted):
            return add(keys, x, n, field, hash_text(data, start, end, field), 1.0)
        if kind == AUTO and number.exponent < 0:
            # A measurement rarely repeats, so it is learned by size. A short one may be a version or a price point.
            n = add(keys, x, n, field, _bucket(field, number.value), 1.0)
            if number.digits > 3:
                return n
        return add(keys, x, n, field, hash_text(data, spare, write_number(data, number, spare), field), 1.0)

    if kind == TIME:
        seconds = read_time(data, start, end)
        if math.isnan(seconds):
            return NOT_TIME
        hours = math.floor(seconds / 3600)
        n = add(keys, x, n, field, mix(field ^ _HOURS, hours % 24), 1.0)
        return add(keys, x, n, field, mix(field ^ _WEEKDAYS, hours // 24 % 7), 1.0)

    amount = float(truth) if truth >= 0 else number.value
    if not math.isfinite(amount):
        return NOT_NUMBER if math.isnan(amount) else NOT_FINITE
    if kind == BUCKET:
        return add(keys, x, n, field, _bucket(field, amount), 1.0)
    size = math.log1p(abs(amount)) if kind == NUMBER else min(abs(amount), LARGEST)
    return add(keys, x, n, field, field >> 32, math.copysign(size, amount))


@inline
def _bucket(field: int, amount: float) -> int:
    return _bucket_of(field, math.frexp(amount)[1], amount)


@inline
def _bucket_of(field: int, power: int, amount: float) -> int:
    """Hash the sign and the power of two of a number. Zero has a bucket to itself."""
    return mix(field ^ _BUCKETS, 4 * power + (amount > 0) + 2 * (amount < 0))
