"""Exported C in single precision: its text, its error, and weights that suit it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from .._inputs.arrays import doubles
from .._runtime.types import Array
from ..basis.centers import Centers, scale_of
from ..basis.kernels import Gaussian
from ..data.neighbors import covering
from ..data.scales import reciprocals
from ..model.model import Model
from ..network.network import Expansion, Network
from .c_network import GaussianLessOne

_PROBES = 1000  # points at which the error is measured
_BEYOND = 0.05  # of the distance between two inducing points, as the outermost row may be none
_MARGIN = 2.5  # over that, since other points, compilers and math libraries round in other ways
_OF_NOISE, _OF_RANGE = 0.05, 2e-5  # the error may be the larger of these shares
_ADVISED_NOISE = 3e-3  # of the range; a fit that allows for so much has modest weights
_RIDGES = np.logspace(-10, -3, 15)  # over the largest singular value of the nodes
# Counts of spare nodes, in turn. The first span the cubics in three inputs.
_SPARES = 24, 72, 216
_WIDEST = 1.0, 2.0, 4.0, 8.0  # standard deviations, at which their widths are capped by turns
_LITERAL = re.compile(r"(?<![\w.])\d+(?:\.\d+(?:e[-+]?\d+)?|e[-+]?\d+)")
_CALL = re.compile(r"\b(exp|expm1|log|sqrt|pow|sin|cos|sinh|cosh|asinh|fmod|fmin|fmax)\(")


def in_single_precision(source: str) -> str:
    """C that was written for doubles, with every type, call and constant made a float."""
    source = _LITERAL.sub(lambda match: f"{np.float32(match[0])!s}f", source)
    return _CALL.sub(r"\1f(", re.sub(r"\bdouble\b", "float", source))


def _single(array: Array) -> Array:
    return np.asarray(array, np.float32)


def _added(total: Array, expansion: Expansion, Z: Array) -> Array:
    """`total` (n, outputs), plus the `expansion` at `Z`, a node at a time as in the C."""
    radial = Centers(np.zeros((1, 1)), np.ones(1), expansion.kernel)
    scales = _single(np.broadcast_to(expansion.scale, expansion.points.shape))
    nodes = _single(expansion.points), scales, _single(expansion.weights.T)
    for center, scale, weights in zip(*nodes, strict=True):
        squares = np.square((center - Z) * scale).sum(axis=1, keepdims=True)
        is_less_one = expansion.kernel is GaussianLessOne
        values = np.expm1(-squares) if is_less_one else radial.matrix(np.sqrt(doubles(squares)))
        total = total + weights * _single(values)
    return total


def rounded_values(network: Network, X: Array) -> Array:
    """`network(X)` with the rounding of single precision, (n, outputs).

    The sums are made as the C makes them. The maps are rounded only before and after.
    """
    if (embedding := network.embedding) is not None:
        period = doubles(_single(embedding.period))  # its rounding adds up over many periods
        network = replace(network, embedding=replace(embedding, period=period))
    F = np.zeros((len(X), network.outputs), np.float32)
    affine, middle = _single(network.affine), _single(network.middle)
    for Z, _, sign in network.images(_single(network.mapped(doubles(_single(X))))):
        Z = _single(Z)
        f = _added(affine[:, 0] + (Z - middle) @ affine[:, 1:].T, network.nodes, Z)
        f *= _single(network.gain * np.exp(_added(0 * F, network.envelope, Z)))
        F += _single(np.array(sign)) * _added(f, network.offset, Z)
    Y = doubles(F) if network.output_map is None else network.output_map.back(doubles(F))
    return doubles(_single(Y if network.bounds is None else network.bounds(Y)))


def periodic_reach(model: Model) -> dict[int, float]:
    """For each periodic input, how far from 0 its error is measured: as far as the rows went, and
    at least a period. Floats are coarser there."""
    if (embedding := model.network.embedding) is None:
        return {}
    reach = np.maximum(embedding.period, model.extent)
    return {int(k): float(reach[k]) for k in embedding.periodic}


def _probes(model: Model, rng: np.random.Generator) -> Array:
    """Inputs at and between the inducing points of its error bars, which cover the rows.

    An output map magnifies rounding, so half of them start where it is steepest.
    """
    points, count = model.error_bars.power.points, _PROBES + 4 * len(model.centers)
    X = model.network.inputs_of(points if len(points) else model.terms.plain.middle[None])
    slopes = model.queries(X).slopes
    steepness = np.square(slopes / slopes.max(axis=0)).max(axis=1)
    a = rng.choice(X, count, p=(steepness / steepness.sum() + 1 / len(X)) / 2)
    b = rng.choice(X, count)
    X = a + (b - a) * (rng.random((count, 1)) ** 3 - _BEYOND)
    if (embedding := model.network.embedding) is None:
        return X
    for k in embedding.indicators:  # nothing lies between two levels, and −1 is none
        X[:, k] = rng.integers(-1, embedding.levels[k], count)
    for k, reach in periodic_reach(model).items():
        period = embedding.period[k]
        X[:, k] += period * np.round((rng.uniform(-reach, reach, count) - X[:, k]) / period)
    return X


def _columns(network: Network, Z: Array) -> tuple[Array, Array]:
    """At the mapped inputs `Z`: the affine terms, and the nodes followed by those of the offset."""
    affine, radial, envelope = np.zeros(()), np.zeros(()), network.envelope
    for z, _, sign in network.images(Z):
        height = sign * network.gain * np.exp(envelope.centers().evaluate(z, envelope.weights[:1]))
        nodes, offset = (e.centers().matrix(z) for e in (network.nodes, network.offset))
        affine = affine + height * np.insert(z - network.middle, 0, 1.0, axis=1)
        radial = radial + np.hstack([height * nodes, sign * offset])
    return affine, radial


def _damped(model: Model, X: Array, count: int) -> Iterator[Network]:
    """Networks that follow the model at `X` with ever smaller weights, which cancel less.

    They are ridge regressions on its own nodes and `count` more, among which the load can spread.
    Those are narrower, so they need not cancel to make a curve.
    """
    network = model.network
    nodes, offset, Z = network.nodes, network.offset, network.mapped(X)
    caps = np.outer(np.resize(_WIDEST, count), np.where(np.ptp(Z, axis=0), Z.std(axis=0), np.inf))
    scales = scale_of(np.minimum(model.terms.plain.spread, caps))
    spare = Z[covering(Z, scales[0], count, np.random.default_rng(0))]
    nodes = replace(
        nodes,
        points=np.vstack([nodes.points, spare]),
        scale=np.vstack([np.broadcast_to(nodes.scale, nodes.points.shape), scales[: len(spare)]]),
        weights=np.pad(nodes.weights, [(0, 0), (0, len(spare))]),
    )
    affine, radial = _columns(replace(network, nodes=nodes), Z)
    # The affine terms are free, so they are solved out.
    factors = reciprocals(np.linalg.norm(affine, axis=0))
    followed = np.linalg.lstsq(affine * factors, radial, rcond=1e-8)[0] * factors[:, None]
    _, sizes, V = np.linalg.svd(radial - affine @ followed, full_matrices=False)
    weights = np.hstack([nodes.weights, offset.weights])
    for ridge in _RIDGES * sizes[0] + 1e-100:
        kept = weights @ V.T * (sizes**2 / (sizes**2 + ridge**2)) @ V
        own, of_offset = map(doubles, np.hsplit(kept, [len(nodes.points)]))
        yield replace(
            network,
            affine=network.affine + (weights - kept) @ followed.T,
            nodes=replace(nodes, weights=own),
            offset=replace(offset, weights=of_offset),
        )


def _forms(network: Network) -> Iterator[Network]:
    """It; and, if its nodes are Gaussian, the same with each one's peak moved into the constant."""
    yield network
    if (nodes := network.nodes).kernel is Gaussian:
        affine = network.affine.copy()
        affine[:, 0] += nodes.weights.sum(axis=1)
        yield replace(network, affine=affine, nodes=replace(nodes, kernel=GaussianLessOne))


