"""What a store needs of the place that it is kept in. A name is a relative path, and every failure is an `OSError`."""

from contextlib import AbstractContextManager
from typing import Protocol

from livectr.store.snapshot import Snapshot


class Objects(Protocol):
    """Named objects, each of which appears whole or not at all."""

    def names(self, folder: str) -> list[str]: ...

    def size(self, name: str) -> int: ...

    def get(self, name: str) -> bytes | None: ...

    def put(self, name: str, contents: bytes) -> None: ...

    def delete(self, name: str) -> None: ...

    def read(self, name: str) -> AbstractContextManager[Snapshot]:
        """Open a snapshot, without reading its arrays until they are asked for."""

    def write(self, name: str, snapshot: Snapshot, *, durable: bool) -> int:
        """Put a snapshot, and return its size."""


class Guard(Protocol):
    """Keeps a store to one writer."""

    def hold(self, patience: float) -> AbstractContextManager[None]: ...

    def check(self) -> None:
        """Raise `SupersededError` if this process was the writer, and another is now."""

    def new_epoch(self, at_least: int) -> int:
        """Return an epoch that no other writer can have."""
