"""Many records in one buffer, as files and Kafka have them. An object for each would cost a third of encoding it."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Self, overload

import numpy as np

from livectr.compiled import Bytes, Ints


class Packed(Sequence[bytes]):
    """Record `i` starts at `text[starts[i]]`, and the line feed after it is just before `starts[i + 1]`.

    >>> list(Packed.lines(b"one\\n\\nthree\\n")[1:])
    [b'', b'three']
    """

    def __init__(self, text: Bytes, starts: Ints) -> None:
        self.text, self.starts = text, starts

    @classmethod
    def of(cls, records: Sequence[bytes]) -> Self:
        starts = np.arange(len(records) + 1)
        starts[1:] += np.fromiter(map(len, records), np.int64, len(records)).cumsum()
        return cls(np.frombuffer(b"\n".join([*records, b""]), np.uint8), starts)

    @classmethod
    def lines(cls, block: bytes) -> Self:
        """Take each line that ends in a line feed as a record."""
        text = np.frombuffer(block, np.uint8)
        return cls(text, np.concatenate([[0], np.flatnonzero(text == 10) + 1]))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @overload
    def __getitem__(self, index: int) -> bytes: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[bytes]: ...

    def __getitem__(self, index: int | slice) -> bytes | Sequence[bytes]:
        chosen = range(len(self))[index]
        if isinstance(chosen, int):
            return self.text[self.starts[chosen] : self.starts[chosen + 1] - 1].tobytes()
        if chosen.step == 1 and chosen:
            return Packed(self.text, self.starts[chosen.start : chosen.stop + 1])
        return [self[i] for i in chosen]

    def __iter__(self) -> Iterator[bytes]:
        text = self.text[self.starts[0] : self.starts[-1]].tobytes()
        return (text[start : end - 1] for start, end in pairwise((self.starts - self.starts[0]).tolist()))


def total_size(records: Sequence[bytes]) -> int:
    """Return the bytes in some records, packed or not."""
    if isinstance(records, Packed):
        return int(records.starts[-1] - records.starts[0]) - len(records)
    return sum(map(len, records))
