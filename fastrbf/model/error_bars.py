"""A model's uncertainty: of the function, and of a new observation."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from .._inputs.arrays import doubles
from .._runtime.factorizations import quadratic_form
from .._runtime.types import Array
from ..basis.centers import scale_of
from ..network.nodes import Nodes
from ..priors.symmetry import Symmetry
from .power import Power, pivoted_cholesky
from .profile import Profile

_PIECE = 2**18  # entries of a design matrix held at once
_ROUNDING = 1e-15  # of the prior's variance, below which what is left of it is not sampled


class Queries(NamedTuple):
    """Mapped inputs `X` (n, axes). There the mapped predictions are `F`, and the output map has
    these `slopes`, both (n, outputs)."""

    X: Array
    F: Array
    slopes: Array


class Sizes(NamedTuple):
    """At each query, the variance is
    `gain² (noise + of_leverage · leverage + of_power · power)`. All are (n, outputs)."""

    gain: Array
    noise: Array
    of_leverage: Array
    of_power: Array


@dataclass(frozen=True, eq=False)
class ErrorBars:
    """Between the model's maps, the variance of a new observation is `unit²` times

        scale · profile · (new_noise / usual_weight + noise · leverage + power) + far · beyond².

    That of the function lacks the first term.

    The leverage `pᵀ (factorᵀ factor)⁻¹ p`, for the terms p at a query, is the uncertainty of the
    weights. The `power` is the variance of a process that no weight could explain. `beyond` rises
    from 0 to 1 as that does from `usual_power`, so that `far` brings the variance up to the
    targets' own away from the data. `profile` is how the errors vary beyond all that, and
    `usual_weight` how the rows' weights do.

    Updates shrink the leverage, but not what the nodes are unable to follow. So the leverage is
    raised by `misfit`. Only a prior can take it below the `least_leverage`, that of a constant, and
    the misfit then vanishes with it.

    Updates may have `moved` the function, by that mean square. Where no remembered row says whether
    it has, the leverage rises past `lost_leverage`. So however quiet the rows are, the function's
    variance is at least `moved · min(leverage / lost_leverage, 1)²`.

    The output map's slope brings that to the user's units. As `beyond` rises, that slope
    rises to at least `far_slope`, since far from the data a prediction may be small by mistake.
    The fields from `noise` to `unit` are (outputs,).

    Updates of warped targets may leave a `drift` (2, outputs). Its first row is a floor on the
    noise's variance between the maps. Its second, times `far_slope²`, is added in the user's units.
    That includes the part of an offset that the model has yet to follow.

    Between two queries, the leverage and the power are covariances, and each factor on them is
    the geometric mean of its values at the two. The covariance has the model's symmetry and
    boundary values if it `has_priors`, which one from an older file may lack.
    """

    nodes: Nodes
    factor: Array
    symmetry: Symmetry
    power: Power
    profile: Profile
    usual_weight: Profile
    usual_power: float
    noise: Array
    new_noise: Array
    scale: Array
    far: Array
    moved: Array
    far_slope: Array
    unit: Array
    drift: Array
    has_priors: bool = True
    misfit: float = 0.0
    least_leverage: float = 1.0
    lost_leverage: float = 1.0

    def folded(self, X: Array) -> tuple[Array, Array]:
        """One image of each row, and its sign, so that the bars have the model's symmetry."""
        return self.symmetry.fold(X, scale_of(self.power.spread))

    def features(self, X: Array, F: Array) -> tuple[Array, Array]:
        """What the profiles take, at `X` where the predictions are `F`: the greatest of each over
        the images. Unlike the folded rows of an older file, those have no seam."""
        group = self.symmetry
        if not self.has_priors:
            x, signs = self.folded(X)
            return x, F * signs[:, None]
        greatest = reduce(np.maximum, (group.image(X, g) for g in range(group.order)))
        return greatest, F if (group.signs > 0).all() else np.abs(F)

    def pieces(self, X: Array) -> Iterator[tuple[slice, Array, Array]]:
        """The leverage and the power, for a few rows at a time."""
        step = max(64, _PIECE // (len(self.factor) + 32))
        for start in range(0, len(X), step):
            x = doubles(X[start : start + step])
            leverage = quadratic_form(self.factor, self.nodes.at(x)(slice(None)))
            yield slice(start, start + step), leverage, self.power(self.folded(x)[0])

    def _sizes(self, queries: Queries, leverage: Array, power: Array) -> Sizes:
        place = self.features(queries.X, queries.F)
        level = self.scale * self.profile(*place)
        beyond = np.clip((power - self.usual_power) / (1 - self.usual_power), 0, 1)
        rises = np.maximum(self.far_slope / queries.slopes, 1.0) ** beyond[:, None]
        raised = 1 + self.misfit / np.maximum(leverage, self.least_leverage)
        gain = self.unit * queries.slopes * rises
        noise = level * self.new_noise / self.usual_weight(*place)
        if self.drift.any():
            even, added = self.drift
            noise = np.maximum(noise, even / self.unit**2) + added * (self.far_slope / gain) ** 2
        lost = np.minimum(leverage / self.lost_leverage, 1.0)
        # The floor, over the leverage, in a form that is finite when that is 0 or infinite.
        doubt = np.outer(lost / np.maximum(leverage, self.lost_leverage), self.moved)
        return Sizes(
            gain=gain,
            noise=noise,
            of_leverage=np.maximum(level * np.outer(raised, self.noise), doubt),
            of_power=level + np.outer(beyond**2 / (power + 1e-300), self.far),
        )

    def std(self, queries: Queries, include_noise: bool) -> Array:
        """(n, outputs)."""
        out = np.empty(queries.F.shape)
        for rows, leverage, power in self.pieces(queries.X):
            sizes = self._sizes(Queries(*(array[rows] for array in queries)), leverage, power)
            variance = sizes.of_leverage * leverage[:, None] + sizes.of_power * power[:, None]
            out[rows] = sizes.gain * np.sqrt(variance + sizes.noise if include_noise else variance)
        return out

    def _joint(self, queries: Queries) -> tuple[Array, Array, Sizes]:
        """`factor⁻ᵀ p` for each row (terms, n), the power's covariance (n, n), and the sizes."""
        if not self.has_priors:
            raise ValueError(
                "This model was saved by an older release, and lacks the covariance that its "
                "`symmetry` or `boundary` implies. Refit it, or use `return_std`."
            )
        x, signs = self.folded(queries.X)
        C, power = self.power.covariance(x), self.power(x)
        C *= signs
        C *= signs[:, None]
        np.fill_diagonal(C, power)
        P = self.nodes.at(queries.X)(slice(None))
        W = solve_triangular(self.factor, P, "T", check_finite=False)
        return W, C, self._sizes(queries, np.square(W).sum(axis=0), power)

    def covariance(self, queries: Queries, include_noise: bool) -> Array:
        """(n, n, outputs). The outputs are independent."""
        W, C, sizes = self._joint(queries)
        out = np.empty((*C.shape, len(self.unit)))
        for o, (gain, noise, of_leverage, of_power) in enumerate(np.transpose(sizes, (2, 0, 1))):
            scaled, factors = W * (gain * np.sqrt(of_leverage)), gain * np.sqrt(of_power)
            own = np.outer(factors, factors)
            own *= C
            own += scaled.T @ scaled
            own.flat[:: len(own) + 1] += include_noise * gain**2 * noise
            out[..., o] = own
        return out

    def deviates(self, queries: Queries, count: int, rng: np.random.Generator) -> Array:
        """So many random functions of mean 0 and this covariance, (n, outputs, count)."""
        W, C, sizes = self._joint(queries)
        U, order = pivoted_cholesky(C, _ROUNDING * self.symmetry.order)

        def drawn(root: Array, variances: Array) -> Array:
            normals = rng.standard_normal((len(root), len(self.unit), count))
            return (
                np.tensordot(root, normals, (0, 0)) * (sizes.gain * np.sqrt(variances))[..., None]
            )

        return drawn(W, sizes.of_leverage) + drawn(U[:, np.argsort(order)], sizes.of_power)
