"""Array types. A kernel's annotations are its one compiled signature."""

from typing import Annotated, Any, TypeAlias

from numba import types
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def _array(dtype: Any, ndim: int, readonly: bool = False) -> Any:
    return types.Array(dtype, ndim, "C", readonly=readonly)


# Arrays are C-contiguous; `In` also takes read-only.
In1: TypeAlias = Annotated[Array, _array(types.float64, 1, readonly=True)]
In2: TypeAlias = Annotated[Array, _array(types.float64, 2, readonly=True)]
In3: TypeAlias = Annotated[Array, _array(types.float64, 3, readonly=True)]
Out1: TypeAlias = Annotated[Array, _array(types.float64, 1)]
Out2: TypeAlias = Annotated[Array, _array(types.float64, 2)]
Out3: TypeAlias = Annotated[Array, _array(types.float64, 3)]
Strided2: TypeAlias = Annotated[Array, types.Array(types.float64, 2, "A", readonly=True)]
Single2: TypeAlias = Annotated[Array, _array(types.float32, 2)]
Single3: TypeAlias = Annotated[Array, _array(types.float32, 3)]
Index1: TypeAlias = Annotated[Array, _array(types.intp, 1)]
Index2: TypeAlias = Annotated[Array, _array(types.intp, 2)]
InIndex1: TypeAlias = Annotated[Array, _array(types.intp, 1, readonly=True)]
InIndex2: TypeAlias = Annotated[Array, _array(types.intp, 2, readonly=True)]
Narrow2: TypeAlias = Annotated[Array, _array(types.int32, 2)]
Complex1: TypeAlias = Annotated[Array, _array(types.complex128, 1)]

# The index of a `switch`. A kernel that takes one is compiled twice: with only the first
# `COMMON_CASES` cases, which is much sooner done, and with all of them. The index's type tells the
# two apart.
Case: TypeAlias = Annotated[int, types.intp, "case"]
COMMON_CASES, COMMON_INDEX = 4, types.uint8


def tuple_of(*arrays: Any) -> Any:
    """The signature of a tuple of these array types. Its `In` arrays must be read-only."""
    return types.Tuple([array.__metadata__[0] for array in arrays])
