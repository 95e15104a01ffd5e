"""The stages that hold a fitted model to `monotonic_cst` and `bounds`."""

import math
from dataclasses import replace
from typing import Any, cast

import numpy as np
from scipy.linalg import cho_solve

from .._runtime.factorizations import stacked_factor
from .._runtime.types import Array
from ..basis.centers import Centers, scale_of
from ..basis.kernels import SquaredDistance
from ..data.rows import Drawn
from ..data.sample import covering
from ..network.circles import tangents
from ..network.network import Network
from ..network.nodes import Nodes
from ..priors.bounds import fitted_bounds
from ..priors.known import known_values
from ..priors.monotonic import Monotonic
from .candidates import affine_terms
from .choosing import Chosen, criterion_path, unsearched
from .matching import matching_points
from .posing import Posed
from .sampling import Data
from .settings import Settings
from .tuning import Tuning

_MOST_ROWS = 4000  # that the weights are fitted to again; the free model stands for the rest
_SHARE_OF_BOX = 0.01  # the weight of the box's empty parts, beside the data's
_RIDGE = 0.03  # on a change of weight, in roots of the noise ratio: the constraints do the rest
_RIDGES, _RIDGES_ON_AXIS = 48, 7  # spare nodes that vary along one axis; more gained little
_AT_BREACHES = 6  # and spare nodes with the process's widths


def _extremes(drawn: Drawn) -> Array:
    X = drawn.X[drawn.weights > 0]
    return np.array([X.min(axis=0, initial=np.inf), X.max(axis=0, initial=-np.inf)])


def _prior(data: Data, signs: Array, like: Network) -> Monotonic:
    """The box holds every row that has weight, even a wild one. The range is the sample's."""
    rows = replace(data.rows, circles=None, dropped=data.rows.dropped[:0])
    found = rows.reduce(_extremes, lambda a, b: np.vstack([a, b]), lambda: None)
    found = found[np.isfinite(found).all(axis=1)]
    box, X = np.array([found.min(axis=0), found.max(axis=0)]), data.drawn.X
    if like.circles is not None:
        box[:, like.circles.which] = np.outer([0, 1], like.circles.period[like.circles.which])
        X = like.circles.back(X)
    sizes = np.ptp(data.drawn.Y, axis=0)
    return Monotonic(
        signs,
        box,
        X,
        np.where(sizes > 0, sizes, data.magnitudes * (data.rows.gradients is not None)),
    )


