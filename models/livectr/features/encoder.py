"""The encoder that every path goes through, so that training and serving cannot disagree."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Raw

from livectr.compiled import Floats, Ints
from livectr.errors import InputError
from livectr.features import codes, parser
from livectr.features.names import name_table
from livectr.features.rows import Rows, share_context
from livectr.features.text import SLACK
from livectr.settings import ModelSettings

Record = bytes | Raw
_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*"|[^,}\s]{1,40}', re.DOTALL)


class Events(NamedTuple):
    """The events that can be learned, and what is wrong with the others."""

    rows: Rows
    targets: Floats
    """Each event's label and weight. A weight of 0 stands for none given."""
    problems: list[InputError]


class Encoder:
    """Turns JSON into hashed features.

    >>> encoder = Encoder(ModelSettings(fields={"price": "number"}))
    >>> encoder.features([b'{"site": "espn", "tags": ["a", "a"]}']).x.sum()
    np.float32(3.0)
    """

    def __init__(self, settings: ModelSettings) -> None:
        self._keys = settings.keys
        self._names = name_table(settings)
        self._amounts = np.zeros(parser.ROOM, np.float32)

    def events(self, records: Sequence[Record]) -> Events:
        """Encode labelled events. A bad one is left out, and described."""
        return self._encode(records, parser.EVENT)

    def features(self, records: Sequence[Record]) -> Rows:
        """Encode objects of features. Raise `InputError` for the first bad one."""
        return self._encode(records, parser.BARE).rows

    def candidates(self, context: Record, candidates: Sequence[Record]) -> Rows:
        """Encode each candidate as the context's fields overridden by its own. In an error, the context is record 0."""
        return share_context(self._encode([context, *candidates], parser.CANDIDATE).rows)

    def _encode(self, records: Sequence[Record], shape: int) -> Events:
        sizes = list(map(len, records))
        spare = sum(sizes) + len(sizes) + SLACK // 2
        data = bytearray(b"\n").join((*records, bytes(min(max(sizes, default=0), codes.MAX_BYTES) + 2 * SLACK)))
        scratch = np.empty(parser.SCRATCH, np.int64)
        starts, targets = np.zeros(len(sizes) + 1, np.int64), np.empty((len(sizes), 2), np.float32)
        keys, x = np.empty(spare >> 3, np.int64), np.empty(spare >> 3, np.float32)
        text, lengths = np.frombuffer(data, np.uint8), np.array(sizes, np.int64)
        problems: list[InputError] = []
        record = byte = event = 0
        while True:
            record, byte, event, code = parser.parse(
                text, lengths, record, byte, shape, self._names, scratch, self._amounts,
                starts, keys, x, targets, event, spare,
            )  # fmt: skip
            if record == len(sizes):
                return Events(Rows(starts[: event + 1], keys, x), targets[:event], problems)
            if not code:
                keys, x = np.resize(keys, 2 * len(keys)), np.resize(x, 2 * len(x))
                continue
            problems.append(self._describe(code, record, bytes(records[record]), byte, scratch[parser.FRAMES]))
            if shape != parser.EVENT:
                raise problems[0]
            record, byte = record + 1, byte + sizes[record] + 1

    def _describe(self, code: int, index: int, record: bytes, origin: int, frames: Ints) -> InputError:
        def token(byte: int) -> str:
            found = _TOKEN.match(record, byte - origin)
            return found[0].decode(errors="replace") if found else "nothing"

        reason, message = codes.PROBLEMS[code]
        if code == codes.TOO_LARGE:
            return InputError(message, reason=reason, index=index)
        keys = frames[parser.FRAME + parser.KEY :: parser.FRAME][: frames[parser.DEPTH]]
        field = ".".join(json.loads(token(key))[:80] for key in keys if key >= 0)
        byte = frames[parser.BYTE]
        return InputError(
            message.format(value=token(byte)[:80], byte=byte - origin, keys=self._keys), field, reason, index
        )
