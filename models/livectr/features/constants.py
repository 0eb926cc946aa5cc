"""Fields that have a `default`, or a constant to `serve_as`."""

import numpy as np

from livectr.compiled import Floats, Ints, outline
from livectr.features.codes import MAX_FEATURES
from livectr.features.values import LOW

ABSENT = 1
"""The lower half of the key by which an overlay says that it takes a field away."""
KEY, AMOUNT, FORCED = range(3)
"""The columns of a table of constants, in which one field's rows are together."""


@outline
def add_constants(constants: Ints, keys: Ints, x: Floats, n: int, overlay: bool) -> int:
    """Fill in absent fields, and replace the forced ones. Return the new count.

    An overlay leaves to its context every field that it does not name, and every forced one.
    """
    field, wanted = 0, False
    for row in range(len(constants)):
        key, forced = constants[row, KEY], constants[row, FORCED] != 0
        if key >> 32 != field:
            field, kept, given, taken = key >> 32, 0, False, False
            for i in range(n):
                mine, absent = keys[i] >> 32 == field, keys[i] & LOW == ABSENT and x[i] == 0
                given, taken = given or (mine and not absent), taken or (mine and absent)
                keys[kept], x[kept] = keys[i], x[i]
                kept += not (mine and forced)
            n = kept
            wanted = not overlay if forced else not given and (taken or not overlay)
        if wanted and n <= MAX_FEATURES:
            keys[n], x[n], n = key, np.int64(constants[row, AMOUNT]).view(np.float64), n + 1
    return n
