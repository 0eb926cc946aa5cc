"""A hashed table of weights, which knows the rows that learning has touched."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from livectr.compiled import Floats, Ints, inline, kernel
from livectr.compiled.lanes import lanes, load, store
from livectr.compiled.machine import at, prefetch, put

Shape = tuple[int, int, int]
"""Slots, parts and lanes. Part 0 holds the weights, and the optimiser's state lies beside them in the other parts."""
Piece = tuple[NDArray[np.uint32], Floats]
"""Some slots, and their rows."""

_LINE = 64
_PIECE_BYTES = 2 << 20


def aligned(shape: tuple[int, ...]) -> Floats:
    """Return zeros that start on a cache line."""
    memory = np.zeros(4 * math.prod(shape) + _LINE, np.uint8)  # NumPy asks for huge pages.
    start = -memory.ctypes.data % _LINE
    return memory[start : start - _LINE].view(np.float32).reshape(shape)


class Table:
    """Rows of float32 that start on a cache line. A row of zeros has never been learned."""

    def __init__(self, shape: Shape) -> None:
        self.data = aligned(shape)
        self.touched = np.zeros(-(-shape[0] // 64), np.int64)
        """A bit for each row changed since the last `settle`."""
        self._settled = np.zeros_like(self.touched)

    @property
    def occupancy(self) -> float:
        """The share of the rows that have been learned."""
        return int(np.bitwise_count((self.touched | self._settled).view(np.uint64)).sum()) / len(self.data)

    def settle(self) -> None:
        """Start a new period of changes."""
        self._settled |= self.touched
        self.touched[:] = 0

    def changes(self) -> Iterator[Piece]:
        """Yield the slots changed since the last `settle`, with a copy of their weights."""
        slots = _slots(self.touched)
        if len(slots):
            yield slots, _take(self.data, slots, 1)

    def contents(self) -> Iterator[Piece]:
        """Yield every learned slot, with its whole row, in pieces of a few megabytes."""
        slots = _slots(self.touched | self._settled)
        size = max(1, _PIECE_BYTES // self.data[0].nbytes)
        for start in range(0, len(slots), size):
            yield slots[start : start + size], _take(self.data, slots[start : start + size], self.data.shape[1])

    def check(self, slots: NDArray[np.uint32], rows: Floats) -> None:
        """Raise `ValueError` unless `assign` can take these. Its kernel has no bounds checks."""
        kinds = (slots.dtype.name, slots.ndim, rows.dtype.name, rows.ndim) == ("uint32", 1, "float32", 3)
        if not kinds or rows.shape[0::2] != (len(slots), self.data.shape[2]) or rows.shape[1] < self.data.shape[1]:
            raise ValueError(f"rows of shape {rows.shape} do not fit a table of shape {self.data.shape}")
        if slots.max(initial=0) >= len(self.data):
            raise ValueError("a slot lies outside the table")

    def assign(self, slots: NDArray[np.uint32], rows: Floats) -> None:
        """Set rows to what `changes` or `contents` gave. A table of weights alone takes only those."""
        _assign(self.data, self._settled, slots, rows)

    def difference(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        """Yield what to `assign`, in a table of weights alone, for it to hold these pieces and nothing else."""
        given = np.zeros(len(self.data), np.bool_)
        for slots, rows in pieces:
            given[slots] = True
            differs = (_take(self.data, slots, 1) != rows[:, :1]).any(axis=(1, 2))
            yield slots[differs], np.ascontiguousarray(rows[differs, :1])
        slots = _slots(self._settled)
        slots = slots[~given[slots]]
        yield slots, np.zeros((len(slots), *self.data.shape[1:]), np.float32)


@inline
def stride(table: Floats) -> int:
    size: int = table.shape[1] * table.shape[2]
    return size


@inline
def touch(touched: Ints, slot: int) -> None:
    put(touched, slot >> 6, at(touched, slot >> 6) | 1 << (slot & 63))


def _slots(bits: Ints) -> NDArray[np.uint32]:
    slots = np.empty(int(np.bitwise_count(bits.view(np.uint64)).sum()), np.uint32)
    _list_bits(bits, slots)
    return slots


@kernel
def _list_bits(bits: Ints, slots: NDArray[np.uint32]) -> None:
    n = 0
    for i in range(len(bits)):
        left = bits[i]
        while left:
            put(slots, n, 64 * i + trailing_zeros(left))
            n, left = n + 1, left ^ 1 << trailing_zeros(left)


def _take(data: Floats, slots: NDArray[np.uint32], parts: int) -> Floats:
    rows = np.empty((len(slots), parts, data.shape[2]), np.float32)
    _gather(data, slots, rows)
    return rows


@kernel
def _gather(data: Floats, slots: NDArray[np.uint32], rows: Floats) -> None:
    for i in range(len(slots)):
        prefetch(data, at(slots, min(i + 32, len(slots) - 1)) * stride(data))
        _copy(data, at(slots, i) * stride(data), rows, i * stride(rows), stride(rows))


@kernel
def _assign(data: Floats, bits: Ints, slots: NDArray[np.uint32], rows: Floats) -> None:
    for i in range(len(slots)):
        prefetch(data, at(slots, min(i + 32, len(slots) - 1)) * stride(data))
        _copy(rows, i * stride(rows), data, at(slots, i) * stride(data), stride(data))
        touch(bits, at(slots, i))


@inline
def _copy(source: Floats, start: int, target: Floats, out: int, size: int) -> None:
    for j in range(0, size - 3, 4):
        store(target, out + j, load(source, start + j, lanes(0, 4)))
    for j in range(size & ~3, size):
        put(target, out + j, at(source, start + j))
