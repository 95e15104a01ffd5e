"""Numbers that stand for a missing target, such as −999.

The test of a tail in `fitting/outliers.py` needs a dozen rows, of which few are wrong. A code needs
neither, as it shows what it is by its digits.
"""

import re

import numpy as np

from .._runtime.types import Array

# Runs of nines, but not 99, which may be a percentage; and the limits of 16-bit integers.
_USUAL = re.compile(r"(-9|-?99)9+(\.9+|\.25)?|-3276[78]|32767|65535")
_FAR = 10.0  # times the range of the other targets
# Files' fill values start at this size. So do some real targets, but not so far from the rest.
_LEAST_FILL, _FAR_FOR_A_FILL = 1e20, 1e10


def has_code(Y: Array) -> Array:
    """A mask of the rows at which an output of `Y` (n, outputs) has a usual code, and that lies far
    from its other targets. Those must be the greater part, and not all equal. If most rows
    have a code in some output, none is marked."""
    mask = np.zeros(len(Y), bool)
    for y in Y.T:
        for code in float(y.min()), float(y.max()):
            is_fill = abs(code) >= _LEAST_FILL
            if (is_fill or _USUAL.fullmatch(f"{code:.7g}")) and np.mean(y == code) < 0.5:
                others = y[y != code]
                gap = np.abs(others - code).min() / (_FAR_FOR_A_FILL if is_fill else _FAR)
                mask |= (y == code) & (0 < np.ptp(others) < gap)
    return mask & (np.mean(mask) < 0.5)
