"""Numbers and times written as text, quoted or not."""

import math
from typing import NamedTuple

import numpy as np

from livectr.compiled import NIL, Bytes, inline, outline
from livectr.compiled.lanes import Lanes, first
from livectr.compiled.machine import at, put, word
from livectr.features.text import BLOCK, block

MINUS, PLUS, POINT, ZERO, COLON = b"-+.0:"
E, _T, _Z, _SPACE, _COMMA = b"etz ,"
LOWER = 0x20
_POWERS = np.array([float(f"1e{power}") for power in range(309)])
_TENS = 10 ** np.arange(9)
_DAYS = np.array([0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365])


class Number(NamedTuple):
    """A decimal number: `digits` significant digits, the first at `start`, times ten to the `exponent`."""

    value: float
    """NaN if the text is no number."""
    strict: bool
    """Whether JSON would take it, as it would not `007`, `+1` or `.5`."""
    wild: bool
    """Whether it has an exponent that no float has, as the hexadecimal id `12e45678` does."""
    start: int
    digits: int
    exponent: int


@inline
def not_digit(text: Lanes) -> Lanes:
    return (text < ZERO) | (text > ZERO + 9)


@inline
def _digits_end(data: Bytes, i: int, end: int) -> int:
    while i < end:
        run: int = first(not_digit(block(data, i)))
        i = min(i + run, end)
        if run < BLOCK:
            break
    return i


@inline
def short_integer(data: Bytes, start: int, size: int) -> int:
    """Read one to eight digits with no branch: join them in twos, then in fours, then all."""
    digits: int = word(data, start) << 64 - 8 * size & 0x0F0F0F0F0F0F0F0F
    digits = digits * 10 + (digits >> 8) & 0x00FF00FF00FF00FF
    digits = digits * 100 + (digits >> 16) & 0x0000FFFF0000FFFF
    return digits * 10000 + (digits >> 32) & 0xFFFFFFFF


@inline
def _append_digits(value: int, data: Bytes, start: int, count: int) -> int:
    while count > 0:
        size = min(count, 8)
        value, start, count = value * at(_TENS, size) + short_integer(data, start, size), start + size, count - size
    return value


@inline
def _integer(data: Bytes, start: int, end: int) -> int:
    value = 0
    for i in range(start, end):
        value = min(value * 10 + at(data, i) - ZERO, 1 << 40)
    return value


@outline
def read_number(data: Bytes, start: int, end: int) -> Number:
    sign = at(data, start)
    whole = start + (sign == MINUS or sign == PLUS)
    point = last = _digits_end(data, whole, end)
    if point < end and at(data, point) == POINT:
        last = _digits_end(data, point + 1, end)
    valid = point > whole or last > point + 1
    strict = sign != PLUS and last != point + 1 and (point == whole + 1 or (point > whole and at(data, whole) != ZERO))

    power = 0
    if last < end:
        digits = last + 1 + (at(data, last + 1) == MINUS or at(data, last + 1) == PLUS)
        valid &= at(data, last) | LOWER == E and digits < end and _digits_end(data, digits, end) == end
        power = _integer(data, digits, end) * (-1 if at(data, last + 1) == MINUS else 1) if valid else 0
    if not valid:
        return Number(math.nan, False, False, start, 0, 0)

    scientific = last < end
    while whole < last and (at(data, whole) == ZERO or whole == point):
        whole += 1
    while last > whole and (at(data, last - 1) == ZERO or last - 1 == point):
        last -= 1
    digits = last - whole - (whole < point < last)
    exponent = power + point - last + (last > point) if digits else 0

    taken = min(digits, 18)
    before = min(point - whole, taken) if whole < point else taken
    mantissa = _append_digits(_append_digits(NIL, data, whole, before), data, point + 1, taken - before)
    shift = exponent + digits - taken
    if shift >= 0:
        value = mantissa * at(_POWERS, shift) if shift <= 308 else math.inf
    else:
        value = mantissa / at(_POWERS, min(-shift, 308)) / at(_POWERS, min(max(-shift - 308, 0), 308))
    wild = scientific and (abs(power) > 324 or value == math.inf)
    return Number(-value if sign == MINUS else value, strict, wild, whole, digits, exponent)


