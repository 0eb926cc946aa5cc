"""The compiled heart of the join: pending impressions and clicks as entries in one ring of memory.

Every impression and click is taken in as it comes, and all is decided when an impression's window closes, by looking
at the entries with its id. So the order of arrival cannot change a label. Times are in microseconds. An entry's
*place* counts words from the first entry ever, and is never reused.
"""

from typing import NamedTuple

from livectr.compiled import NIL, Floats, Ints, inline, kernel
from livectr.compiled.machine import at, prefetch, put
from livectr.features.codes import CLICK, IMPRESSION, MAX_FEATURES
from livectr.features.rows import OVERRUN
from livectr_service.join.heap import pop, push
from livectr_service.join.packing import LONGEST, Words, pack, unpack

# An entry's words. Its packed features follow. `_SHAPE` is four 16-bit parts, and `_AMOUNTS` two float32.
_ID, _TIME, _NEXT, ORIGIN, _SHAPE, _AMOUNTS, _HEADER = range(7)
_STATE, _SIZE, _FEATURES, _PARTITION = range(4 * _SHAPE, 4 * _SHAPE + 4)
_GONE, _CLICKED = 0, 8
LARGEST = _HEADER + LONGEST * MAX_FEATURES // 4 + 1
SMALLEST = _HEADER + 2
"""The words that a click takes, with its pair in the heap."""

# The pool's registers.
HEAD, TAIL, QUEUED, CAPACITY, WINDOW, LATENESS, IMPRESSIONS, CLICKS, REGISTERS = range(9)
OUTCOMES = (
    "impressions_clicked",
    "impressions_unclicked",
    "impressions_duplicate",
    "impressions_conflict",
    "impressions_late",
    "impressions_full",
    "impressions_guarded",
    "impressions_doubtful",
    "clicks_matched",
    "clicks_duplicate",
    "clicks_late",
    "clicks_orphan",
    "clicks_full",
    "bad_time",
)
(
    _POSITIVE,
    _NEGATIVE,
    _DUPLICATE,
    _CONFLICT,
    _LATE,
    _FULL,
    GUARDED,
    DOUBTFUL,
    _MATCHED,
    _REPEATED,
    _LATE_CLICK,
    _ORPHAN,
    _CLICK_FULL,
    _BAD_TIME,
) = range(len(OUTCOMES))
NEVER = -(1 << 62)
_CROWD = 64
"""Further impressions, or clicks, with one id are repeats at once, so that no id can make a search slow."""


class Memory(NamedTuple):
    """The arrays of a pool. `ring` and `words` are the same bytes."""

    registers: Ints
    ring: Ints
    words: Words
    heap: Ints
    buckets: Ints
    """The newest entry of each hash bucket, as its index plus one. `_NEXT` leads to the older ones."""
    closed: Ints
    """Some ids whose windows have closed, only to tell a late click from an orphan."""
    fields: Ints


@inline
def _is_for(memory: Memory, click: int, impression: int) -> bool:
    """A click may seem to come a little before its impression, as clocks differ."""
    delay = at(memory.ring, click + _TIME) - at(memory.ring, impression + _TIME)
    return bool(-memory.registers[LATENESS] <= delay <= memory.registers[WINDOW])


@inline
def _bucket(memory: Memory, identity: int) -> int:
    return identity >> 16 & len(memory.buckets) - 1


@inline
def _remove(memory: Memory, entry: int) -> None:
    ring, bucket = memory.ring, _bucket(memory, at(memory.ring, entry + _ID))
    other = at(memory.buckets, bucket) - 1
    if other == entry:
        put(memory.buckets, bucket, at(ring, entry + _NEXT))
    else:
        while at(ring, other + _NEXT) != entry + 1:
            other = at(ring, other + _NEXT) - 1
        put(ring, other + _NEXT, at(ring, entry + _NEXT))
    memory.registers[CLICKS if at(memory.words, 4 * entry + _STATE) == CLICK else IMPRESSIONS] -= 1
    put(memory.words, 4 * entry + _STATE, _GONE)


