"""One pass over each JSON record that checks it, reads its envelope and hashes its features."""

from livectr.compiled import NIL, Bytes, Floats, Ints, inline, kernel, outline
from livectr.compiled.machine import at, put
from livectr.features import codes, envelope
from livectr.features.codes import AUTO, FEATURES, IGNORE, INHERITED, LABEL, MAX_DEPTH, MAX_FEATURES, NO_ROLE, WEIGHT
from livectr.features.constants import ABSENT, add_constants
from livectr.features.habits import follow_habits, is_habit, note_habit
from livectr.features.merge import WIDTH, merge
from livectr.features.names import ROOT, resolve
from livectr.features.rows import OVERRUN
from livectr.features.text import QUOTE, head, read_string
from livectr.features.values import FALSE, NULL, TRUE, add, add_value, numeral_end, read_amount

# The shape of a record, as bits. With none it is features alone. An overlay keeps its absent fields, which override
# those of its context. In a ranking, the records after the first are overlays. Above these bits is the kind of an
# event that does not say.
EVENT, OVERLAY, RANKING, _FLAT = 1, 2, 4, 8
ASSUMED = 16

# Rows of the scratch array, and the columns of a frame, which describes one open object or array.
ROOM = MAX_FEATURES + 2 + WIDTH
SCRATCH = (3, ROOM)
_KEYS, _RANKS, FRAMES = range(3)
_CLOSER, _FIELD, _KIND, _INSIDE, KEY, FRAME = range(6)
# After a problem, the end of the frames' row says where it is.
DEPTH, BYTE = ROOM - 2, ROOM - 1

_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY, _COMMA, _COLON = b"{}[],:"
_NAN, _INFINITY, _MINUS_INFINITY = (int.from_bytes(text, "little") for text in (b"NaN", b"Inf", b"-In"))
_SPACES = sum(1 << space for space in b" \t\r\n")


@kernel
def parse(
    data: Bytes,
    sizes: Ints,
    record: int,
    i: int,
    shape: int,
    names: Ints,
    habits: Ints,
    constants: Ints,
    amounts: Floats,
    scratch: Ints,
    starts: Ints,
    keys: Ints,
    x: Floats,
    targets: Floats,
    envelopes: Ints,
    event: int,
    spare: int,
) -> tuple[int, int, int, int]:
    """Parse from `record`, which is at byte `i`, into `event` onwards, until a problem or until the output is full.

    Records are one control character apart. Return the next record, its byte, the next event and the problem, if any.
    """
    tried = shape
    while record < len(sizes):
        if shape == RANKING and record > 0:
            tried = shape = OVERLAY
        end, overlay = i + sizes[record], shape & OVERLAY != 0
        n, label, weight = codes.TOO_LARGE, 0.0, 0.0
        # Only its end shows that an event is flat, so read it as the last one was, and again if that was wrong.
        sure = False
        while sizes[record] <= codes.MAX_BYTES:
            n, label, weight = _walk(data, i, end, tried, names, habits, scratch, amounts, envelopes[event], spare)
            if tried == shape and n == codes.NO_FEATURES:
                tried, sure = shape | _FLAT, True
            elif tried != shape and n < 0 and not sure:
                tried = shape
            else:
                break
        if n >= 0 and len(constants):
            n = add_constants(constants, scratch[_KEYS], amounts, n, overlay)
        if n > MAX_FEATURES:
            n = _problem(scratch[FRAMES], codes.TOO_MANY, NIL, i)[0]
        if n < 0 or starts[event] + n + OVERRUN > len(keys):
            return record, i, event, min(n, 0)
        starts[event + 1] = merge(scratch[_KEYS], amounts, n, scratch[_RANKS], keys, x, starts[event], overlay)
        targets[event, 0], targets[event, 1], envelopes[event, envelope.RECORD] = label, weight, record
        record, i, event = record + 1, end + 1, event + 1
    return record, i, event, 0


