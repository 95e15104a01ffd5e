"""Noise with heavy tails on both sides. It is no error, but it would rule a fit."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from .._runtime.types import Array
from ..data.sample import Sample
from ..data.scales import deviations
from .outliers import FAR, SUSPECT, Findings, Scale, at_rare_levels, neighbors

_FEWEST = 6  # suspects; the signs of fewer cannot show that a tail has two sides
# Times the median score. By chance, the median of 60 scores exceeds this about once in 50.
_LIKE_THE_REST = 1.4
_NOISY = 0.01  # of a typical error's variance; with less noise, large errors are the function's own
_CHANCE = 0.03  # that noise alone is taken for a region
_MARGIN = 2.0  # over an error that is not noise, since other rows may have larger ones
_UNBIASED = 2.5  # standard errors, within which the mean of what is cut off must lie


class Tails(NamedTuple):
    """Errors are to be cut at the `limits` (outputs,), which are infinite for light tails.

    Two masks are over the values. One that `is_beyond` has such an error. One that `is_real` is in
    a region or at a rare level, and around those the `wide_limits` hold.
    """

    limits: Array
    wide_limits: Array
    is_beyond: Array
    is_real: Array


def _have_two_sides(errors: Array, units: Array) -> Array:
    """For each output, whether the signs of its large `errors` are as even as chance would give."""
    signs = np.sign(errors) * (np.abs(errors) > SUSPECT * units)
    count = np.abs(signs).sum(axis=0)
    is_even = np.abs(signs.sum(axis=0)) <= np.minimum(count / 2, 3 * np.sqrt(count))
    return np.logical_and(is_even, count >= _FEWEST)


def _gain_by_cutting(errors: Array, limits: Array) -> Array:
    """For each output, whether cutting the `errors` halves their variance and leaves their mean."""
    kept = errors.clip(-limits, limits)
    cuts = (errors - kept) / (np.abs(errors).max(axis=0) + 1e-300)
    is_unbiased = np.abs(cuts.sum(axis=0)) <= _UNBIASED * np.linalg.norm(cuts, axis=0)
    return np.logical_and(is_unbiased, math.sqrt(2) * deviations(kept) < deviations(errors))


def _are_shared(errors: Array, suspects: Array, near: Array) -> Array:
    """Whether more of the rows `near` each suspect than chance allows have a large error on its
    side. The `errors` are in median errors.

    `in_a_region` compares sizes with the largest of the rest, which a heavy tail makes useless.
    """
    sides = np.sign(errors) * (np.abs(errors) > SUSPECT)
    sharing = (sides[near] * sides[suspects, None] > 0).sum(axis=1).max(axis=1) - 1
    chances = special.bdtrc(sharing - 1, near.shape[1] - 1, len(suspects) / len(errors) / 2)
    return np.less(chances * len(suspects), _CHANCE)


def heavy_tails(sample: Sample, found: Findings) -> Tails | None:
    """Those of the values that are no outliers, or None if there are none to cut.

    Large errors are noise if their neighbours' errors are ordinary, and the process was sure of
    them. The limits are `FAR` median errors, or more if a larger error is not noise.
    """
    point, Y, weights = sample.values
    errors = found.errors * np.sqrt(np.minimum(weights, 1.0))[:, None]
    scale, is_suspect = Scale.of(Y), found.scores > SUSPECT
    suspects, units = np.flatnonzero(is_suspect & ~found.is_outlier), scale.units(errors)
    if len(suspects) < _FEWEST or found.noise_share < _NOISY:
        return None
    near = neighbors(sample.X[point], suspects)
    is_real, sizes = np.zeros(len(Y), bool), np.abs(errors)
    is_rare = at_rare_levels(sample.X[point], suspects)
    is_real[suspects] = is_rare | _are_shared(errors / units, suspects, near)
    # Away from regions, the suspects' neighbours must be ordinary. Otherwise the noise is uneven.
    is_other, is_by_region = near != suspects[:, None], is_real[near].any(axis=1, keepdims=True)
    around = found.scores[near[is_other & ~is_by_region]]
    if not len(around) or np.median(around) > _LIKE_THE_REST * np.median(found.scores):
        return None

    is_heavy = _have_two_sides(errors[suspects[~is_real[suspects]]], units)
    limits = np.maximum(FAR * units, _MARGIN * sizes[~is_suspect].max(axis=0))
    is_heavy &= _gain_by_cutting(errors[~(is_real | found.is_outlier)], limits)
    if not is_heavy.any():
        return None
    limits = np.where(is_heavy, limits, np.inf)
    # Noise falls in a region too, so an error there is real only as far as a neighbour shares it.
    others = np.where(is_other[..., None], sizes[near], 0.0).max(axis=1)
    others[is_rare] = np.inf
    shared = np.minimum(sizes[suspects], others)[is_real[suspects]]
    wide_limits = np.maximum(limits, _MARGIN * shared.max(axis=0, initial=0))
    is_beyond = (sizes > np.where(is_real[:, None], wide_limits, limits)).any(axis=1)
    return Tails(limits, wide_limits, is_beyond, is_real)