def allowed_error(noise: Array, ranges: Array) -> Array:
    return np.maximum(_OF_NOISE * noise, _OF_RANGE * ranges) + 1e-300


class Single(NamedTuple):
    """A `model` whose network is to be exported, and the `errors` (outputs,) of its C. The `excess`
    (outputs,) is how many times the allowed error that is, where it is worst."""

    model: Model
    errors: Array
    excess: Array


def single_of(model: Model) -> Single:
    """The model, with its weights damped as little as lets floats come near enough to it.

    Raises `ValueError` if no damping does.
    """
    rng = np.random.default_rng(0)
    X = _probes(model, rng)
    expected = model(X)
    ranges = np.where(np.ptp(expected, axis=0) > 0, np.ptp(expected, axis=0), np.abs(expected[0]))
    # Under an output map, large targets are noisier than the typical one.
    slopes = model.queries(X).slopes * reciprocals(model.error_bars.far_slope)
    noise = model.noise * np.maximum(slopes, 1.0)
    allowed = allowed_error(noise, ranges)

    def measured(network: Network, values: Array) -> Single:
        errors = _MARGIN * np.where(np.isnan(values), np.inf, np.abs(values - expected))
        return Single(
            replace(model, network=network), errors.max(axis=0), (errors / allowed).max(axis=0)
        )

    tried: list[Single] = []
    damped = (_damped(model, _probes(model, rng), count) for count in _SPARES)
    with np.errstate(all="ignore"):
        for candidate in chain([model.network], chain.from_iterable(damped)):
            tried += (measured(form, rounded_values(form, X)) for form in _forms(candidate))
            if (best := min(tried, key=lambda single: single.excess.max())).excess.max() <= 1:
                return best
        floor = measured(model.network, doubles(_single(model(doubles(_single(X))))))
    worst = int(best.excess.argmax())
    if len(model.network.envelope.points):
        way_out = 'Geometric nodes are too steep at the `boundary`. Refit with the "smooth" method'
    elif floor.excess[worst] < 0.5:
        is_exact = model.choices.get("noise_free", False)
        more = f", noise={_ADVISED_NOISE * ranges[worst]:.1g}" if is_exact else ""
        way_out = (
            f"Its weights cancel too much. Refit with `refine=True{more}` or, where other options "
            f'rule that out, with `kernel="matern32"{more}`'
        )
    else:
        way_out = (
            "Floats cannot hold its inputs or outputs closely enough. Subtract their offsets or "
            "change their units before fitting, and reduce a periodic input by whole periods"
        )
    raise ValueError(
        f"`model` would be off by {best.errors[worst]:.2g} in single precision, which is "
        f'{best.excess[worst]:.3g} times what is allowed. {way_out}, or use dtype="double".'
    )
