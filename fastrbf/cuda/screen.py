"""The selection's candidates, made on the GPU and kept there.

Each step sends the latest term and the residuals, and fetches one bound for each candidate. The
processor scores the few that can win, exactly as it does after its own sweep.
"""

import numpy as np

from .._runtime.memory import require_room
from .._runtime.simd import WIDE, round_up
from .._runtime.types import Array
from ..network.nodes import Columns
from ..selection.orthogonal import NORM, Basis, Trial
from ..selection.problem import Options, Problem
from .kernels import SWEEP_THREADS, THREADS, cuda, fill, launch, normalize, sweep


class DeviceScreen:
    """The GPU's `Screen`."""

    def __init__(self, options: Options, problem: Problem, table: Array) -> None:
        self.count, self.table, self.penalties = problem.count, table, None
        self.stale = np.zeros(table.shape[1])
        terms = problem.forced + (options.n_terms or options.max_terms or problem.count)
        width = round_up(problem.rows, WIDE) + min(terms, problem.rows)
        size, free = 8.0 * self.count * width, cuda.current_context().get_memory_info().free
        way_out = "Lower `max_candidates`, set `max_terms`, or pass device='cpu'."
        require_room(size, free, "The candidate matrix", way_out, "the GPU's memory")
        if isinstance(nodes := problem.columns, Columns) and nodes.scales is None:
            self.W = cuda.device_array((self.count, width))
            one, ones = nodes.images[0], np.ones(problem.rows)
            # A spare zero term keeps `left` and `right` from being empty.
            images, heights, centers, scale, left, right = (
                cuda.to_device(np.array(array, order="C"))
                for array in (
                    [image.points.T for image in nodes.images],
                    [ones if height is None else height for height in nodes.heights],
                    nodes.centers,
                    one.scale[None],
                    np.pad(nodes.left, ((0, 0), (0, 1))),
                    np.pad(nodes.right, ((0, 1), (0, 0))),
                )
            )
            launch(fill, self.count, THREADS)(
                images, heights, centers, nodes.first, scale, one.kernel.code, left, right, self.W
            )
        else:
            self.W = cuda.to_device(np.pad(nodes(slice(None)), ((0, 0), (0, width - problem.rows))))
        self.bounds = cuda.device_array(self.count)
        launch(normalize, self.count, THREADS)(self.W, self.bounds)
        table[NORM, : self.count] = self.bounds.copy_to_host()

    def sweep(self, basis: Basis) -> Array:
        if self.penalties is None:  # they are set once the norms are known
            self.penalties = cuda.to_device(self.table)
        used = basis.rows + len(basis.chosen) * basis.ridged
        state = cuda.to_device(np.array(basis.state[:, :used], order="C"))
        size = basis.loo_sum if basis.loo else basis.residual
        launch(sweep, self.count, SWEEP_THREADS)(
            self.W, basis.rows, state, self.penalties, basis.loo, basis.beta, size, self.bounds
        )
        return np.pad(self.bounds.copy_to_host(), (0, self.table.shape[1] - self.count))

    def close(self) -> None:
        del self.W

    def refresh(self, basis: Basis, trial: Trial) -> None:
        """Columns held in double precision never go stale."""
