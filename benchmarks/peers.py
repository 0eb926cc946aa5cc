"""Runs Vowpal Wabbit, and measures a command."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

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


def run(*command: object) -> Run:
    started = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed:\n{output}")
    return Run(output, usage.ru_utime + usage.ru_stime, time.perf_counter() - started, usage.ru_maxrss / 1024)


def vw(file: Path, options: str) -> tuple[Run, float]:
    """Run one pass, and return its progressive log loss too."""
    done = run(sys.executable, "-m", "vowpalwabbit", "-d", file, *f"--loss_function logistic -b 22 {options}".split())
    loss = re.search(r"average loss = ([\d.]+)", done.output)
    return done, float(loss[1]) if loss else float("nan")
