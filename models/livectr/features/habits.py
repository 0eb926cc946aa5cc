"""A memo of what comes between two values, since a producer writes its keys in the same order every time.

A habit is a fact that the parser has established: in this container, these bytes after a value, such as `,"site":"`,
lead to a value of that field. Where they come again, one comparison stands for reading them. The field before only
says which habit to try, so the memo can change the speed and never a result.
"""

import numpy as np

from livectr.compiled import Bytes, Floats, Ints, inline, outline
from livectr.compiled.lanes import first, lanes, load, store
from livectr.compiled.machine import at, put
from livectr.features.codes import MAX_FEATURES
from livectr.features.text import QUOTE, read_string
from livectr.features.values import add_value, numeral_end

_LONGEST = 64
_CONTAINER, _SIZE, _FIELD, _KIND, _HABIT = range(_LONGEST // 8, _LONGEST // 8 + 5)
"""The columns of a habit, after its bytes."""
_HABITS = 1 << 13


def habit_table() -> Ints:
    return np.zeros(_HABITS * _HABIT, np.int64)


@inline
def _after(container: int, field: int) -> int:
    return (container + field & _HABITS - 1) * _HABIT


@inline
def note_habit(
    habits: Ints, container: int, before: int, data: Bytes, start: int, end: int, field: int, kind: int
) -> None:
    """Remember that after the field `before` came `data[start:end]`, and then the text of a value."""
    if end - start <= _LONGEST:
        habit = _after(container, before)
        store(habits.view(np.uint8), 8 * habit, load(data, start, lanes(0, _LONGEST)))
        put(habits, habit + _CONTAINER, container)
        put(habits, habit + _SIZE, end - start)
        put(habits, habit + _FIELD, field)
        put(habits, habit + _KIND, kind)


@inline
def is_habit(habits: Ints, container: int, before: int, data: Bytes, i: int) -> bool:
    habit, text = _after(container, before), load(data, i, lanes(0, _LONGEST))
    same: int = first(text != load(habits.view(np.uint8), 8 * habit, text))
    return same >= at(habits, habit + _SIZE) and at(habits, habit + _CONTAINER) == container  # type: ignore[no-any-return]


@outline
def follow_habits(
    habits: Ints, container: int, field: int, data: Bytes, i: int, end: int, keys: Ints, x: Floats, n: int, spare: int
) -> tuple[int, int, int, int]:
    """Add values for as long as they come as usual, and leave anything else, a problem too, to the parser.

    Return the last value's field, where the text before it starts, where it ends, and the new count.
    """
    last = -1
    while n < MAX_FEATURES and is_habit(habits, container, field, data, i):
        habit = _after(container, field)
        start, kind = i + at(habits, habit + _SIZE), at(habits, habit + _KIND)
        if start >= end:  # A line feed among the bytes matched the one that ends the record.
            break
        if at(data, start - 1) == QUOTE:
            start, stop, after = read_string(data, start - 1, spare)
            if stop == start:
                break
            count = add_value(keys, x, n, at(habits, habit + _FIELD), kind, data, start, stop, True, spare)
        else:
            after = numeral_end(data, start)
            if after == start:
                break
            count = add_value(keys, x, n, at(habits, habit + _FIELD), kind, data, start, after, False, spare)
        if not 0 <= count <= MAX_FEATURES:
            break
        field, last, i, n = at(habits, habit + _FIELD), i, after, count
    return field, last, i, n
