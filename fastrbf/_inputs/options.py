"""Checks of arguments that are not arrays."""

import math
import numbers
from collections.abc import Collection, Sequence
from typing import Any, TypeGuard

import numpy as np


def choice(value: Any, name: str, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"`{name}` must be one of {', '.join(map(repr, options))}; got {value!r}.")
    return value


def integer(value: Any, name: str, least: int = 0) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"`{name}` must be an integer of at least {least}; got {value!r}.")
    return int(value)


def number(value: Any, name: str, *, positive: bool = False, keyword: str = "") -> float | None:
    """A finite number that is not negative, or None where `value` is the `keyword`."""
    if keyword and isinstance(value, str) and value == keyword:
        return None
    real = isinstance(value, numbers.Real) and 0 <= float(value) < math.inf
    if not real or (positive and value == 0):
        sign = "positive" if positive else "non-negative"
        either = f"{keyword!r} or " if keyword else ""
        raise ValueError(f"`{name}` must be {either}a finite, {sign} number; got {value!r}.")
    return float(value)


def flag(value: Any, name: str) -> bool:
    if type(value) is not bool and not isinstance(value, numbers.Integral | np.bool_):
        raise ValueError(f"`{name}` must be True or False; got {value!r}.")
    return bool(value)


def is_pair(value: object) -> TypeGuard[Sequence[Any]]:
    return isinstance(value, tuple | list) and len(value) == 2


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def derivative_orders(nu: Any, axes: int) -> list[int]:
    """`nu` as one order for each axis. One number serves one axis, and 0 any."""
    if isinstance(nu, int | np.integer) or np.ndim(nu) == 0:
        nu = [nu] * axes if axes == 1 or nu == 0 else []
    if len(nu) != axes:
        raise ValueError(f"`nu` must give the derivative's order along each of {axes} axes.")
    return [integer(order, "nu") for order in nu]
