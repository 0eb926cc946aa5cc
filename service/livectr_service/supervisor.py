"""Runs the service's processes: restarts one that dies, and leaves none behind."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from multiprocessing import resource_tracker
from multiprocessing.connection import wait
from pkgutil import resolve_name
from typing import Any

from livectr.errors import LivectrError
from livectr_service.logs import set_up_logs

log = logging.getLogger(__name__)
REFUSED = 2
"""The exit status of a process that stopped for a reason that the user has to put right."""
_STOP_SECONDS = 60
_SETTLED_SECONDS = 60
"""A process that has lived this long did start, so its end is no reason to take the others down."""


def on_stop(handler: Callable[[], object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # `nohup` asks to carry on.
            signal.signal(number, lambda *_: handler())


class Job:
    """A function, named `module:function` so that only its own process imports it."""

    def __init__(self, name: str, function: str, *arguments: Any) -> None:
        self.name, self._function, self._arguments = name, function, arguments
        self.lives, self.started, self.pause, self.due = 0, 0.0, 0.0, 0.0

    def start(self, log_format: str) -> None:
        arguments = self.name, log_format, self._function, self._arguments
        self.process = multiprocessing.get_context("spawn").Process(target=_child, args=arguments)
        resource_tracker.ensure_running()  # Starting it would undo the block below.
        # Ctrl-C reaches every process. A child inherits this deafness, and waits to be told.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        self.process.start()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        self.lives, self.started = self.lives + 1, time.monotonic()


def supervise(jobs: Sequence[Job], log_format: str) -> int:
    """Run the jobs until a signal, or until one refuses to start at all. Return an exit status."""
    stop = threading.Event()
    on_stop(stop.set)
    running: list[Job] = []
    try:
        while not stop.is_set():
            for job in jobs:
                if job not in running and time.monotonic() >= job.due:
                    job.start(log_format)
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


def _child(name: str, log_format: str, function: str, arguments: tuple[Any, ...]) -> None:
    set_up_logs(log_format, name)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        resolve_name(function)(*arguments)
    except (LivectrError, PermissionError) as error:
        log.error("%s", error)
        sys.exit(REFUSED)
    except Exception:
        log.exception("Failed")
        sys.exit(1)


def _stop_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
