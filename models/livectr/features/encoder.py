"""The encoder that every path goes through, so that training and serving cannot disagree."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Raw
from numpy.typing import NDArray

from livectr.compiled import Bytes, Floats, Ints
from livectr.errors import InputError, LivectrError
from livectr.features import codes, envelope, parser
from livectr.features.envelope import ENVELOPE
from livectr.features.habits import habit_table
from livectr.features.names import field_key, name_table
from livectr.features.packed import Packed
from livectr.features.rows import Rows, share_context
from livectr.features.text import SLACK
from livectr.settings import ModelSettings

Record = bytes | Raw
LABELLED = parser.EVENT | codes.LABELLED * parser.ASSUMED
_NO_CONSTANTS = np.zeros((0, 3), np.int64)
_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*"|\[?[^,}\]\s]{1,40}', re.DOTALL)


class Events(NamedTuple):
    """The events that can be learned, and what is wrong with the others."""

    rows: Rows
    targets: Floats
    """Each event's label and weight. A weight of 0 stands for none given."""
    problems: list[InputError]


class Parsed(NamedTuple):
    """Events of any kind."""

    rows: Rows
    targets: Floats
    envelopes: NDArray[np.void]
    """Each event's `ENVELOPE`."""
    problems: list[InputError]


class Encoder:
    """Turns JSON into hashed features.

    >>> encoder = Encoder(ModelSettings(fields={"price": "number"}))
    >>> rows = encoder.features([b'{"site": "espn", "tags": ["a", "a"]}'])
    >>> sorted(rows.x[: rows.starts[1]].tolist())
    [1.0, 2.0]
    """

    def __init__(self, settings: ModelSettings) -> None:
        self.settings, self.names, self.habits = settings, name_table(settings), habit_table()
        self._amounts = np.zeros(parser.ROOM, np.float32)
        self.for_training, self.for_serving = self._constants(serving=False), self._constants(serving=True)
        """The tables of constants."""

    def events(self, records: Sequence[Record], *, strict: bool = False) -> Events:
        """Encode labelled events. A bad one is left out and described or, if `strict`, raised."""
        rows, targets, _, problems = self._encode(records, LABELLED, self.for_training, strict=strict)
        return Events(rows, targets, problems)

    def stream(self, records: Sequence[Record], assumed: int, *, overlay: bool = False) -> Parsed:
        """Encode events of any kind, taking one with neither label nor type to be of the `assumed` kind."""
        return self._parse(records, parser.EVENT | overlay * parser.OVERLAY | assumed * parser.ASSUMED)

    def contexts(self, records: Sequence[Record]) -> Parsed:
        """Encode objects of features as training sees them. A bad one is left out, and described."""
        return self._parse(records, 0)

    def features(self, records: Sequence[Record]) -> Rows:
        """Encode objects of features to be scored. Raise `InputError` for the first bad one."""
        return self._encode(records, 0, self.for_serving, strict=True)[0]

    def scorable(self, records: Sequence[Record]) -> Events:
        """Do as `features` does, but leave a bad one out, and describe it."""
        rows, targets, _, problems = self._encode(records, 0, self.for_serving)
        return Events(rows, targets, problems)

    def literally(self, records: Sequence[Record]) -> Rows:
        """Do as `features` does, with no defaults and nothing served as a constant."""
        return self._encode(records, 0, _NO_CONSTANTS, strict=True)[0]

    def candidates(self, context: Record, candidates: Sequence[Record]) -> Rows:
        """Encode each candidate as the context's fields overridden by its own. In an error, the context is record 0."""
        return share_context(self._encode([context, *candidates], parser.RANKING, self.for_serving, strict=True)[0])

    def tables(self, constants: Ints) -> tuple[Ints, Ints, Ints, Floats]:
        """Return what the parser keeps from one call to the next."""
        return self.names, self.habits, constants, self._amounts

    def _parse(self, records: Sequence[Record], shape: int) -> Parsed:
        rows, targets, envelopes, problems = self._encode(records, shape, self.for_training)
        return Parsed(rows, targets, envelopes.view(ENVELOPE)[:, 0], problems)

    def _constants(self, *, serving: bool) -> Ints:
        table: list[tuple[int, int, bool]] = []
        for name, field in self.settings.declared.items():
            forced = serving and field.serve_as is not None
            if (value := field.serve_as if forced else field.default) is not None:
                try:
                    starts, keys, x = self.literally([json.dumps({name: value}).encode()])
                except InputError as error:
                    raise LivectrError(f"Bad config: the default or serve_as of {error}") from None
                amounts = x[: starts[1]].astype(np.float64).view(np.int64).tolist()
                # A zero is no feature, and still has to push the given value out.
                pairs = list(zip(keys.tolist(), amounts, strict=False)) or [(field_key(name), 0)]
                table += [(key, amount, forced) for key, amount in pairs]
        return np.array(table, np.int64).reshape(-1, 3)

    def _encode(
        self, records: Sequence[Record], shape: int, constants: Ints, *, strict: bool = False
    ) -> tuple[Rows, Floats, Ints, list[InputError]]:
        text, sizes, spare = _lay_out(records)
        count, tables = len(sizes), self.tables(constants)
        scratch, envelopes = np.zeros(parser.SCRATCH, np.int64), np.empty((count, envelope.SIZE), np.int64)
        starts, targets = np.zeros(count + 1, np.int64), np.empty((count, 2), np.float32)
        keys, x = np.empty(spare >> 3, np.int64), np.empty(spare >> 3, np.float32)
        problems: list[InputError] = []
        record = byte = event = 0
        while True:
            record, byte, event, code = parser.parse(
                text, sizes, record, byte, shape, *tables, scratch, starts, keys, x, targets, envelopes, event, spare
            )
            if record == count:
                return Rows(starts[: event + 1], keys, x), targets[:event], envelopes[:event], problems
            if not code:
                keys, x = np.resize(keys, 2 * len(keys)), np.resize(x, 2 * len(x))
                continue
            problems.append(self._describe(code, shape, record, bytes(records[record]), byte, scratch[parser.FRAMES]))
            if strict:
                raise problems[0]
            record, byte = record + 1, byte + sizes.item(record) + 1

    def _describe(self, code: int, shape: int, index: int, record: bytes, origin: int, frames: Ints) -> InputError:
        def token(byte: int) -> str:
            found = _TOKEN.match(record, byte - origin)
            return found[0].decode(errors="replace") if found else "nothing"

        reason, message = codes.PROBLEMS[code]
        if code == codes.TOO_LARGE:
            return InputError(message, reason=reason, index=index)
        path = frames[parser.FRAME + parser.KEY :: parser.FRAME][: frames[parser.DEPTH]]
        field = ".".join(json.loads(token(key))[:80] for key in path if key >= 0)
        byte, keys = frames[parser.BYTE], self.settings.keys
        nor_type = "" if shape == LABELLED else f" and no {keys.type!r}"
        cause = message.format(value=token(byte)[:80], byte=byte - origin, keys=keys, nor_type=nor_type)
        return InputError(cause, field, reason, index)


def _lay_out(records: Sequence[Record]) -> tuple[Bytes, Ints, int]:
    """Return the records a line feed apart, their sizes, and where the room to respell one value starts."""
    parts: Sequence[Record | memoryview] = records
    if isinstance(records, Packed):
        sizes, parts = np.diff(records.starts) - 1, [records.text[records.starts[0] : records.starts[-1] - 1].data]
    else:
        sizes = np.fromiter(map(len, records), np.int64, len(records))
    room = 2 * min(int(sizes[sizes.argmax()]) if len(sizes) else 0, codes.MAX_BYTES) + 2 * SLACK
    text = bytearray(b"\n").join((*parts, bytes(room)))
    return np.frombuffer(text, np.uint8), sizes, len(text) - room + SLACK // 2
