"""Numbers that stand for a missing target, such as −999.

The test of a tail in `fitting/outliers.py` needs a dozen rows, of which few are wrong. A code needs
neither, as it shows what it is by its digits.
"""

import re

import numpy as np

from .._runtime.types import Array

# Runs of nines, but not 99, which may be a percentage; and the limits of 16 and 32-bit integers.
_USUAL = re.compile(r"(-9|-?99)9+(\.9+|\.25)?|-3276[78]|32767|65535|-?214748364[78]")
_MOST_KINDS = 3  # of code, on either side of the other targets
_FAR = 10.0  # times the range of the other targets
# Files' fill values start at this size. So do some real targets, but not so far from the rest.
_LEAST_FILL, _FAR_FOR_A_FILL = 1e20, 1e10


def _codes(y: Array) -> Array:
    """A mask of the usual codes among one output's targets `y`, that lie far from the others.
    Those must be the greater part, and not all equal."""
    distinct = np.unique(y)
    ends = np.append(distinct[:_MOST_KINDS], distinct[-_MOST_KINDS:]).tolist()
    usual = [v for v in ends if _USUAL.fullmatch(f"{round(v, 2):.15g}")]
    is_fill = np.abs(y) >= _LEAST_FILL
    is_suspect = np.isin(y, usual) | is_fill
    if is_suspect.mean() >= 0.5 or not (span := np.ptp(others := y[~is_suspect])):
        return np.zeros(len(y), bool)
    gaps = np.maximum(y - others.max(), others.min() - y)
    return np.asarray(gaps / np.where(is_fill, _FAR_FOR_A_FILL, _FAR) > span)


def has_code(Y: Array) -> Array:
    """A mask of the rows at which any output of `Y` (n, outputs) has a code. If most rows have one,
    none is marked."""
    mask = np.any([_codes(y) for y in Y.T], axis=0)
    return np.asarray(mask & (mask.mean() < 0.5))
