"""Text, as blocks of whole lines in UTF-8."""

import codecs
import io
import json
from collections.abc import Iterator

from livectr.errors import LivectrError

BLOCK = 1 << 20
LONGEST = 16 << 20
UNREADABLE = b"\0"
"""Stands for bytes that are not text, so that they spoil their own row and no other."""
NOT_TEXT = "not UTF-8 text. If the file has another encoding, name it, as in --encoding cp1252"

codecs.register_error("livectr", lambda error: (UNREADABLE.decode(), getattr(error, "end", 0)))


def decoded(stream: io.BufferedReader, encoding: str | None) -> io.TextIOWrapper:
    try:
        return io.TextIOWrapper(stream, encoding or json.detect_encoding(stream.peek()), "livectr")
    except LookupError:
        raise LivectrError(f"There is no encoding called {encoding!r}.") from None


def blocks(name: str, text: io.TextIOWrapper) -> Iterator[bytes]:
    """Yield blocks in which every line, the last too, ends in a line feed."""
    while block := text.read(BLOCK):
        rest = text.readline(LONGEST)
        if len(rest) == LONGEST:
            raise LivectrError(f"{name} has a line of more than {LONGEST >> 20} MiB. Write one row a line.")
        block += rest
        yield (block if block.endswith("\n") else block + "\n").encode()
