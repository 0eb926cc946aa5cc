"""Puts an event's features in one order, so that the order of its keys cannot change a single bit."""

from livectr.compiled import Floats, Ints, inline, outline
from livectr.compiled.lanes import lanes, load, store, where
from livectr.compiled.machine import at, put

WIDTH = 8


@inline
def merge(keys: Ints, x: Floats, n: int, ranks: Ints, out_keys: Ints, out_x: Floats, out: int, keep_zeros: bool) -> int:
    """Write `n` features at `out`, sorted by key, with repeats summed. Return where they end.

    A key's place is the number of smaller keys. Counting them has no branches, and beats sorting at these sizes. The
    places of the last event are tried first, as they fit any event of the same fields with one value each.

    `keys` needs `WIDTH` spare items. `ranks` needs one more, which starts as 0 and says how many places it holds.
    """
    if at(ranks, len(ranks) - 1) == n and _place(keys, x, n, ranks, out_keys, out_x, out):
        return out + n
    for i in range(0, n, WIDTH):
        rank = lanes(0, WIDTH)
        these = load(keys, i, rank)
        for j in range(n):
            rank = where(these > at(keys, j), rank + 1, rank)
        store(ranks, i, rank)
    places = 0
    for i in range(n):
        places += at(ranks, i)
    distinct = places == n * (n - 1) // 2  # Repeats share the first of their places.
    put(ranks, len(ranks) - 1, n * distinct)
    if distinct and _place(keys, x, n, ranks, out_keys, out_x, out):
        return out + n
    return _sum_repeats(keys, x, n, ranks, out_keys, out_x, out, keep_zeros)


@inline
def _place(keys: Ints, x: Floats, n: int, ranks: Ints, out_keys: Ints, out_x: Floats, out: int) -> bool:
    """Put each feature in a place of its own, and say whether they are then in order, with no repeat and no zero."""
    done = True
    for i in range(n):
        put(out_keys, out + at(ranks, i), at(keys, i))
        put(out_x, out + at(ranks, i), at(x, i))
        done &= at(x, i) != 0
    for i in range(out + 1, out + n):
        done &= at(out_keys, i - 1) < at(out_keys, i)
    return done


@outline
def _sum_repeats(
    keys: Ints, x: Floats, n: int, ranks: Ints, out_keys: Ints, out_x: Floats, out: int, keep_zeros: bool
) -> int:
    if _scatter(keys, x, n, ranks, out_keys, out_x, out):
        _sort_by_x(keys, x, n, ranks)  # A sum of three floats depends on their order.
        _scatter(keys, x, n, ranks, out_keys, out_x, out)
    end = out
    for i in range(out, out + n):
        key, amount = at(out_keys, i), at(out_x, i)
        put(out_keys, end, key)
        put(out_x, end, amount)
        end += (amount != 0) | keep_zeros & (key != 0)
    return end


@inline
def _scatter(keys: Ints, x: Floats, n: int, ranks: Ints, out_keys: Ints, out_x: Floats, out: int) -> bool:
    """Add each feature at its place, and say whether any place got two."""
    for i in range(n):
        put(out_keys, out + i, 0)
        put(out_x, out + i, 0)
    repeated = False
    for i in range(n):
        place = out + at(ranks, i)
        repeated |= at(out_keys, place) != 0
        put(out_keys, place, at(keys, i))
        put(out_x, place, at(out_x, place) + at(x, i))
    return repeated


@outline
def _sort_by_x(keys: Ints, x: Floats, n: int, ranks: Ints) -> None:
    for i in range(1, n):
        while i > 0 and x[i - 1] > x[i]:
            x[i - 1], keys[i - 1], ranks[i - 1], x[i], keys[i], ranks[i] = (
                x[i], keys[i], ranks[i], x[i - 1], keys[i - 1], ranks[i - 1],
            )  # fmt: skip
            i -= 1
