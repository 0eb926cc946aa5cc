"""Reads files of any format as batches of rows. A file's first bytes say what it is, so a pipe works as a file does."""

import contextlib
import errno
import io
import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

import pyarrow as pa

from livectr.errors import LivectrError
from livectr_service.files.formats import delimited, jsonl, parquet, svm
from livectr_service.files.formats.batch import Batch
from livectr_service.files.formats.text import blocks, decoded
from livectr_service.files.notes import printable
from livectr_service.files.reading import Reading

_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}


class Files:
    """Some files, to be read once, in order. `-` is standard input."""

    def __init__(self, paths: Sequence[Path], reading: Reading) -> None:
        self._paths, self._reading = paths, reading
        if list(map(str, paths)).count("-") > 1:
            raise LivectrError("Standard input can be read only once.")
        for path in paths:
            if str(path) != "-" and not path.exists():
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
        self.size = sum(path.stat().st_size for path in paths) if all(map(Path.is_file, paths)) else None
        """The bytes to read, unless there is a pipe among the files."""
        self.position = 0

    def __iter__(self) -> Iterator[Batch]:
        for path in self._paths:
            piped, before = str(path) == "-", self.position
            name = "standard input" if piped else str(path)
            with contextlib.nullcontext(sys.stdin.buffer) if piped else path.open("rb") as raw:
                try:
                    for batch in _read(name, cast(io.RawIOBase, raw), self._reading):
                        self.position = before + (raw.tell() if self.size else 0)
                        yield batch
                except (OSError, UnicodeError, pa.ArrowException) as error:
                    cause = printable(str(error))
                    raise LivectrError(f"Cannot read {name}, which may be damaged or cut short: {cause}") from None


def _read(name: str, raw: io.RawIOBase, reading: Reading) -> Iterator[Batch]:
    with contextlib.ExitStack() as stack:
        stream: io.BufferedReader = stack.enter_context(io.BufferedReader(raw))
        for magic, codec in _CODECS.items():
            if stream.peek().startswith(magic):
                stream = stack.enter_context(io.BufferedReader(pa.input_stream(stream, codec)))
        if stream.peek().startswith(b"PAR1"):
            yield from parquet.read(name, stream, reading)
            return
        texts = blocks(name, stack.enter_context(decoded(stream, reading.encoding)))
        head = next(texts, b"")
        if not head.strip():
            reading.notes.add(f"{name} is empty.")
            return
        read = jsonl.read if jsonl.fits(head) else svm.read if svm.fits(head) else delimited.read
        yield from read(name, itertools.chain([head], texts), reading)
