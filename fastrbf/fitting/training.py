"""The training rows of some outputs, and the sample of them that a fit holds in memory."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._inputs.rounding import first_twins, precision_of, twin_radius
from .._runtime.progress import progress
from .._runtime.types import Array
from ..data.neighbors import nearest
from ..data.rows import Drawn, Rows
from ..data.sample import Sample, Slopes, has_chance_repeats, merged, with_repeats_apart
from ..data.scales import input_scales, reciprocals, relative_weights
from ..gp.summary import Source
from ..gp.transforms import Transforms
from ..network.embedding import Embedding, tangents
from ..priors.symmetry import Symmetry
from .band import Band
from .sanity import refuse_outside


@dataclass(frozen=True, eq=False)
class Reader:
    """Turns rows into a sample with a point for each that has values. It is small, so Dask's
    workers can have it.

    Attributes
    ----------
    outputs : array
        The columns of the targets to read.
    embedding : Embedding or None
    steps : (inputs,) array
        A slope is read as the change over this step of its input, so that all have like noise.
    box : (2, inputs) array or None
        Rows outside it are refused.
    typical : float
        The weight that becomes 1.
    band : Band or None
        Targets outside it are winsorised.
    counts_repeats : bool
        Whether equal rows are known to be observations of their own.
    """

    outputs: Array
    embedding: Embedding | None
    steps: Array
    box: Array | None
    typical: float = 1.0
    band: Band | None = None
    counts_repeats: bool = False

    @classmethod
    def of(cls, drawn: Drawn, embedding: Embedding | None, box: Array | None) -> "Reader":
        """For all the outputs."""
        outputs = np.arange(drawn.Y.shape[1])
        if not drawn.gradients.size:
            return cls(outputs, embedding, np.ones(drawn.X.shape[1]), box)
        steps = input_scales(np.unique(drawn.X, axis=0))
        if embedding is not None:
            steps[embedding.periodic] = np.minimum(steps[embedding.periodic], embedding.radius)
        return cls(outputs, embedding, np.where(steps > 0, steps, steps.max() or 1.0), box)

    def unweighted(self, drawn: Drawn) -> Sample:
        """With the user's own weights."""
        if self.box is not None:
            refuse_outside(drawn, self.box)
        X = drawn.X if self.embedding is None else self.embedding(drawn.X)
        gradients = drawn.gradients[:, self.outputs]
        at, inputs = np.nonzero(~np.isnan(gradients).any(axis=1))
        steps = self.steps[inputs, None]
        directions = tangents(X[at], inputs, self.embedding, None) * steps
        Y, is_valued = drawn.Y[:, self.outputs], drawn.is_valued(self.outputs)
        point, is_lone = (np.cumsum(is_valued) - 1)[at], ~is_valued[at]
        if is_lone.any() and is_valued.any():
            scale = reciprocals(input_scales(X))
            point[is_lone] = nearest(X[is_valued], X[at[is_lone]], scale)[:, 0]
        changes = gradients[at, :, inputs] * steps
        slopes = Slopes(point, X[at], directions, changes, drawn.weights[at], is_lone)
        rows = slice(None) if is_valued.all() else is_valued
        sample = Sample.of(X[rows], Y[rows], drawn.weights[rows], drawn.numbers[rows])
        sample = replace(sample, slopes=slopes)
        return sample if self.band is None else self.band.winsorized(sample, self.typical)

    def __call__(self, drawn: Drawn) -> Sample:
        return _relative(self.unweighted(drawn), self.typical)


def _relative(sample: Sample, typical: float) -> Sample:
    values, slopes = sample.values, sample.slopes
    values = values._replace(weights=relative_weights(values.weights, typical))
    slopes = slopes._replace(weights=relative_weights(slopes.weights, typical))
    return replace(sample, values=values, slopes=slopes)


