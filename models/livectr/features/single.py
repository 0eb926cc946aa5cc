"""Encodes one short record at a time, for callers to whom allocating arrays would cost more than the encoding."""

from functools import partial

import numpy as np

from livectr.compiled import settled
from livectr.features import envelope, parser
from livectr.features.encoder import LABELLED, Encoder, Record
from livectr.features.rows import Rows
from livectr.features.text import SLACK

_SHORT = 1 << 14


class Single:
    """Holds the last record that it read: features to be scored or, if `labelled`, an event. One thread uses it."""

    def __init__(self, encoder: Encoder, *, labelled: bool) -> None:
        text, sizes, room = np.zeros(3 * (_SHORT + SLACK), np.uint8), np.zeros(1, np.int64), 2 * parser.ROOM
        self._text, self._sizes = text.data, sizes.data
        self.rows = Rows(np.zeros(2, np.int64), np.empty(room, np.int64), np.empty(room, np.float32))
        self.targets = np.empty((1, 2), np.float32)
        shape, constants = (LABELLED, encoder.for_training) if labelled else (0, encoder.for_serving)
        scratch, envelopes = np.zeros(parser.SCRATCH, np.int64), np.empty((1, envelope.SIZE), np.int64)
        source = text, sizes, 0, 0, shape, *encoder.tables(constants)
        self._parse = settled(
            partial(parser.parse, *source, scratch, *self.rows, self.targets, envelopes, 0, _SHORT + SLACK // 2)
        )

    def read(self, record: Record) -> bool:
        """Say whether the record is short and sound. If not, it is for the encoder to take, or to describe."""
        size = len(record)
        if size > _SHORT:
            return False
        self._text[:size], self._text[size], self._sizes[0] = record, 10, size
        return self._parse()[0] == 1
