"""Error bars that are scaled to the model's own held-out errors."""

import math
from dataclasses import replace

import numpy as np
from scipy import special
from scipy.linalg import lapack

from .._inputs.rounding import first_equal
from .._runtime.factorizations import JITTER, stacked_factor, upper_cholesky
from .._runtime.types import Array
from ..basis.centers import scale_of
from ..basis.kernels import Gaussian
from ..data.sample import Sample, Values
from ..data.scales import deviations, limited, reciprocals, standardized
from ..gp.posterior import plain_nodes, weight_penalty
from ..gp.process import Observations, Process
from ..gp.summary import Summarizer
from ..gp.system import HeldOut, System
from ..model.error_bars import ErrorBars
from ..model.power import Power
from ..model.profile import Profile
from ..network.nodes import Nodes
from .plan import FEW_POINTS
from .terms import Terms

ROUNDING = 1e-10  # a variance, as a share of the targets'
MOST_INDUCING = 100  # beyond one for each centre
_INDUCING_POOL = 600  # likewise, points among which they are chosen
_DESIGN_ROWS = 8192  # from which the weights' uncertainty is taken


def _prior_at_centers(nodes: Nodes, process: Process) -> Array:
    """The matrix B for which `‖B θ‖²` is the process's penalty on the values that the weights θ
    give at the centres, whose prior covariance is that of noisy rows there. It bounds the variance
    of a narrow node that has moved between the rows."""
    centers = nodes.plain.centers
    system = System.stable(process, Observations.at(centers, process.space))
    values = nodes.at(centers)(slice(None)).T
    return np.asfortranarray(math.sqrt(process.noise + JITTER) * system.inverse_root @ values)


