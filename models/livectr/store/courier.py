"""Carries small objects to and from a distant store, so that neither a request nor the learner waits for it."""

import contextlib
import threading
import time
from collections.abc import Callable

from livectr.errors import LivectrError


class Courier:
    """Makes a round every `seconds`, in a thread that starts with the first errand."""

    def __init__(self, get: Callable[[str], bytes | None], put: Callable[[str, bytes], None], seconds: float) -> None:
        self._get, self._put, self._seconds = get, put, seconds
        self._seen: dict[str, bytes | None] = {}
        self._outbox: dict[str, bytes] = {}
        self._refusal: LivectrError | None = None
        self._on_round, self._started = threading.Lock(), threading.Lock()

    def peek(self, name: str) -> bytes | None:
        """Return what an object held when it was last seen, and watch it from now on."""
        self._start()
        return self._seen.setdefault(name, None)

    def post(self, name: str, contents: bytes) -> None:
        """Put an object, unless a newer post overtakes it. Raise the refusal of an earlier one."""
        if self._refusal:
            raise self._refusal
        self._start()
        self._outbox[name] = contents

    def forget(self, name: str) -> None:
        """Unsee an object that has just been deleted."""
        if name in self._seen:
            with self._on_round:
                self._seen[name] = None

    def make_round(self) -> None:
        with self._on_round, contextlib.suppress(OSError):
            try:
                for name in list(self._outbox):
                    self._put(name, self._outbox.pop(name))
            except LivectrError as error:
                self._refusal = error
            for name in list(self._seen):
                self._seen[name] = self._get(name)

    def _start(self) -> None:
        if self._started.acquire(blocking=False):
            threading.Thread(target=self._run, name="courier", daemon=True).start()

    def _run(self) -> None:
        while True:
            time.sleep(self._seconds)
            self.make_round()
