"""A store: a folder of immutable snapshot files, named by version, that one process writes and any number read."""

import contextlib
import fcntl
import re
import time
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal, NamedTuple, Self, cast

from livectr.errors import BusyError, LivectrError
from livectr.store import file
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

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        self._snapshots = self.folder / "snapshots"

    def path(self, version: Version, kind: Kind) -> Path:
        return self._snapshots / f"{version.epoch}-{version.sequence:09}.{kind}.safetensors"

    def files(self) -> list[tuple[Version, Kind]]:
        """List the snapshots, oldest first."""
        names = (_NAME.fullmatch(path.name) for path in self._snapshots.glob("*"))
        return sorted((Version(int(name[1]), int(name[2])), cast(Kind, name[3])) for name in names if name)

    def versions(self, kind: Kind) -> list[Version]:
        return [version for version, found in self.files() if found == kind]

    def read(self, version: Version, kind: Kind) -> AbstractContextManager[Snapshot]:
        return file.read(self.path(version, kind))

    def verify(self, version: Version, kind: Kind) -> None:
        """Raise `DamagedError` unless every checksum holds."""
        with self.read(version, kind) as snapshot:
            deque(snapshot.arrays.values(), maxlen=0)

    def write(self, version: Version, kind: Kind, snapshot: Snapshot) -> int:
        self._snapshots.mkdir(exist_ok=True)
        return file.write(self.path(version, kind), snapshot, durable=kind == "checkpoint")

    def delete(self, version: Version, kind: Kind) -> None:
        self.path(version, kind).unlink(missing_ok=True)

    def new_epoch(self) -> Version:
        """Return the first version of an epoch. The clock keeps it apart from those of a store that was replaced."""
        return Version(max([int(time.time()), *(version.epoch + 1 for version, _ in self.files())]))

    @contextlib.contextmanager
    def writing(self, patience: float = 0) -> Iterator[None]:
        """Be the store's one writer, after waiting up to `patience` seconds for another to finish."""
        self.folder.mkdir(parents=True, exist_ok=True)
        deadline = time.monotonic() + patience
        with (self.folder / "learner.lock").open("a") as lock:
            while True:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                if time.monotonic() >= deadline:
                    raise BusyError(f"Another learner is running on {self.folder}. Stop it, or use another store.")
                time.sleep(0.05)
            for leftover in self._snapshots.glob("*"):
                if leftover.name.endswith(file.PARTIAL) or leftover.name.startswith(".tmp"):
                    leftover.unlink()
            yield

    def create(self, snapshot: Snapshot) -> Version:
        """Start a store from a model. One that already has snapshots is left alone."""
        with self.writing():
            self.require_empty()
            version = self.new_epoch()
            self.write(version, "checkpoint", snapshot)
            return version

    def require_empty(self) -> None:
        if self.files():
            raise LivectrError(f"{self.folder} already holds a model, which is never overwritten. Use a new folder.")
