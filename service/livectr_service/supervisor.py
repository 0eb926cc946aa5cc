"""Runs the service's processes: restarts one that dies, and leaves none behind."""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, wait
from pkgutil import resolve_name
from typing import Any, NamedTuple

from livectr.errors import LivectrError
from livectr_service.logs import set_up_logs

log = logging.getLogger(__name__)
REFUSED = 2
"""The exit status of a process that stopped for a reason that the user has to put right."""
_STOPS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
_STOP_SECONDS = 60
_SETTLED_SECONDS = 60
"""A process that has lived this long did start, so its end is no reason to take the others down."""


def on_stop(handler: Callable[[], object]) -> None:
    _on_stop_signals(lambda *_: handler())


def _on_stop_signals(handler: Any) -> None:
    for number in _STOPS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # `nohup` asks to carry on.
            signal.signal(number, handler)


class _Parent(NamedTuple):
    """What a child is forked with. The `lifeline` ends when the parent does, once the child has closed its copies."""

    log_format: str
    lifeline: Connection
    holds: Sequence[Connection | socket.socket]


class Job:
    """A function, named `module:function` so that only its own process imports it."""

    def __init__(self, name: str, function: str, *arguments: Any) -> None:
        self.name, self._function, self._arguments = name, function, arguments
        self.lives, self.started, self.pause, self.due = 0, 0.0, 0.0, 0.0

    def start(self, parent: _Parent) -> None:
        """Fork, which spares the child the imports so far. The parent has no threads, so that is safe."""
        self.process = multiprocessing.get_context("fork").Process(target=self._run, args=[parent])
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
        self.process.start()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
        self.lives, self.started = self.lives + 1, time.monotonic()

    def _run(self, parent: _Parent) -> None:
        _on_stop_signals(signal.SIG_DFL)
        # Ctrl-C reaches every process. A child stays deaf to it, and waits to be told.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM, signal.SIGHUP])
        for held in parent.holds:
            if held not in self._arguments:
                held.close()
        set_up_logs(parent.log_format, self.name)
        threading.Thread(target=_stop_with_parent, args=[parent.lifeline], daemon=True).start()
        try:
            gc.disable()  # Imports make many objects and no garbage.
            run = resolve_name(self._function)
            gc.freeze()
            gc.enable()
            run(*self._arguments)
        except (LivectrError, PermissionError) as error:
            log.error("%s", error)
            sys.exit(REFUSED)
        except Exception:
            log.exception("Failed")
            sys.exit(1)


def supervise(jobs: Sequence[Job], log_format: str, listener: socket.socket) -> int:
    """Run the jobs until a signal, or until one refuses to start at all. Return an exit status."""
    stop, (lifeline, own_end) = threading.Event(), multiprocessing.Pipe(duplex=False)
    parent = _Parent(log_format, lifeline, [own_end, listener])
    on_stop(stop.set)
    running: list[Job] = []
    try:
        while not stop.is_set():
            for job in jobs:
                if job not in running and time.monotonic() >= job.due:
                    job.start(parent)
                    running.append(job)
            ended = wait([job.process.sentinel for job in running], 0.1)
            for job in [job for job in running if job.process.sentinel in ended and not stop.is_set()]:
                job.process.join()
                running.remove(job)
                if time.monotonic() - job.started >= _SETTLED_SECONDS:
                    job.pause = 0
                elif job.process.exitcode == REFUSED and job.lives == 1:
                    return REFUSED
                # Killed from outside, it can go again at once. Failing by itself, it would only fail faster.
                job.pause = min(2 * job.pause + 1, 30) if (job.process.exitcode or 0) > 0 else 0
                job.due = time.monotonic() + job.pause
                log.error(
                    "The %s ended with status %s. Restarting it in %d s", job.name, job.process.exitcode, job.pause
                )
    finally:
        for job in running:
            job.process.terminate()
        for job in running:
            job.process.join(_STOP_SECONDS)
            job.process.kill()
    # Such as a learner that could not write its last checkpoint.
    return int(any(job.process.exitcode not in (0, -signal.SIGTERM, -signal.SIGHUP) for job in running))


def _stop_with_parent(lifeline: Connection) -> None:
    wait([lifeline])
    os.kill(os.getpid(), signal.SIGTERM)