@outline
def write_number(data: Bytes, number: Number, out: int) -> int:
    """Write the one spelling of a number, which for an integer is its plain digits, and return where it ends."""
    if number.value < 0:
        put(data, out, MINUS)
        out += 1
    i = number.start
    for j in range(number.digits):
        i += at(data, i) == POINT
        put(data, out + j, at(data, i))
        i += 1
    out += number.digits
    if number.exponent >= 0:
        zeros = number.exponent if number.digits else 1
        for j in range(zeros):
            put(data, out + j, ZERO)
        return out + zeros
    for j in range(7):  # The last byte, 0xFF, is in no text.
        put(data, out + j, number.exponent >> 8 * j)
    return out + 7


@inline
def _part(data: Bytes, i: int, size: int, end: int, most: int) -> float:
    """Return the number of `size` digits at `i`, or NaN if there is none up to `most`."""
    if _digits_end(data, i, min(end, i + size)) != i + size or _integer(data, i, i + size) > most:
        return math.nan
    return float(_integer(data, i, i + size))


@outline
def read_time(data: Bytes, start: int, end: int) -> float:
    """Return the epoch seconds of an ISO 8601 time, UTC unless it says otherwise, or of an epoch time. Else NaN."""
    epoch = read_number(data, start, end).value
    if not math.isnan(epoch):
        for _ in range(3):  # Milliseconds, microseconds or nanoseconds: 1e11 is 1973 in one and 5138 in the last.
            epoch = epoch / 1000 if epoch >= 1e11 else epoch
        return epoch if 0 <= epoch < 1e11 else math.nan
    seconds = 86400 * _read_date(data, start, end)
    i = start + 10
    if i < end and (at(data, i) | LOWER == _T or at(data, i) == _SPACE):
        seconds += 3600 * _part(data, i + 1, 2, end, 23)
        i += 3
        for unit in (60, 1):
            if i < end and at(data, i) == COLON:
                seconds += unit * _part(data, i + 1, 2, end, 59 + (unit == 1))
                i += 3
        if i < end and (at(data, i) == POINT or at(data, i) == _COMMA):
            last = _digits_end(data, i + 1, end)
            seconds += _integer(data, i + 1, min(last, i + 10)) / at(_POWERS, min(last - i - 1, 9))
            i = last
        if i < end and at(data, i) | LOWER == _Z:
            i += 1
        elif i < end and (at(data, i) == PLUS or at(data, i) == MINUS):
            sign = 1 if at(data, i) == MINUS else -1
            seconds += sign * 3600 * _part(data, i + 1, 2, end, 23)
            i += 3
            if i < end:
                i += at(data, i) == COLON
                seconds += sign * 60 * _part(data, i, 2, end, 59)
                i += 2
    return seconds if i == end else math.nan


@inline
def _read_date(data: Bytes, i: int, end: int) -> float:
    """Return the days from 1970 to the `YYYY-MM-DD` at `i`, or NaN."""
    parts = _part(data, i, 4, end, 9999), _part(data, i + 5, 2, end, 12), _part(data, i + 8, 2, end, 31)
    if not (parts[0] * parts[1] * parts[2] > 0 and at(data, i + 4) == MINUS and at(data, i + 7) == MINUS):
        return math.nan
    year, month, day = int(parts[0]), int(parts[1]), int(parts[2])
    leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    if day > at(_DAYS, month) - at(_DAYS, month - 1) + (leap and month == 2):
        return math.nan
    leap_days = (year - 1) // 4 - (year - 1) // 100 + (year - 1) // 400 - 477 + (leap and month > 2)
    return float(365 * (year - 1970) + leap_days + at(_DAYS, month - 1) + day - 1)
