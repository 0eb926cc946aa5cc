"""Runs Vowpal Wabbit and river, and measures a command."""

import math
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from river import facto, linear_model

VW_GRID = [
    *(f"-l {rate}" for rate in (0.5, 0.05, 0.1, 0.2, 1, 2, 5)),
    *(f"--ftrl --ftrl_alpha {rate}" for rate in (0.05, 0.2, 0.5)),
    "--coin",
    *(f"-q ff -l {rate}" for rate in (0.02, 0.05, 0.1, 0.2, 0.5, 1, 2)),
    "-q ff --ftrl --ftrl_alpha 0.1",
    "-q ff --coin",
    *(f"--sgd --power_t 0 -l {rate}" for rate in (0.01, 0.03, 0.1)),
    *(f"-q ff --sgd --power_t 0 -l {rate}" for rate in (0.003, 0.01, 0.03)),
]
"""The first is the default. The last six keep a constant step, and so can follow drift."""


class Run(NamedTuple):
    """What a command printed, and what it and its children used."""

    output: str
    cpu: float
    wall: float
    megabytes: float


def peak(pid):
    """Return a process's peak resident megabytes. Its rusage would count those of the process that started it."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0


def run(*command: object, until=None) -> Run:
    """Run a command to its end, or ask it to stop once `until()` is true."""
    started, megabytes = time.perf_counter(), 0
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(list(map(str, command)), stdout=log, stderr=log) as child,
    ):
        while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
            megabytes = max(megabytes, peak(child.pid))
            if until and until():
                os.kill(child.pid, signal.SIGTERM)
                until = None
            time.sleep(0.01)
        wall, (_, status, usage) = time.perf_counter() - started, ended
        log.seek(0)
        output = log.read()
    if status:
        raise RuntimeError(f"{command} failed:\n{output}")
    return Run(output, usage.ru_utime + usage.ru_stime, wall, megabytes)


def vw(file: Path, options: str) -> tuple[Run, float]:
    """Run one pass, and return its progressive log loss too."""
    done = run(sys.executable, "-m", "vowpalwabbit", "-d", file, *f"--loss_function logistic -b 22 {options}".split())
    return done, vw_loss(done)


def vw_loss(done: Run) -> float:
    return float(re.search(r"average loss = ([\d.]+)", done.output)[1])


def river_models():
    return {
        "lr": linear_model.LogisticRegression(),
        "fm": facto.FMClassifier(n_factors=8, seed=0),
        "ffm": facto.FFMClassifier(n_factors=4, seed=0),
    }


def river_pass(events, model):
    """Return a river estimator's progressive log loss."""
    losses = []
    for x, label in events:
        losses.append(-math.log(max(model.predict_proba_one(x)[bool(label)], 1e-15)))
        model.learn_one(x, label)
    return sum(losses) / len(losses)
