"""A heap of (time, place) pairs in a flat array, with four children to a node so that they share a cache line."""

from livectr.compiled import Ints, inline
from livectr.compiled.machine import at, put


@inline
def _before(time: int, place: int, other_time: int, other_place: int) -> bool:
    return (time < other_time) | (time == other_time) & (place < other_place)


@inline
def _move(heap: Ints, source: int, target: int) -> None:
    _set(heap, target, at(heap, 2 * source), at(heap, 2 * source + 1))


@inline
def _set(heap: Ints, node: int, time: int, place: int) -> None:
    put(heap, 2 * node, time)
    put(heap, 2 * node + 1, place)


@inline
def push(heap: Ints, size: int, time: int, place: int) -> None:
    node = size
    while node and _before(time, place, at(heap, 2 * (node - 1 >> 2)), at(heap, 2 * (node - 1 >> 2) + 1)):
        _move(heap, node - 1 >> 2, node)
        node = node - 1 >> 2
    _set(heap, node, time, place)


@inline
def pop(heap: Ints, size: int) -> None:
    """Remove the earliest pair, which is the first two items."""
    node, last = 0, size - 1
    while 4 * node + 1 < last:
        least = 4 * node + 1
        for child in range(least + 1, min(least + 4, last)):
            if _before(at(heap, 2 * child), at(heap, 2 * child + 1), at(heap, 2 * least), at(heap, 2 * least + 1)):
                least = child
        _move(heap, least, node)
        node = least
    push(heap, node, at(heap, 2 * last), at(heap, 2 * last + 1))
