"""What is known of a plant and its experiment, whatever the lags."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._runtime.types import Array
from ..network.bounds import Bounds
from ..network.maps import table_of
from ..network.nodes import Nodes, PlainNodes
from ..priors.bounds import checked_limits
from ..priors.symmetry import as_symmetry, symmetric

_CLAMP_WIDTH = 1e-3  # of an output's range: the bend of the clamp then costs nothing


@dataclass(frozen=True, eq=False)
class Known:
    """Whether the plant `is_odd` about zero, the `bounds` of its outputs, and whether the records
    were made under feedback."""

    is_odd: bool = False
    bounds: Bounds | None = None
    is_closed_loop: bool = False

    @classmethod
    def checked(cls, symmetry: Any, bounds: Any, ranges: Array) -> "Known":
        """From the options of `NARX`, for outputs that have these `ranges`."""
        if not (symmetry is None or (isinstance(symmetry, str) and symmetry == "odd")):
            raise ValueError(
                f'`symmetry` must be "odd" or None; got {symmetry!r}. Give any other symmetry to '
                "an `estimator`, in terms of its columns."
            )
        if (limits := checked_limits(bounds, len(ranges), as_symmetry(symmetry, 1))) is None:
            return cls(symmetry is not None)
        width = _CLAMP_WIDTH * np.minimum(np.where(ranges > 0, ranges, 1.0), limits[1] - limits[0])
        return cls(symmetry is not None, Bounds(limits[0], limits[1], width))

    @property
    def options(self) -> dict[str, Any]:
        """The same knowledge, for an `RBFRegressor`."""
        bounds = self.bounds and (self.bounds.low, self.bounds.high)
        return {"symmetry": "odd" if self.is_odd else None, "bounds": bounds}

    @property
    def images(self) -> int:
        """Of each term, under the symmetry."""
        return 1 + self.is_odd

    def built_into(self, plain: PlainNodes) -> Nodes:
        return symmetric(plain, as_symmetry(self.options["symmetry"], len(plain.middle)))

    def of_output(self, output: int) -> "Known":
        return replace(self, bounds=self.bounds and Bounds(*table_of(self.bounds)[:, [output]]))