def _ridges(Z: Array, axes: Array, spread: Array) -> tuple[Array, Array]:
    """The centres and widths of nodes that each vary along one of these axes of the rows `Z`."""
    centers, widths = [Z[:0]], [Z[:0]]
    flat = np.maximum(spread, 1e4 * np.ptp(Z, axis=0))
    count = int(np.clip(_RIDGES // max(len(axes), 1), 3, _RIDGES_ON_AXIS))
    for k in axes[np.argsort(spread[axes] / flat[axes])][: _RIDGES // count]:
        knots = np.unique(np.quantile(Z[:, k], np.linspace(0, 1, count), method="nearest"))
        if len(knots) > 2:
            centers.append(np.tile(Z.mean(axis=0), (len(knots), 1)))
            widths.append(np.tile(flat, (len(knots), 1)))
            centers[-1][:, k], widths[-1][:, k] = knots, 1.3 * np.gradient(knots)
    return np.vstack(centers), np.vstack(widths)


def _with_spare_terms(
    data: Data, terms: Chosen, like: Network, breaches: Array, settings: Settings
) -> tuple[Nodes, Array, Array]:
    """The nodes, their sizes and their weights, with more whose weights are zero.

    Few nodes can't be flat where the truth is. So each axis gets a slope, each constrained one gets
    ridges, and some of the `breaches` get a node. Known values allow no other widths.
    """
    plain, options, Z = terms.nodes.plain, settings.options, data.sample.X
    affine = affine_terms(Z, settings.symmetry, False, True)[0]
    affine = affine[~(affine.astype(bool) & plain.affine.any(axis=0)).any(axis=1)]
    places, is_free = like.mapped(breaches), known_values(data.priors) is None
    count = min(_AT_BREACHES * (1 if is_free else 4), len(places))
    centers = places[covering(places, scale_of(plain.spread), count, settings.rng)]
    widths = np.tile(plain.spread, (count, 1))
    if is_free:
        inputs = np.flatnonzero(cast(Array, settings.monotonic))
        E = like.on_circles(breaches[:1]).repeat(len(inputs), axis=0)
        axes = np.flatnonzero(tangents(E, inputs, like.circles, like.input_map).any(axis=0))
        ridges = _ridges(Z, axes, plain.spread)
        centers, widths = np.vstack([ridges[0], centers]), np.vstack([ridges[1], widths])
    room = 0 if options.n_terms else options.max_terms and options.max_terms - len(terms.order)
    centers, widths = centers[:room], widths[:room]

    given = np.broadcast_to(
        plain.spread if plain.widths is None else plain.widths, plain.centers.shape
    )
    more = replace(
        plain,
        affine=np.vstack([plain.affine, affine]),
        centers=np.vstack([plain.centers, centers]),
        widths=np.vstack([given, widths])
        if (is_free and len(centers)) or plain.widths is not None
        else None,
    )
    at = np.repeat([len(plain.affine), len(terms.sizes)], [len(affine), len(centers)])
    sizes = np.insert(terms.sizes, at, 1.0)
    return terms.nodes.around(more), sizes, np.insert(terms.weights, at, 0.0, axis=1)


def _refitted(
    data: Data,
    tuning: Tuning,
    nodes: Nodes,
    sizes: Array,
    weights: Array,
    voids: Array,
    settings: Settings,
) -> tuple[Array, Array]:
    """Least squares on the rows and, as much again, on the free model between them and in `voids`.

    Returns the weights, and the triangle by which a further change is judged.
    """
    few, noise = data.sample[:: 1 + len(data.sample) // _MOST_ROWS], tuning.processes[0].noise
    count = len(data.sample) if data.is_whole else len(data.rows)
    trust = 1e-4 if settings.noise == 0 else 1.0 if tuning.slopes is None else 100.0
    between, shares, _ = matching_points(data, tuning.rare, nodes.plain.spread, settings.rng)
    shares = np.append(shares / len(shares), np.full(len(voids), _SHARE_OF_BOX / len(voids)))
    roots = np.sqrt(np.append(few.weights, shares * trust * count))
    design = nodes.at(np.vstack([few.X, between, voids])).times(roots)(slice(None))
    residuals = (few.Y * data.magnitudes - nodes.combine(weights)(few.X)) * roots[: len(few), None]
    pull = design[:, : len(few)] @ residuals
    ridge = max(_RIDGE * math.sqrt(noise), 1e-6 * math.sqrt(count))
    factor = stacked_factor(np.asfortranarray(np.diag(ridge * sizes)), design.T, False)
    return weights + cho_solve((factor, False), pull, check_finite=False).T, factor


def monotone(data: Data, tuning: Tuning, task: Posed, terms: Chosen, settings: Settings) -> Chosen:
    """The terms as they are if they obey `monotonic_cst`, and otherwise the best that do."""
    if settings.monotonic is None:
        return terms
    maps: dict[str, Any] = {"input_map": data.maps.inputs, "output_map": data.maps.targets}
    like = replace(terms.nodes.combine(terms.weights), circles=data.rows.circles, **maps)
    prior, plain, found = _prior(data, settings.monotonic, like), terms.nodes.plain, terms.selection
    if not len(breaches := prior.breaches(like)):
        return terms
    nodes, sizes, weights = _with_spare_terms(data, terms, like, breaches, settings)
    voids = like.mapped(settings.rng.uniform(prior.box[0], prior.box[1], (200, like.inputs)))
    weights, factor = _refitted(data, tuning, nodes, sizes, weights, voids, settings)
    weights = prior.nearest(nodes, weights, factor, like)

    radial = terms.order >= len(plain.affine)
    rows = Centers(data.sample.X, scale_of(plain.spread), SquaredDistance)
    nearest = rows.matrix(nodes.plain.centers[len(plain.centers) :]).argmin(axis=1)
    numbers = np.append(
        found.indices[radial][np.argsort(terms.order[radial])], data.sample.rows[nearest]
    )
    scaled = (data.magnitudes / task.units) ** 2
    error = 0.0 if task.teacher is None else float(task.teacher.errors @ scaled)
    root = factor / math.sqrt(2 * len(data.sample))
    path = criterion_path(root, (weights / task.units[:, None]).T, error, task.unit)
    return unsearched(
        nodes, sizes, weights, numbers, factor, path, found.criterion, found.stop_reason
    )


def bounded(data: Data, network: Network, settings: Settings) -> Network:
    """With the clamp for `bounds`. It has its maps, but not yet its circles."""
    if settings.limits is None:
        return network
    few, known = (
        data.drawn.take(slice(None, None, 1 + len(data.drawn.X) // 8192)),
        known_values(data.priors),
    )
    values, weights = network(few.X), few.weights / few.weights.max()
    exact = few.Y[:0] if known is None else known.values
    return replace(network, bounds=fitted_bounds(settings.limits, values, few.Y, weights, exact))
