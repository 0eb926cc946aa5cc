"""Compiled code has no bounds checks, unless they are turned on before Numba is imported."""

import os
import subprocess
import sys
from pathlib import Path

CHECKED = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
OVERRUN = """
import numpy as np
from livectr.learners.table import _list_bits
_list_bits(np.array([3]), np.empty(9, np.uint32)[:1])
"""


def run_checked(*arguments):
    return subprocess.run([sys.executable, *arguments], env=CHECKED, capture_output=True, text=True)


def test_the_checks_catch_an_overrun_in_an_intrinsic():
    assert "IndexError" in run_checked("-c", OVERRUN).stderr


def test_the_fuzzers_stay_in_bounds():
    fuzzers = (Path(__file__).parents[1] / name for name in ("library/test_fuzz.py", "sources/test_batches.py"))
    done = run_checked("-m", "pytest", "-q", "-p", "no:cacheprovider", *fuzzers)
    assert done.returncode == 0, done.stdout[-5000:]