def _keys(X: Array, precision: float, symmetry: Symmetry | None) -> tuple[Array, Array]:
    """A point that each row shares with its duplicates, and the sign that its target takes there.
    Under a `symmetry`, a row's images are duplicates of it."""
    signs, radius = np.ones(len(X)), twin_radius(X, precision)
    if symmetry is not None and symmetry.order > 1:
        X, signs = symmetry.fold(X, symmetry.fold_scale(X))
        radius += 1e-14 * np.abs(symmetry.origin)
        radius = np.abs(symmetry.elements).max(axis=0) @ radius
    return X[first_twins(X, radius)], signs


def _on_block(
    reader: Reader, transforms: Transforms, leaf: Callable[[Sample], Any], drawn: Drawn
) -> Any:
    return leaf(transforms(reader(drawn)))


@dataclass(frozen=True, eq=False)
class Training:
    """`drawn` is the rows in memory, which are a `share` of those that have weight.

    The `sample` merges their duplicates, and their images under the `symmetry`. If that is None,
    as in the papers, it merges equal rows and does nothing else. `places` says where each of the
    `valued` rows is among its values.
    """

    rows: Rows
    drawn: Drawn
    share: float
    reader: Reader
    symmetry: Symmetry | None
    sample: Sample
    places: Array

    @classmethod
    def of(
        cls, rows: Rows, drawn: Drawn, share: float, reader: Reader, symmetry: Symmetry | None
    ) -> "Training":
        each, precision = reader.unweighted(drawn), precision_of(rows.X)
        sample, places = merged(each, *_keys(each.X, precision, symmetry), precision)
        if symmetry is not None and (reader.counts_repeats or has_chance_repeats(sample)):
            sample, places = with_repeats_apart(sample, places, each.values.weights)
        weights = sample.values.weights
        reader = replace(reader, typical=float(np.sort(weights)[len(weights) // 2]))
        sample = _relative(sample, reader.typical)
        return cls(rows, drawn, share, reader, symmetry, sample, places)

    def holding(self, drawn: Drawn, dropped: Array) -> "Training":
        """With these rows in memory, but for those whose numbers are now `dropped`."""
        rows = replace(self.rows, dropped=np.union1d(self.rows.dropped, dropped))
        drawn = drawn.take(~np.isin(drawn.numbers, dropped))
        return Training.of(rows, drawn, self.share, self.reader, self.symmetry)

    def with_gradients(self, gradients: Array) -> "Training":
        """In place of those of the rows."""
        rows = replace(self.rows, gradients=gradients)
        drawn = self.drawn._replace(gradients=gradients[self.drawn.numbers])
        return Training.of(rows, drawn, self.share, self.reader, self.symmetry)

    def of_outputs(self, outputs: Array) -> "Training":
        reader = replace(self.reader, outputs=outputs, band=None)
        return Training.of(self.rows, self.drawn, self.share, reader, self.symmetry)

    def winsorized(self, band: Band) -> "Training":
        reader = replace(self.reader, band=band)
        return Training.of(self.rows, self.drawn, self.share, reader, self.symmetry)

    @property
    def valued(self) -> Drawn:
        """The `drawn` rows at which its outputs are known."""
        return self.drawn.valued(self.reader.outputs)

    @property
    def count(self) -> int:
        """About how many observed values there are."""
        return len(self.sample.values.Y) if self.is_whole else round(len(self.places) / self.share)

    @property
    def is_whole(self) -> bool:
        return self.share == 1

    def source(self, transforms: Transforms, verbose: bool) -> Source:
        """All the rows, through the `transforms`."""

        def source(leaf: Callable[[Sample], Any], merge: Callable[[Any, Any], Any]) -> Any:
            with progress(verbose, "summarising", "block", self.rows.blocks) as tick:
                if self.is_whole:
                    return leaf(transforms(self.sample))
                on_block = partial(_on_block, self.reader, transforms, leaf)
                return self.rows.reduce(on_block, merge, tick)

        return source
