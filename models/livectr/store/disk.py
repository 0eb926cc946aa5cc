"""A store's objects as files in a folder, and the lock that keeps it to one writer."""

import contextlib
import fcntl
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from livectr.errors import BusyError
from livectr.store import file
from livectr.store.snapshot import Snapshot


class Disk:
    def __init__(self, root: Path) -> None:
        self._root = root

    def names(self, folder: str) -> list[str]:
        return [path.name for path in (self._root / folder).glob("*")]

    def size(self, name: str) -> int:
        return (self._root / name).stat().st_size

    def get(self, name: str) -> bytes | None:
        try:
            return (self._root / name).read_bytes()
        except FileNotFoundError:
            return None

    def put(self, name: str, contents: bytes) -> None:
        partial = (self._root / name).with_suffix(file.PARTIAL)
        partial.write_bytes(contents)
        partial.replace(self._root / name)

    def delete(self, name: str) -> None:
        (self._root / name).unlink(missing_ok=True)

    def read(self, name: str) -> AbstractContextManager[Snapshot]:
        return file.read(self._root / name)

    def write(self, name: str, snapshot: Snapshot, *, durable: bool) -> int:
        (self._root / name).parent.mkdir(exist_ok=True)
        return file.write(self._root / name, snapshot, durable=durable)


class Lock:
    """The kernel frees it when its holder dies, and never before, so a writer cannot be superseded."""

    def __init__(self, root: Path) -> None:
        self._root = root

    @contextlib.contextmanager
    def hold(self, patience: float) -> Iterator[None]:
        self._root.mkdir(parents=True, exist_ok=True)
        deadline = time.monotonic() + patience
        with (self._root / "learner.lock").open("a") as lock:
            while True:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                if time.monotonic() >= deadline:
                    raise BusyError(f"Another learner is running on {self._root}. Stop it, or use another store.")
                time.sleep(0.05)
            for leftover in self._root.glob("snapshots/*"):
                if leftover.name.endswith(file.PARTIAL) or leftover.name.startswith(".tmp"):
                    leftover.unlink()
            yield

    def check(self) -> None:
        pass

    def new_epoch(self, at_least: int) -> int:
        return at_least