@kernel
def admit(
    memory: Memory,
    starts: Ints,
    keys: Ints,
    x: Floats,
    arrivals: Ints,
    partition: int,
    frontier: int,
    limits: tuple[int, int],
    counts: Ints,
    taken: Ints,
    matches: Ints,
) -> None:
    """Take in events, as far as the `limits` on words in use for impressions and for clicks allow.

    `arrivals` has each one's kind, row, id, time, origin and amounts. Mark it `taken` with 1, or -1 if there was no
    room. Where it gives an impression its first click, write the time of that click in `matches`.
    """
    registers, ring, words = memory.registers, memory.ring, memory.words
    for e in range(len(arrivals)):
        kind, row, identity, time = arrivals[e, 0], arrivals[e, 1], arrivals[e, 2], arrivals[e, 3]
        prefetch(memory.buckets, _bucket(memory, arrivals[min(e + 8, len(arrivals) - 1), 2]))
        due = time + registers[LATENESS] * (kind == CLICK)
        features = starts[row + 1] - starts[row] if kind == IMPRESSION else 0
        if due <= frontier:
            counts[_LATE_CLICK if kind == CLICK else _LATE] += 1
            continue
        used = registers[HEAD] - registers[TAIL] + 2 * registers[QUEUED]
        if used + SMALLEST + 2 * features > (limits[1] if kind == CLICK else limits[0]):
            counts[_CLICK_FULL if kind == CLICK else _FULL] += 1
            taken[e] = -1
            continue

        entry, bucket = registers[HEAD] % registers[CAPACITY], _bucket(memory, identity)
        end = pack(keys, x, starts[row], starts[row] + features, memory.fields, words, 4 * (entry + _HEADER))
        for i in range(end, end + 3 & ~3):
            put(words, i, 0)
        size = (end + 3 >> 2) - entry
        ring[entry + _ID], ring[entry + _TIME], ring[entry + ORIGIN] = identity, time, arrivals[e, 4]
        ring[entry + _NEXT], ring[entry + _AMOUNTS] = at(memory.buckets, bucket), arrivals[e, 5]
        ring[entry + _SHAPE] = kind | size << 16 | features << 32 | partition << 48

        other, crowd, twin = at(memory.buckets, bucket) - 1, 0, entry
        while other >= 0:
            if at(ring, other + _ID) == identity:
                if (at(words, 4 * other + _STATE) == CLICK) == (kind == CLICK):
                    crowd, twin = crowd + 1, other
                else:
                    click, impression = (entry, other) if kind == CLICK else (other, entry)
                    if at(words, 4 * impression + _STATE) == IMPRESSION and _is_for(memory, click, impression):
                        put(words, 4 * impression + _STATE, IMPRESSION | _CLICKED)
                        matches[e] = at(ring, click + _TIME)
            other = at(ring, other + _NEXT) - 1
        if crowd >= _CROWD:
            counts[_REPEATED if kind == CLICK else _repeat(memory, entry, twin)] += 1
            continue
        put(memory.buckets, bucket, entry + 1)
        push(memory.heap, registers[QUEUED], due, registers[HEAD])
        registers[HEAD] += size
        registers[QUEUED] += 1
        registers[CLICKS if kind == CLICK else IMPRESSIONS] += 1
        taken[e] = 1


@inline
def _repeat(memory: Memory, entry: int, other: int) -> int:
    """Tell a duplicate of an impression from another with the same id."""
    size = at(memory.words, 4 * entry + _SIZE)
    same = size == at(memory.words, 4 * other + _SIZE)
    for i in range(_HEADER, size if same else 0):
        same &= at(memory.ring, entry + i) == at(memory.ring, other + i)
    return _DUPLICATE if same else _CONFLICT


@inline
def _settle(memory: Memory, impression: int, counts: Ints) -> int:
    """Remove an impression with its clicks and its repeats, and return the time of its first click, or `NEVER`."""
    ring, identity, first = memory.ring, at(memory.ring, impression + _ID), NEVER
    _remove(memory, impression)
    put(memory.closed, _bucket(memory, identity), identity)
    other = at(memory.buckets, _bucket(memory, identity)) - 1
    while other >= 0:
        if at(ring, other + _ID) == identity and _is_for(memory, other, impression):
            if at(memory.words, 4 * other + _STATE) == CLICK:
                counts[_MATCHED if first == NEVER else _REPEATED] += 1
                first = at(ring, other + _TIME) if first == NEVER else min(first, at(ring, other + _TIME))
            else:
                counts[_repeat(memory, impression, other)] += 1
            _remove(memory, other)
        other = at(ring, other + _NEXT) - 1
    return first