@inline
def _skip_spaces(data: Bytes, i: int, end: int) -> int:
    while at(data, i) <= 0x20 and i < end and _SPACES >> at(data, i) & 1:
        i += 1
    return i


@inline
def _problem(frames: Ints, problem: int, depth: int, i: int) -> tuple[int, float, float]:
    frames[DEPTH], frames[BYTE] = depth, i
    return problem, 0.0, 0.0


@inline
def _read_bare(data: Bytes, i: int) -> tuple[int, int]:
    """Return where the text of an unquoted value ends, which for null is at once, and where the value ends."""
    end = numeral_end(data, i)
    if end == i:
        if head(data, i, i + 4) == NULL:
            return i, i + 4
        end = i + 4 if head(data, i, i + 4) == TRUE else i + 5 if head(data, i, i + 5) == FALSE else -1
    return end, end


@outline
def _walk(
    data: Bytes,
    i: int,
    end: int,
    shape: int,
    names: Ints,
    habits: Ints,
    scratch: Ints,
    x: Floats,
    noted: Ints,
    spare: int,
) -> tuple[int, float, float]:
    """Return the number of features that one record leaves in the scratch arrays, or a problem; its label and weight.

    A weight of 0 stands for none.
    """
    keys, frames = scratch[_KEYS], scratch[FRAMES]
    n = depth = roles = 0
    label, weight, found = 0.0, 0.0, False
    envelope.clear(noted)
    # The value about to be read, then the container that it is in.
    inside = not shape & EVENT
    field, kind, role = ROOT, (AUTO if inside else IGNORE), NO_ROLE
    closer, parent, parent_kind, parent_inside = 0, field, kind, inside
    container, before, comma = 0, 0, -1  # For habits: the field of the value before this one, and the comma after it.

    i = _skip_spaces(data, i, end)
    if at(data, i) != _OPEN_OBJECT:
        return _problem(frames, codes.NOT_OBJECT, 0, i)
    while True:
        if closer == _CLOSE_OBJECT:
            if at(data, i) != QUOTE:
                return _problem(frames, codes.INVALID_JSON, depth - 1, i)
            start, stop, after = read_string(data, i, spare)
            if after < 0:
                return _problem(frames, codes.INVALID_TEXT, depth - 1, i)
            put(frames, depth * FRAME + KEY, i)
            field, kind, role = resolve(names, data, start, stop, parent)
            inside = parent_inside
            kind = parent_kind if kind == INHERITED or not (inside or shape & _FLAT) else kind
            i = _skip_spaces(data, after, end)
            if at(data, i) != _COLON:
                return _problem(frames, codes.INVALID_JSON, depth, i)
            i = _skip_spaces(data, i + 1, end)
            if inside:
                role = NO_ROLE
            elif role & roles & (LABEL | WEIGHT | FEATURES):
                return _problem(frames, codes.REPEATED_KEY, depth, i)
            elif role & FEATURES:
                if shape & _FLAT or at(data, i) != _OPEN_OBJECT:
                    return _problem(frames, codes.BAD_FEATURES, depth, i)
                field, kind, role, inside, found, roles = ROOT, AUTO, NO_ROLE, True, True, roles | FEATURES
            else:
                found |= kind != IGNORE
        elif closer == _CLOSE_ARRAY:
            field, kind, role, inside = parent, parent_kind, NO_ROLE, parent_inside

        opener, empty = at(data, i), False
        if opener == _OPEN_OBJECT or opener == _OPEN_ARRAY:
            if role & (LABEL | WEIGHT) or depth == MAX_DEPTH:
                problem = codes.BAD_LABEL if role & LABEL else codes.BAD_WEIGHT if role & WEIGHT else codes.TOO_DEEP
                return _problem(frames, problem, depth, i)
            depth, roles = depth + 1, roles | role & codes.CANDIDATES
            kind = kind if opener == _OPEN_ARRAY else kind & codes.KIND_BITS
            closer, parent, parent_kind, parent_inside = opener + 2, field, kind, inside
            frame = depth * FRAME
            frames[frame + _CLOSER], frames[frame + _FIELD], frames[frame + _KIND] = closer, field, kind
            frames[frame + _INSIDE], frames[frame + KEY], comma = inside, -1, -1
            i = _skip_spaces(data, i + 1, end)
            if at(data, i) != closer:
                continue
            empty = True
        else:
            if opener == QUOTE:
                start, stop, after = read_string(data, i, spare)
            else:
                start, (stop, after) = i, _read_bare(data, i)
            if after < 0 or head(data, i, i + 3) == _MINUS_INFINITY:
                special = head(data, i, i + 3) == _NAN or head(data, i, i + 3) == _INFINITY or after >= 0
                problem = codes.INVALID_TEXT if opener == QUOTE else codes.NOT_FINITE if special else codes.INVALID_JSON
                return _problem(frames, problem, depth, i)
            empty = stop == start
            if role and not empty:
                roles |= role & ~codes.CANDIDATES
                if role & LABEL:
                    label = read_amount(data, start, stop)
                    if abs(label) != 1 and label != 0:
                        return _problem(frames, codes.BAD_LABEL, depth, i)
                elif role & WEIGHT:
                    weight = read_amount(data, start, stop)
                    if not 1e-30 < weight <= codes.MAX_WEIGHT:
                        return _problem(frames, codes.BAD_WEIGHT, depth, i)
                else:
                    envelope.note(noted, role, names, data, start, stop)
            if not empty:
                n = add_value(keys, x, n, field, kind, data, start, stop, opener == QUOTE, spare)
                if n < 0:
                    return _problem(frames, n, depth, i)
                if comma >= 0 and not role and kind <= codes.KIND_BITS:
                    note_habit(habits, container, before, data, comma, i + (opener == QUOTE), field, kind)
            i = _skip_spaces(data, after, end)
        if empty and shape & OVERLAY and inside:
            n = add(keys, x, n, field, ABSENT, 0.0)
        if n > MAX_FEATURES:
            return _problem(frames, codes.TOO_MANY, 0, i)

        while depth > 0:
            if at(data, i) == closer:
                depth -= 1
                frame = depth * FRAME
                closer, parent, parent_kind = frames[frame + _CLOSER], frames[frame + _FIELD], frames[frame + _KIND]
                parent_inside = frames[frame + _INSIDE] != 0
                i = _skip_spaces(data, i + 1, end)
                continue
            container = parent ^ (parent_kind << 10 | parent_inside << 9 | (shape & _FLAT != 0) << 8 | closer) | 1
            if not is_habit(habits, container, field, data, i):
                break
            field, comma, i, count = follow_habits(habits, container, field, data, i, end, keys, x, n, spare)
            if comma < 0:
                break
            if closer == _CLOSE_OBJECT:
                put(frames, depth * FRAME + KEY, _skip_spaces(data, comma + 1, end))
            found, n, i = found | (count > n), count, _skip_spaces(data, i, end)
        if depth == 0 or at(data, i) != _COMMA:
            break
        before, comma, i = field, i, _skip_spaces(data, i + 1, end)

    if depth > 0 or i != end:
        return _problem(frames, codes.INVALID_JSON, depth, i)
    if not shape & EVENT:
        return n, 0.0, 0.0

    event = codes.LABELLED if roles & LABEL else noted[envelope.EVENT] or shape // ASSUMED
    if event == codes.IMPRESSION and roles & (codes.CANDIDATES | FEATURES) == codes.CANDIDATES:
        event = codes.REQUEST
    if event == codes.UNTYPED or (shape // ASSUMED == codes.LABELLED and not roles & LABEL):
        return _problem(frames, codes.NO_LABEL, 0, i)
    if event <= codes.IMPRESSION and not found:
        return _problem(frames, codes.NO_FEATURES, 0, i)
    noted[envelope.EVENT], noted[envelope.ROLES] = event, roles
    return n, max(label, 0.0), weight