def precision_root(terms: Terms, process: Process, sample: Sample, count: int) -> Array:
    """The triangle R for which `RᵀR` is the precision of the terms' weights, over the noise's.

    The `sample` stands for `count` values.
    """
    nodes, sizes = terms.dictionary.nodes, terms.dictionary.sizes
    plain, space = nodes.plain, process.space
    if not len(plain):
        return np.empty((0, 0))
    if plain.widths is None and len(plain) == len(plain_nodes(process, plain.centers)):
        penalty = upper_cholesky(weight_penalty(process, plain.centers))
    else:
        # The process has no view of the weights of other nodes, so those are left almost free.
        is_slope = np.append(plain.affine[:, 0] == 0, np.zeros(len(plain.centers), bool))
        slopes = math.sqrt(space.dimension / (process.trend + 1))
        penalty = np.diag(np.where(is_slope, slopes, 1e-3)) * math.sqrt(process.noise)
    few = sample.take(np.arange(0, len(sample), 1 + len(sample) // _DESIGN_ROWS))
    summary = Summarizer(nodes, terms.network, space.units, process.slope_weight, process.noise)(
        few
    )
    design = summary.triangle[: len(plain), : len(plain)] * math.sqrt(count / len(few.values.Y))
    root = stacked_factor(np.asfortranarray(penalty * sizes), np.asfortranarray(design))
    if plain.widths is None:
        return root
    return stacked_factor(root, _prior_at_centers(nodes, process), triangular=False)


def normal_loss(squares: Array, variances: Array) -> float:
    """The negative log likelihood of normal errors with these `squares` (n, outputs), whose
    variances are in proportion to the `variances`. It is for each error, and up to a constant."""
    return float(
        np.log(variances).mean() + np.log((squares / variances).mean(axis=0) + 1e-300).mean()
    )


def are_precisions(squares: Array, weights: Array) -> bool:
    """Whether normal errors with the `weights` as precisions explain the squared errors better than
    errors of one size do. Otherwise the weights only say what matters."""
    variances, squares = 1 / limited(weights)[:, None], squares[:, None]
    return normal_loss(squares, variances) <= normal_loss(squares, np.ones(variances.shape))


def student_errors(teacher: HeldOut, residuals: Array, units: Array) -> Array:
    """The held-out errors (n, outputs) of a model with these `residuals`, that was matched to a
    teacher.

    Each value pulls the teacher towards itself, by its held-out error less its residual. The model
    follows a share of those pulls, which regression finds, and that share is given back.
    """
    pulls = teacher.errors * (1 - teacher.eta)[:, None] / units
    moves = (teacher.errors - residuals) / units
    followed = (moves * pulls).sum(axis=0) / (np.square(pulls).sum(axis=0) + 1e-300)
    return residuals + np.clip(followed, 0, 1) * pulls * units


def _power(process: Process, X: Array, known: Array, centers: int) -> Power:
    """Given the `known` points, and as many of the rows `X` as suit a model of so many centres."""
    symmetry, scale = process.space.symmetry, scale_of(process.spread)
    power = Power.of_prior(process.kernel or Gaussian, process.spread, symmetry)
    if len(known):
        power = power.given(symmetry.fold(known, scale)[0], 10 * JITTER, len(known))
    X = symmetry.fold(X[:: 1 + len(X) // (_INDUCING_POOL + 2 * centers)], scale)[0]
    return power.given(X, enough_power(process.noise), MOST_INDUCING + centers)


def enough_power(noise: float) -> float:
    """A variance that is negligible beside this `noise`. Both are shares of the signal's."""
    return max(min(noise / 10, 0.01), 100 * JITTER)


def uncalibrated_bars(
    terms: Terms, root: Array, process: Process, X: Array, known: Array
) -> ErrorBars:
    """For the rows `X`, and the `known` points of a boundary."""
    space = process.space
    noise, zeros = np.full(len(space.units), process.noise), np.zeros(len(space.units))
    return ErrorBars(
        nodes=terms.dictionary.nodes,
        factor=root,
        symmetry=space.symmetry,
        power=_power(process, X, known, len(terms.centers)),
        profile=Profile.flat(),
        usual_weight=Profile.flat(),
        usual_power=0.0,
        noise=noise,
        new_noise=noise,
        scale=zeros,
        far=zeros,
        moved=zeros,
        far_slope=zeros,
        unit=space.units,
        drift=np.array([zeros, zeros]),
    )


def leverage_and_power(bars: ErrorBars, sample: Sample) -> tuple[Array, Array]:
    """At each value of the `sample`, as `ErrorBars` defines them. An inducing point that was seen
    once has the power that it would have, were it left out."""
    point = sample.values.point
    _, *parts = zip(*bars.pieces(sample.X[point]), strict=True)
    (leverage, power), inducing = map(np.concatenate, parts), bars.power.points
    if not len(inducing):
        return leverage, power
    own = first_equal(np.vstack([inducing, bars.folded(sample.X)[0]]))[len(inducing) + point]
    alone = 1 / np.square(lapack.dtrtri(bars.power.root)[0]).sum(axis=1)
    is_alone = (own < len(inducing)) & (np.bincount(point)[point] == 1)
    power[is_alone] = alone[own[is_alone]]
    return leverage, power


def target_variances(values: Values, units: Array) -> Array:
    """In these `units`, (outputs,). No heavy row has more say than a typical one."""
    return np.square(deviations(values.Y, np.minimum(values.weights, 1.0)) / units)


def _signal_variances(bars: ErrorBars, sample: Sample) -> Array:
    """Those (outputs,) at which the process strays from a plane as far as the targets do."""
    X = np.insert(standardized(sample.X), 0, 1.0, axis=1)
    targets, modes = sample.Y / bars.unit, bars.power.whitened(bars.folded(sample.X)[0]).T
    own, expected = (np.var(A - X @ np.linalg.lstsq(X, A)[0], axis=0) for A in (targets, modes))
    return np.asarray(own / (expected.sum() + ROUNDING))


def calibrated(
    bars: ErrorBars,
    sample: Sample,
    fitted: Array,
    errors: Array,
    noise_share: Array,
    votes: Array,
    optimism: float,
    beyond_span: float,
) -> ErrorBars:
    """Bars of which ±1.96 covers 95% of the held-out `errors`, whose tails may be heavy.

    Those are of the `sample`'s values, where the model gives `fitted`. `noise_share` (outputs,) is
    the part of their mean square that is noise, and `optimism` how much that will grow on new rows.

    A model of a wide table sees only the part of a query that lies in the rows' span, so it would
    take every new row for an easy one. There a held-out row's variance, which is `beyond_span`
    times the noise, is a misfit at any query. That is 0 for other models.
    """
    point, Y, weights = sample.values
    leverage, power = leverage_and_power(bars, sample)
    # A power function that the errors do not bear out would make the bars too wide wherever it is
    # large.
    least = np.mean(power) * noise_share / np.maximum(1 - noise_share, 0.01)
    noise = np.maximum(bars.noise, least)
    leverage = leverage / np.maximum(1 - weights * leverage, 1e-3)
    if not are_precisions(np.square(errors / bars.unit).sum(axis=1), weights):
        weights = np.ones(len(weights))
    bars = replace(bars, misfit=bars.misfit + beyond_span)
    variances = np.outer(1 / weights + bars.misfit, noise)
    if not beyond_span:
        variances += np.outer(leverage, noise) + power[:, None]
    # The parameters were tuned on these errors, and so was the choice among the rivals.
    ratios = (1 + 1.5 * optimism) ** 2 * np.square(errors / bars.unit) / variances

    ratios += 1e-14 * ratios.mean(axis=0)  # errors that are exactly zero have no logarithm

    place = bars.features(sample.X[point], fitted)
    profile, usual, new_noise = Profile.fitted(*place, ratios, 0.2), Profile.flat(), noise
    factors, ones = profile(*place), np.ones(ratios.shape)
    if normal_loss(ratios, factors) > normal_loss(ratios, ones):
        profile, factors = Profile.flat(), ones  # it follows the typical error, not the rare events
    ratios /= factors
    if np.ptp(weights):
        usual = Profile.fitted(*place, weights[:, None] * ones, 0.0)
        new_noise = noise / np.median(weights[:, None] / usual(*place), axis=0)
    level = min(0.95 * (1 + 1 / len(ratios)), 1.0)  # as in conformal prediction
    scale = np.quantile(ratios, level, axis=0, weights=votes, method="inverted_cdf") / 1.96**2
    # Rare, large errors are not among the 95%, but a standard deviation must still show them.
    shapes = variances * factors
    scale = np.maximum(scale, votes @ (ratios * shapes) / (votes @ shapes))
    # Few errors leave that in doubt, as Student's t says. They are not independent, so count half.
    scale *= (special.stdtrit(max(len(Y) / 2 - 1, 1), 0.975) / 1.96) ** 2
    # The floor and Student's factor suit the bulk. They must not lift a peak above every error.
    profile = profile.capped(np.maximum((ratios * factors).max(axis=0) / (scale + 1e-300), 1.0))
    if len(Y) == 1:  # the prior is all that there is
        scale = np.ones(len(scale))
    if np.square(errors / bars.unit).mean() <= ROUNDING:
        # As on a grid, where a row has exact likes. Such errors do not show the signal's size.
        signal = np.maximum(_signal_variances(bars, sample), scale)
        shrinking = (scale + 1e-300) / (signal + 1e-300)
        scale, noise, new_noise = signal, noise * shrinking, new_noise * shrinking
    variance = target_variances(sample.values._replace(weights=weights), bars.unit)
    far = np.maximum(variance - scale * factors.min(axis=0) * (new_noise + 1), 0)
    return replace(
        bars,
        profile=profile,
        usual_weight=usual,
        usual_power=min(float(np.quantile(power, 0.95)), 0.99) * (len(Y) > 1),
        noise=noise,
        new_noise=new_noise,
        scale=scale,
        far=far,
    )


def with_unseen_noise(bars: ErrorBars, errors: Array) -> ErrorBars:
    """A few values cannot show that they have no noise, though that may be their likeliest
    explanation. So a new one's noise is at least the median of their held-out `errors`
    (n, outputs). That floor fades away between half of `FEW_POINTS` and all of it."""
    share = np.clip(2 - 2 * len(errors) / FEW_POINTS, 0.0, 1.0)
    floor = share * np.median(np.square(errors / bars.unit), axis=0) * reciprocals(bars.scale)
    return replace(bars, new_noise=np.maximum(bars.new_noise, floor))
