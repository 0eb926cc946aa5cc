"""A store: immutable snapshot files, named by version, in a folder or a bucket. One process writes, and any read."""

import contextlib
import re
import time
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal, NamedTuple, Self, cast

from livectr.errors import LivectrError
from livectr.store.courier import Courier
from livectr.store.disk import Disk, Lock
from livectr.store.objects import Guard, Objects
from livectr.store.snapshot import Snapshot

Kind = Literal["checkpoint", "update"]
_NAME = re.compile(r"(\d+)-(\d+)\.(checkpoint|update)\.safetensors")


class Version(NamedTuple):
    """Names one set of weights, for ever. Each start of a learner, and each rollback, takes a new epoch."""

    epoch: int = 0
    sequence: int = 0

    def __str__(self) -> str:
        return f"{self.epoch}-{self.sequence}"

    def next(self) -> Self:
        return self._replace(sequence=self.sequence + 1)


class Store:
    """A checkpoint holds all that learning needs. An update holds the weights that changed since the version before.

    Each epoch starts with a checkpoint. A later checkpoint has the weights of the update with the same version.
    """

    def __init__(self, location: Path | str) -> None:
        self.location, self.remote = location, "://" in str(location)
        self.update_seconds, self.poll_seconds = (2.0, 1.0) if self.remote else (0.5, 0.02)
        """How often it is worth writing an update, and looking for one."""
        self._objects: Objects
        self._guard: Guard
        self._courier = Courier(self.get, self.put, self.poll_seconds) if self.remote else None
        if self.remote:
            from livectr.store.bucket import Bucket
            from livectr.store.fence import Fence

            bucket = Bucket(str(location))
            self._objects, self._guard = bucket, Fence(bucket)
        else:
            self._objects, self._guard = Disk(self.folder), Lock(self.folder)

    def __str__(self) -> str:
        return str(self.location)

    @property
    def folder(self) -> Path:
        assert not self.remote, "A bucket has no folder"
        return Path(self.location)

    def path(self, version: Version, kind: Kind) -> Path:
        return self.folder / _name(version, kind)

    def files(self) -> list[tuple[Version, Kind]]:
        """List the snapshots, oldest first."""
        names = map(_NAME.fullmatch, self._objects.names("snapshots"))
        return sorted((Version(int(name[1]), int(name[2])), cast(Kind, name[3])) for name in names if name)

    def versions(self, kind: Kind) -> list[Version]:
        return [version for version, found in self.files() if found == kind]

    def size(self, version: Version, kind: Kind) -> int:
        return self._objects.size(_name(version, kind))

    def read(self, version: Version, kind: Kind) -> AbstractContextManager[Snapshot]:
        return self._objects.read(_name(version, kind))

    def verify(self, version: Version, kind: Kind) -> None:
        """Raise `DamagedError` unless every checksum holds."""
        with self.read(version, kind) as snapshot:
            deque(snapshot.arrays.values(), maxlen=0)

    def write(self, version: Version, kind: Kind, snapshot: Snapshot) -> int:
        self._guard.check()
        return self._objects.write(_name(version, kind), snapshot, durable=kind == "checkpoint")

    def delete(self, version: Version, kind: Kind) -> None:
        self.remove(_name(version, kind))

    def get(self, name: str) -> bytes | None:
        """Return a small object that is kept beside the snapshots, such as a heartbeat."""
        return self._objects.get(name)

    def put(self, name: str, contents: bytes) -> None:
        self._guard.check()
        self._objects.put(name, contents)

    def remove(self, name: str) -> None:
        self._guard.check()
        self._objects.delete(name)
        if self._courier:
            self._courier.forget(name)

    def peek(self, name: str) -> bytes | None:
        """As `get`, but never wait for a network. The answer may be old, and the first may be None."""
        return self._courier.peek(name) if self._courier else self.get(name)

    def post(self, name: str, contents: bytes) -> None:
        """As `put`, but never wait for a network. The object may be late, or lost."""
        (self._courier.post if self._courier else self.put)(name, contents)

    def new_epoch(self) -> Version:
        """Return the first version of an epoch. The clock keeps it apart from those of a store that was replaced."""
        at_least = max([int(time.time()), *(version.epoch + 1 for version, _ in self.files())])
        return Version(self._guard.new_epoch(at_least))

    @contextlib.contextmanager
    def writing(self, patience: float = 0) -> Iterator[None]:
        """Be the store's one writer. In a folder, wait up to `patience` seconds for another. In a bucket, oust it."""
        with self._guard.hold(patience):
            try:
                yield
            finally:
                if self._courier:
                    self._courier.make_round()

    def create(self, snapshot: Snapshot) -> Version:
        """Start a store from a model. One that already has snapshots is left alone."""
        if self.remote:  # Or its learner would be ousted for nothing.
            self.require_empty()
        with self.writing():
            self.require_empty()
            version = self.new_epoch()
            self.write(version, "checkpoint", snapshot)
            return version

    def require_empty(self) -> None:
        if self.files():
            place = "prefix" if self.remote else "folder"
            raise LivectrError(f"{self} already holds a model, which is never overwritten. Use a new {place}.")


def _name(version: Version, kind: Kind) -> str:
    return f"snapshots/{version.epoch}-{version.sequence:09}.{kind}.safetensors"
