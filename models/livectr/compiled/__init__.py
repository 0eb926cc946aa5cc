"""How livectr's functions are compiled by Numba.

Compiled code allocates nothing and counts no references: callers pass in every array. It holds the GIL, so one call
is atomic among threads. It has no fast-math, so the same events give the same bits.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
import xxhash
from numpy.typing import NDArray

Bytes: TypeAlias = NDArray[np.uint8]
Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float32]
Doubles: TypeAlias = NDArray[np.float64]
Call: TypeAlias = functools.partial[None]
"""A kernel with its arguments. Calling it again works on what its arrays hold by then."""

NIL = cast(int, np.int64(0))
"""Zero. For a literal 0, Numba would compile a second copy of each function that it is passed to."""

_F = TypeVar("_F", bound=Callable[..., object])
_T = TypeVar("_T")
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


@functools.cache
def _digest(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(folder.rglob("*.py")))
    return xxhash.xxh32_hexdigest(sources + repr(numba.config.BOUNDSCHECK).encode())


def kernel(function: _F) -> _F:
    """Compile a function that Python calls, and keep the machine code on disk where a folder is writable."""
    # Numba's cache looks only at the function's own file, and would miss a change to anything inlined into it.
    function.__qualname__ += f"_{_digest(Path(__file__).parents[1])}{_digest(Path(inspect.getfile(function)).parent)}"
    compiled = numba.njit(function, **_OPTIONS)
    with contextlib.suppress(RuntimeError):
        compiled.enable_caching()
        # The usual loader first imports the whole compiler, and SciPy, which code that allocates nothing never needs.
        compiled._cache.load_overload = compiled._cache._load_overload
    return cast(_F, compiled)


def settled(call: functools.partial[_T]) -> functools.partial[_T]:
    """Choose the machine code for a kernel's call once, and not from the types of its arguments each time."""
    return functools.partial(cast(Any, call.func).compile(tuple(map(numba.typeof, call.args))), *call.args)


def inline(function: _F) -> _F:
    """Compile a function into each kernel that calls it."""
    return cast(_F, numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS))


def outline(function: _F) -> _F:
    """Compile a function that kernels call rarely, or from several places, and need not hold a copy of."""
    return cast(_F, numba.njit(function, forceinline=False, no_cpython_wrapper=True, **_OPTIONS))
