"""A system as an `RBFRegressor` of one step ahead, every attribute of which is true."""

import math
from dataclasses import replace

import numpy as np

from .._runtime.factorizations import quadratic_form
from .._runtime.types import Array
from ..basis.centers import scale_of
from ..basis.kernels import Gaussian
from ..data.neighbors import nearest
from ..data.scales import IGNORED, deviations
from ..estimators.regressor import RBFRegressor, holding
from ..fitting.terms import described
from ..model.error_bars import ErrorBars
from ..model.model import Model, importances
from ..model.power import Power
from ..model.profile import Profile
from ..network.nodes import PlainNodes, affine_terms
from ..priors.symmetry import as_symmetry
from .given import PLAIN
from .steps import Steps
from .system import System
from .weights import Terms, one_step_fit

_SAMPLE = 1000  # rows on which the error bars and the importances are measured
_MOST_INDUCING, _COVERED = 100, 1e-3  # points that mark out the data, and the variance they leave
_USUAL = 0.99  # share of the rows whose power counts as within the data


def _terms_and_weights(system: System, X: Array, units: Array) -> tuple[Terms, Array]:
    """With the linear part centred and scaled to the regressors `X`."""
    known, nodes = system.structure.known, system.network.nodes
    level, slopes = system.network.affine_part()
    sizes, middle = deviations(X), X.mean(axis=0) * (not known.is_odd)
    # An input may vary only before the first step that has all its lags.
    scales = np.where(sizes > 0, sizes, slopes.any(axis=0))
    affine = np.column_stack([level + slopes @ middle, slopes * scales]) / known.images
    affine = affine[:, np.append(not known.is_odd, scales > 0)]

    widths = np.minimum(scale_of(nodes.scale), IGNORED)
    spread = np.atleast_2d(widths).min(axis=0)
    if not len(nodes.points):  # these widths then serve only to say what is far from the data
        spread = np.where(sizes > 0, math.sqrt(len(sizes)) * sizes, IGNORED)
    terms = affine_terms(scales, not known.is_odd)
    plain = PlainNodes(
        terms, middle, nodes.points, spread, Gaussian, widths if widths.ndim > 1 else None
    )
    return Terms.knowing(plain, units, known), np.hstack([affine, nodes.weights])


def _error_bars(terms: Terms, factor: Array, X: Array, noise: Array, far: Array) -> ErrorBars:
    """The `noise`, which grows to `far` away from the rows `X`.

    The weights' own uncertainty is left out. A chain has far fewer parameters than lags, so least
    squares on the lags would overstate it without limit.
    """
    spread, ones = terms.nodes.plain.spread, np.ones(len(noise))
    symmetry = getattr(terms.nodes, "symmetry", as_symmetry(None, len(spread)))
    X = symmetry.fold(X, scale_of(spread))[0]
    power = Power.of_prior(Gaussian, spread, symmetry).given(X[::2], _COVERED, _MOST_INDUCING)
    return ErrorBars(
        nodes=terms.nodes,
        factor=factor,
        symmetry=symmetry,
        power=power,
        profile=Profile.flat(),
        usual_weight=Profile.flat(),
        usual_power=min(float(np.quantile(power(X), _USUAL)), _USUAL),
        noise=0 * ones,
        new_noise=ones,
        scale=np.square(noise / terms.units),
        far=np.square(far / terms.units),
        moved=0 * ones,
        far_slope=0 * ones,
        unit=terms.units,
        drift=np.zeros((2, len(ones))),
    )


def as_estimator(system: System, steps: Steps, far: Array) -> RBFRegressor:
    """`far` (outputs,) is the error to expect away from these `steps`."""
    X, errors, ages = steps.run(system.network, 1)
    steps = replace(steps, X=X, Y=np.where(np.isnan(errors), system.network(X), steps.Y))[ages >= 0]
    errors, X, units = errors[ages >= 0] / steps.units, steps.X, steps.units
    terms, weights = _terms_and_weights(system, X, units)
    plain, network = terms.nodes.plain, terms.network(weights)
    factor = one_step_fit(terms, steps).factor

    rows = np.arange(0, len(X), -(-len(X) // _SAMPLE))
    noise = np.sqrt(np.nanmean(np.square(errors), axis=0))
    leverage = quadratic_form(factor, terms.nodes.at(X[rows])(slice(None)))
    left_out = np.nan_to_num(errors[rows]) / np.maximum(1 - leverage, 1e-6)[:, None]
    root, relative = factor / math.sqrt(len(X)), units / units.max()
    with np.errstate(over="ignore"):
        error = float(np.square(noise * units.max()).sum())
    selection = described(plain, weights, root, error, relative, "criterion")
    indices = nearest(X, plain.centers, scale_of(plain.spread))[:, 0]
    model = Model(
        terms=terms.nodes,
        weights=weights,
        network=network,
        error_bars=_error_bars(terms, factor, X[rows], noise * units, far),
        selection=replace(selection, indices=indices),
        order=selection.indices,
        noise=noise * units,
        outliers=rows[:0],
        importances=importances(network, X[rows[::4]]),
        sharpness=1.0,
        extent=np.abs(X).max(axis=0),
        score=float(1 - np.mean(np.square(left_out))),
        choices={"model": "network" if len(plain.centers) else "linear", "kernel": Gaussian.name},
        scalar=len(units) == 1,
    )
    return holding(RBFRegressor(**PLAIN, **system.structure.known.options), model)
