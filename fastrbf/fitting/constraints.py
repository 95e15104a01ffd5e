"""Holding a model to `monotonic_cst`: the nearest weights whose slopes have the right signs."""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import cho_solve

from .._runtime.factorizations import stacked_factor
from .._runtime.types import Array
from ..basis.centers import scale_of
from ..data.neighbors import covering
from ..data.rows import Drawn
from ..data.sample import Sample
from ..data.scales import deviations
from ..network.embedding import tangents
from ..network.network import Network
from ..network.nodes import affine_terms
from ..priors.known import Priors
from ..priors.monotonic import Monotonic
from .compression import Match
from .dictionary import Dictionary
from .terms import Terms
from .training import Training

_MOST_ROWS = 4000  # that the weights are fitted to again; the free model stands for the rest
_VOIDS, _SHARE_OF_VOIDS = 200, 0.01  # random points of the box, and their weight beside the data's
_RIDGE = 0.03  # on a change of weight, in roots of the noise ratio: the constraints do the rest
_RIDGE_NODES, _ON_AXIS = 84, 14  # spare nodes that vary along one axis; more gained little
_AT_BREACHES = 12  # spare nodes with the process's widths


def _extremes(drawn: Drawn) -> Array:
    return np.array([drawn.X.min(axis=0, initial=np.inf), drawn.X.max(axis=0, initial=-np.inf)])


def monotonic_prior(priors: Priors, training: Training) -> Monotonic:
    """Over the box of every row that has weight, even an outlier, and a little beyond.

    A side has no such margin if that would take in a known point: the function may end there.
    """
    assert priors.monotonic is not None
    rows = replace(training.rows, dropped=training.rows.dropped[:0])
    found = rows.reduce(_extremes, lambda a, b: np.vstack([a, b]), lambda: None)
    found = found[np.isfinite(found).all(axis=1)]
    low, high, sample = found.min(axis=0), found.max(axis=0), training.sample
    X, known = sample.X, priors.known.boundary.points if priors.known else sample.X[:0]
    if (embedding := priors.embedding) is not None:
        X, known = embedding.back(X), embedding.back(known)
    margins, gaps = (high - low) / max(training.count, 100), np.array([low - known, known - high])
    below, above = margins * ~((gaps >= 0) & (gaps <= margins)).any(axis=1)
    box = np.array([low - below, high + above])
    ranges = np.ptp(sample.values.Y, axis=0)
    ranges = np.where(ranges > 0, ranges, np.abs(sample.slopes.Y).max(axis=0, initial=0))
    return Monotonic(priors.monotonic, box, X, ranges).around(X[:0], embedding)