@kernel
def close(
    memory: Memory, until: int, barred: Ints, counts: Ints, starts: Ints, keys: Ints, x: Floats, closed: Ints
) -> tuple[int, int]:
    """Close what is due by `until`, in order of time, until the output is full.

    `barred` has spans of time, each with the outcome of the impressions in it, which are not learned. For the others,
    write the features and, in `closed`, the time, first click and amounts. Return their number, and the last time due.
    """
    registers, ring, heap = memory.registers, memory.ring, memory.heap
    n, reached = NIL, NEVER
    while registers[QUEUED] and heap[0] <= until and n < len(closed):
        due, place = heap[0], heap[1]
        entry = place % registers[CAPACITY]
        state = at(memory.words, 4 * entry + _STATE) if place >= registers[TAIL] else _GONE
        features = at(memory.words, 4 * entry + _FEATURES) if state else 0
        if starts[n] + features + OVERRUN > len(keys):
            break
        pop(heap, registers[QUEUED])
        registers[QUEUED] -= 1
        _fetch_ahead(memory, place)
        if state == _GONE:
            continue
        reached = due
        if state == CLICK:
            identity = at(ring, entry + _ID)
            counts[_LATE_CLICK if at(memory.closed, _bucket(memory, identity)) == identity else _ORPHAN] += 1
            _remove(memory, entry)
            continue
        click = _settle(memory, entry, counts)
        outcome = _NEGATIVE if click == NEVER else _POSITIVE
        for span in range(len(barred)):
            outcome = barred[span, 2] if barred[span, 0] <= due <= barred[span, 1] else outcome
        counts[outcome] += 1
        if outcome <= _NEGATIVE:
            starts[n + 1] = starts[n] + features
            unpack(memory.words, 4 * (entry + _HEADER), memory.fields, keys, x, starts[n], starts[n + 1])
            closed[n, 0], closed[n, 1], closed[n, 2] = due, click, at(ring, entry + _AMOUNTS)
            n += 1
    return n, reached


@inline
def _fetch_ahead(memory: Memory, place: int) -> None:
    """Entries close in about the order in which they came, so the ones after this are wanted soon."""
    for _ in range(2):
        if not memory.registers[TAIL] <= place < memory.registers[HEAD]:
            return
        place += at(memory.words, 4 * (place % memory.registers[CAPACITY]) + _SIZE)
    entry = place % memory.registers[CAPACITY]
    prefetch(memory.buckets, _bucket(memory, at(memory.ring, entry + _ID)))
    prefetch(memory.closed, _bucket(memory, at(memory.ring, entry + _ID)))


@kernel
def sweep(memory: Memory, horizons: Ints, counts: Ints) -> None:
    """Free the oldest entries that are gone. One beyond its partition's horizon has an absurd time, and goes too."""
    registers = memory.registers
    while registers[TAIL] < registers[HEAD]:
        entry = registers[TAIL] % registers[CAPACITY]
        if at(memory.words, 4 * entry + _STATE) != _GONE:
            if at(memory.ring, entry + _TIME) <= horizons[at(memory.words, 4 * entry + _PARTITION)]:
                return
            counts[_BAD_TIME] += 1
            _remove(memory, entry)
        registers[TAIL] += at(memory.words, 4 * entry + _SIZE)


@kernel
def list_origins(memory: Memory, partitions: Words, origins: Ints) -> None:
    """Write where each pending entry came from."""
    place, n = memory.registers[TAIL], 0
    while place < memory.registers[HEAD]:
        entry = place % memory.registers[CAPACITY]
        prefetch(memory.ring, entry + 512)
        if at(memory.words, 4 * entry + _STATE) != _GONE:
            partitions[n], origins[n] = at(memory.words, 4 * entry + _PARTITION), at(memory.ring, entry + ORIGIN)
            n += 1
        place += at(memory.words, 4 * entry + _SIZE)
