"""Keeps a bucket to one writer, by conditional writes and with no trust in clocks.

Each epoch is claimed by creating `claims/1`, `claims/2` and so on, which only one process can do. The holder of the
last claim is the writer. One that is frozen between a check and a write can still land that write, but only under its
own, older epoch, which every reader ranks below its successor's.
"""

import contextlib
import uuid
from collections.abc import Iterator

import msgspec

from livectr.errors import DamagedError, SupersededError
from livectr.store.bucket import Bucket


class Claim(msgspec.Struct, frozen=True):
    number: int = 0
    epoch: int = 0
    holder: str = ""


class Fence:
    def __init__(self, bucket: Bucket) -> None:
        self._bucket, self._holder = bucket, uuid.uuid4().hex
        self._last: Claim | None = None

    @contextlib.contextmanager
    def hold(self, patience: float) -> Iterator[None]:
        """Take over at once, since a writer that is frozen cannot be told from one that is dead."""
        numbers = [int(name) for name in self._bucket.names("claims") if name.isdecimal()]
        self._last = self._read(max(numbers, default=0)) or Claim()
        try:
            self.new_epoch(0)
            yield
        finally:
            self._last = None

    def check(self) -> None:
        # A claim may land after its request has timed out, so the next one can be this process's own.
        while (last := self._last) and (claim := self._read(last.number + 1)):
            if claim.holder != self._holder:
                raise SupersededError("Another learner has taken over the store, so this one stops.")
            self._last = claim

    def new_epoch(self, at_least: int) -> int:
        self.check()
        assert self._last, "Only the writer takes an epoch"
        claim = Claim(self._last.number + 1, max(at_least, self._last.epoch + 1), self._holder)
        self._bucket.put_if_absent(f"claims/{claim.number}", msgspec.json.encode(claim))
        self.check()
        if self._last != claim:
            raise OSError(f"claim {claim.number} does not read back as it was written")
        return claim.epoch

    def _read(self, number: int) -> Claim | None:
        contents = self._bucket.get(f"claims/{number}")
        try:
            return None if contents is None else msgspec.json.decode(contents, type=Claim)
        except msgspec.DecodeError:
            raise DamagedError(f"claims/{number} in the store is damaged. Stop every learner, and delete it.") from None
