"""How a Toeplitz solve fails."""

from numpy.linalg import LinAlgError

# A prediction error under this share of the diagonal is rounding, and its sign means nothing.
LEAST_PIVOT = 2.0**-52


def not_definite(order: int) -> LinAlgError:
    return LinAlgError(
        f"The Toeplitz matrix is not positive definite, or is numerically singular: its leading "
        f"minor of order {order} is not positive. Check `c`, or add a little to `c[0]`."
    )


def singular(detail: str) -> LinAlgError:
    return LinAlgError(
        f"The Toeplitz matrix is numerically singular: {detail}. Add a little to `c[0]`."
    )
