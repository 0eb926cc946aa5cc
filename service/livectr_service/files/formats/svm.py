"""The text formats of libsvm (`label index:value ...`) and libffm (`label field:index:value ...`), as JSON events."""

import re
from collections import defaultdict
from collections.abc import Iterator

import msgspec
import numpy as np

from livectr_service.files.formats.batch import Batch
from livectr_service.files.formats.records import Records
from livectr_service.files.reading import Reading

_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_TERM = re.compile(rf"(?:(\d+):)?(\d+):({_NUMBER})", re.ASCII)
_LINE = re.compile(rf"^[ \t]*{_NUMBER}([ \t]+(qid:\d+|{_TERM.pattern}))+[ \t]*(#.*)?$".encode())


def fits(head: bytes) -> bool:
    """A table of labels and times of day would match too, but for its header."""
    lines = [line for line in head.split(b"\n", 20)[:20] if line.strip() and not line.startswith(b"#")]
    return (
        bool(lines) and lines[0].split()[0][-1:].isdigit() and 2 * len(list(filter(_LINE.match, lines))) >= len(lines)
    )


def read(name: str, blocks: Iterator[bytes], reading: Reading) -> Iterator[Batch]:
    line = 1
    for block in blocks:
        texts = block.decode().split("\n")[:-1]
        records, faults = [b""] * len(texts), {}
        for row, text in enumerate(texts):
            if words := text.partition("#")[0].split():
                try:
                    event = {reading.key("label"): words[0], reading.key("features"): _features(words[1:])}
                    records[row] = msgspec.json.encode(event)
                except ValueError as error:
                    faults[row] = str(error)
        lines, line = np.arange(line, line + len(texts)), line + len(texts)
        yield Records(name, lines, records, reading.key("features"), faults=faults, fields={"x": "raw"})


def _features(words: list[str]) -> dict[str, list[str]]:
    features = defaultdict(list)
    for word in words:
        if term := _TERM.fullmatch(word):
            field, index, value = term.groups("")
            if float(value):
                features[f"f{field}"].append(index)
            if float(value) not in (0, 1):
                features[f"x.{index}"].append(value)
        elif not word.startswith("qid:"):
            raise ValueError(f"expected index:value or field:index:value, got {word[:80]!r}")
    return features
