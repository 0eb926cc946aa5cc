"""JSON Lines, and small files of indented objects or of one array."""

import itertools
import re
from collections.abc import Iterator

import msgspec
import numpy as np

from livectr.errors import LivectrError
from livectr.features.packed import Packed
from livectr_service.files.formats.batch import Batch
from livectr_service.files.formats.records import Records
from livectr_service.files.formats.text import LONGEST
from livectr_service.files.reading import Reading

_BOM = "\ufeff".encode()
_ROWS = 1 << 14
_DOCUMENT = re.compile(rb"\s*(\[\s*\{|\{[ \t]*\n)")


def fits(head: bytes) -> bool:
    """Look past the first line, which may be bad, or the end of one that was cut."""
    lines = head.lstrip().split(b"\n", 3)[:3]
    return bool(_DOCUMENT.match(head)) or any(re.match(rb'\s*\{\s*["\'}]', line) for line in lines)


def read(name: str, blocks: Iterator[bytes], reading: Reading) -> Iterator[Batch]:
    head = next(blocks)
    blocks, line = itertools.chain([head], blocks), 1
    indented = _DOCUMENT.match(head) and (head.lstrip().startswith(b"[") or not re.search(rb"(?m)^\{.*\}\s*$", head))
    for block in [b""] if indented else blocks:
        # Files that were joined with `cat` each bring their byte order mark.
        plain = block if block.isascii() else block.replace(b"\n" + _BOM, b"\n").removeprefix(_BOM)
        found = _documents(name, blocks) if indented else Packed.lines(plain)
        for start in range(0, len(found), _ROWS):
            records = found[start : start + _ROWS]
            lines, line = np.arange(line, line + len(records)), line + len(records)
            yield Records(name, lines, records, reading.key("features"), unit="record" if indented else "line")


def _documents(name: str, blocks: Iterator[bytes]) -> list[bytes]:
    text = b""
    for block in blocks:
        text += block
        if len(text) > LONGEST:
            raise LivectrError(
                f"{name} is indented JSON or an array of more than {LONGEST >> 20} MiB. Write one object a line."
            )
    try:
        array = text if text.lstrip().startswith(b"[") else b"[%b]" % re.sub(rb"\}(\s*\n\s*)\{", rb"},\1{", text)
        return [bytes(raw).replace(b"\n", b" ") for raw in msgspec.json.decode(array, type=list[msgspec.Raw])]
    except (ValueError, RecursionError) as error:
        raise LivectrError(f"{name} is neither JSON Lines nor valid JSON: {error}") from None