def _ridge_nodes(Z: Array, axes: Array, spread: Array) -> tuple[Array, Array]:
    """The centres and widths of nodes that each vary along one of these axes of the rows `Z`."""
    centers, widths = [Z[:0]], [Z[:0]]
    flat = np.maximum(spread, 1e4 * np.ptp(Z, axis=0))
    count = int(np.clip(_RIDGE_NODES // max(len(axes), 1), 3, _ON_AXIS))
    for k in axes[np.argsort(spread[axes] / flat[axes])][: _RIDGE_NODES // count]:
        knots = np.unique(np.quantile(Z[:, k], np.linspace(0, 1, count), method="nearest"))
        if len(knots) > 2:
            centers.append(np.tile(Z.mean(axis=0), (len(knots), 1)))
            widths.append(np.tile(flat, (len(knots), 1)))
            centers[-1][:, k], widths[-1][:, k] = knots, 1.3 * np.gradient(knots)
    return np.vstack(centers), np.vstack(widths)


def _with_spare_terms(
    terms: Terms, Z: Array, places: Array, axes: Array | None, room: int | None
) -> Terms:
    """With more terms, whose weights are zero, and at most `room` of them radial.

    Few nodes cannot be flat where the truth is. So each axis of the rows `Z` gets a slope, each of
    the constrained `axes` gets ridge nodes, and each of the `places` gets a node. `axes` is None
    where known values allow no other widths.
    """
    nodes, sizes = terms.dictionary.nodes, terms.dictionary.sizes
    plain = nodes.plain
    affine = affine_terms(deviations(Z) * ~plain.affine[:, 1:].any(axis=0), False)
    centers, widths = places, np.tile(plain.spread, (len(places), 1))
    if axes is not None:
        ridges = _ridge_nodes(Z, axes, plain.spread)
        centers, widths = np.vstack([ridges[0], centers]), np.vstack([ridges[1], widths])
    centers, widths = centers[:room], widths[:room]

    given = plain.spread if plain.widths is None else plain.widths
    widths = np.vstack([np.broadcast_to(given, plain.centers.shape), widths])
    more = replace(
        plain,
        affine=np.vstack([plain.affine, affine]),
        centers=np.vstack([plain.centers, centers]),
        widths=widths if (widths != plain.spread).any() else None,
    )
    at = np.repeat([len(plain.affine), len(sizes)], [len(affine), len(centers)])
    dictionary = Dictionary(nodes.around(more), np.insert(sizes, at, 1.0))
    return Terms(dictionary, np.insert(terms.weights, at, 0.0, axis=1), terms.stop_reason)


def _refitted(
    terms: Terms, rows: Sample, points: Array, weights: Array, ridge: float
) -> tuple[Array, Array]:
    """Least squares on the `rows`, and on the model as it is at some weighted `points`.

    Returns the terms' weights, and the triangle by which a further change in them is judged.
    """
    dictionary, roots = terms.dictionary, np.sqrt(np.append(rows.weights, weights))
    design = dictionary.nodes.at(np.vstack([rows.X, points])).times(roots)(slice(None))
    residuals = (rows.Y - terms.network(rows.X)) * roots[: len(rows), None]
    pull = design[:, : len(rows)] @ residuals
    factor = stacked_factor(np.asfortranarray(np.diag(ridge * dictionary.sizes)), design.T, False)
    return terms.weights + cho_solve((factor, False), pull, check_finite=False).T, factor


def monotone(
    terms: Terms,
    prior: Monotonic,
    like: Network,
    match: Match,
    room: int | None,
) -> Terms:
    """The `terms` as they are if they obey the `prior`, and otherwise the best that do.

    `like` is their network, between its maps. At most `room` nodes are added.
    """
    if not len(breaches := prior.breaches(like)):
        return terms
    sample, process = match.teacher.sample, match.teacher.posterior.process
    places, axes = like.mapped(breaches), None
    if not len(like.offset.points):
        inputs = np.flatnonzero(prior.signs)
        E = like.embedded(breaches[:1]).repeat(len(inputs), axis=0)
        axes = np.flatnonzero(tangents(E, inputs, like.embedding, like.input_map).any(axis=0))
    count = _AT_BREACHES * (2 if axes is None else 1)
    places = places[covering(places, scale_of(process.spread), count, match.rng)]
    terms = _with_spare_terms(terms, sample.X, places, axes, room)

    # The free model counts for three times the rows. It counts more if it has seen slopes as well,
    # and far less if the rows are exact.
    trust = 100.0 if len(sample.slopes.Y) else 1e-4 if match.teacher.is_noise_free else 3.0
    voids = like.mapped(match.rng.uniform(prior.box[0], prior.box[1], (_VOIDS, like.inputs)))
    shares = np.append(match.shares / len(match.shares), np.full(_VOIDS, _SHARE_OF_VOIDS / _VOIDS))
    weights, factor = _refitted(
        terms,
        rows=sample.take(np.arange(0, len(sample), 1 + len(sample) // _MOST_ROWS)),
        points=np.vstack([match.target.X, voids]),
        weights=shares * trust * match.count,
        ridge=max(_RIDGE * math.sqrt(process.noise), 1e-6 * math.sqrt(match.count)),
    )
    return replace(terms, weights=prior.nearest(terms.dictionary.nodes, weights, factor, like))
