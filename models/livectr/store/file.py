"""The file format: safetensors, with the header and a checksum of every part in its metadata."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load, save, save_file

from livectr.errors import DamagedError, LivectrError
from livectr.store.snapshot import Header, Snapshot

FORMAT = 1
PARTIAL = ".partial"
_FIRST_BYTES = 2**16


def write(path: Path, snapshot: Snapshot, *, durable: bool = True) -> int:
    """Write a file that appears whole or not at all, and return its size."""
    partial = path.with_name(path.name + PARTIAL)
    try:
        partial.touch()
        usual = partial.stat().st_mode
        save_file(dict(snapshot.arrays), partial, _metadata(snapshot))
        partial.chmod(usual)  # safetensors ignores the umask, and would lock out an API run by another user.
        if durable:
            _sync(partial)
        size = partial.stat().st_size
        partial.replace(path)
    except SafetensorError as error:
        raise OSError(f"Cannot write {path}: {error}") from error
    finally:
        partial.unlink(missing_ok=True)
    if durable:
        _sync(path.parent)
    return size


def encode(snapshot: Snapshot) -> bytes:
    return save(dict(snapshot.arrays), _metadata(snapshot))


def read(path: Path) -> AbstractContextManager[Snapshot]:
    """Open a snapshot. Each array is read and checked when it is asked for, so a large file takes little memory.

    Raise `DamagedError` if the file, or what the caller makes of it, is not sound.
    """
    # Memory-mapped, a file that is cut short meanwhile would kill the process.
    return _open(path, lambda: safe_open(path, "numpy", backend="pread"))


def download(url: str, start: Callable[[int | None], bytes]) -> AbstractContextManager[Snapshot]:
    """The same for a distant file, of which `start` fetches so many bytes, or all. A header alone costs little."""
    return _open(url, lambda: contextlib.nullcontext(_Distant(start)))


@contextlib.contextmanager
def _open(path: Path | str, opener: Callable[[], Any]) -> Iterator[Snapshot]:
    try:
        with opener() as file:
            metadata = file.metadata() or {}
            version, contents = metadata["format"], metadata["contents"]
            if metadata["checksum"] != _text_checksum(version, contents):
                raise ValueError("the header's checksum is wrong")
            if int(version) > FORMAT:
                raise LivectrError(f"{path} has format {version}, and this livectr reads up to {FORMAT}. Upgrade it.")
            header, checksums = msgspec.json.decode(contents, type=tuple[Header, dict[str, str]])
            yield Snapshot(header, _Checked(file, checksums))
    except (SafetensorError, ValueError, LookupError, TypeError) as error:
        raise DamagedError(f"{path} is damaged, or is no livectr snapshot: {error}") from error


class _Distant:
    """Answers as `safe_open` does, which takes only a local file."""

    def __init__(self, start: Callable[[int | None], bytes]) -> None:
        self._start, self._first = start, start(_FIRST_BYTES)

    def metadata(self) -> Any:
        end = 8 + int.from_bytes(self._first[:8], "little")
        if end > 10**8:  # The format's own limit.
            raise ValueError("the header is too large")
        return msgspec.json.decode((self._first if end <= _FIRST_BYTES else self._start(end))[8:end])["__metadata__"]

    def get_tensor(self, name: str) -> NDArray[Any]:
        return self._arrays[name]

    @cached_property
    def _arrays(self) -> dict[str, NDArray[Any]]:
        return load(self._first if len(self._first) < _FIRST_BYTES else self._start(None))


class _Checked(Mapping[str, NDArray[Any]]):
    def __init__(self, file: Any, checksums: dict[str, str]) -> None:
        self._file, self._checksums = file, checksums

    def __getitem__(self, name: str) -> NDArray[Any]:
        expected = self._checksums[name]
        array: NDArray[Any] = self._file.get_tensor(name)
        if _checksum(array) != expected:
            raise ValueError(f"the checksum of {name} is wrong")
        return array

    def __contains__(self, name: object) -> bool:
        return name in self._checksums

    def __iter__(self) -> Iterator[str]:
        return iter(self._checksums)

    def __len__(self) -> int:
        return len(self._checksums)


def _metadata(snapshot: Snapshot) -> dict[str, str]:
    checksums = {name: _checksum(array) for name, array in snapshot.arrays.items()}
    contents = msgspec.json.encode((snapshot.header, checksums)).decode()
    return {"format": str(FORMAT), "contents": contents, "checksum": _text_checksum(str(FORMAT), contents)}


def _checksum(array: NDArray[Any]) -> str:
    seed = xxhash.xxh3_64_intdigest(f"{array.dtype.name}{array.shape}".encode())
    return xxhash.xxh3_64_hexdigest(array.reshape(-1).view(np.uint8).data, seed)


def _text_checksum(version: str, contents: str) -> str:
    return xxhash.xxh3_64_hexdigest(f"{version} {contents}".encode())


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
