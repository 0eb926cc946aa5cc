"""Puts an event's features in one order, so that the order of its keys cannot change a single bit."""

from livectr.compiled import Floats, Ints, inline
from livectr.compiled.lanes import lanes, load, store, where
from livectr.compiled.machine import at, put

WIDTH = 8


@inline
def merge(keys: Ints, x: Floats, n: int, ranks: Ints, out_keys: Ints, out_x: Floats, out: int, keep_zeros: bool) -> int:
    """Write `n` features at `out`, sorted by key, with repeats summed. Return where they end.

    A key's place is the number of smaller keys. Counting them has no branches, and beats sorting at these sizes.
    `keys` and `ranks` need `WIDTH` spare items.
    """
    for i in range(0, n, WIDTH):
        rank = lanes(0, WIDTH)
        these = load(keys, i, rank)
        for j in range(n):
            rank = where(these > at(keys, j), rank + 1, rank)
        store(ranks, i, rank)
    for i in range(n):
        put(out_keys, out + i, 0)
        put(out_x, out + i, 0)
    for i in range(n):
        place = out + at(ranks, i)
        put(out_keys, place, at(keys, i))
        put(out_x, place, at(out_x, place) + at(x, i))
    end = out
    for i in range(out, out + n):
        key, amount = at(out_keys, i), at(out_x, i)
        put(out_keys, end, key)
        put(out_x, end, amount)
        end += (amount != 0) | keep_zeros & (key != 0)
    return end
