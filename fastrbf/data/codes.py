"""Numbers that stand for a missing target, such as −999.

The test of a tail in `fitting/outliers.py` needs a dozen rows, of which few are wrong. A code needs
neither, as it shows what it is by its digits.
"""

import re

import numpy as np

from .._runtime.types import Array

# Runs of nines, but not 99, which may be a percentage; and the limits of 16 and 32-bit integers.
_USUAL = re.compile(r"(-9|-?99)9+(\.9+|\.25)?|-3276[78]|32767|65535|-?214748364[78]|4294967295")
_MOST_KINDS = 5  # of code or other error, on either side of the true targets
_FAR = 10.0  # times the range of the other targets
# Files' fill values start at this size. So do some real targets, but not so far from the rest.
_LEAST_FILL, _FAR_FOR_A_FILL = 1e20, 1e10
_ROWS_PER_ERROR = 10  # among fewer, the extreme targets are needed to show the range
_FEWEST_LEFT = 4  # rows


def _is_usual(value: float) -> bool:
    """A fraction is read to the seven digits of single precision, which it may have been in."""
    return _USUAL.fullmatch(f"{value:.7g}" if value % 1 else f"{value:.0f}") is not None


def _codes(y: Array) -> Array:
    """A mask of the usual codes among one output's targets `y`, that lie far from the others.
    Those must be the majority, and not all equal. A few of them may be errors of another kind."""
    distinct = np.unique(y)
    ends = np.append(distinct[:_MOST_KINDS], distinct[-_MOST_KINDS:]).tolist()
    is_fill = np.abs(y) >= _LEAST_FILL
    is_suspect = np.isin(y, list(filter(_is_usual, ends))) | is_fill
    if not 0 < 2 * is_suspect.sum() < len(y):
        return np.zeros(len(y), bool)
    others = np.sort(y[~is_suspect])
    trimmed = min(len(others) // _ROWS_PER_ERROR, _MOST_KINDS - 2)
    low, high = others[trimmed], others[-1 - trimmed]
    gaps = np.maximum(y - high, low - y) / np.where(is_fill, _FAR_FOR_A_FILL, _FAR)
    return np.asarray(is_suspect & (gaps > high - low) & (high > low))


def has_code(Y: Array) -> Array:
    """A mask of the rows at which any output of `Y` (n, outputs) has a code, unless that would
    leave hardly any."""
    mask = np.any([_codes(y) for y in Y.T], axis=0)
    return np.asarray(mask & (np.count_nonzero(~mask) >= _FEWEST_LEFT))
