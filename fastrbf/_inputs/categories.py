"""Columns that hold categories, and the number of each level.

A level is known by its text, so 3, 3.0 and "3" are one. A missing entry is the level "".
"""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from .._runtime.types import Array
from .._runtime.warning import warn
from .arrays import numeric
from .containers import frame_columns, frame_names, is_dask, is_frame, unwrapped
from .labels import table_labels

MOST_LEVELS = 255  # of a column; each is a coordinate, and a fit's cost is in proportion to those
NO_LEVEL = -1
_OWN_LEVELS = 0.8  # for each row; with more, few rows share a level, so little can be learnt
_MOST_NUMERALS = 20  # levels that read as numbers; more are likely to be measurements


def _text(value: Any) -> str:
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or type(value).__name__ in ("NAType", "NaTType") or value != value:
        return ""
    if hasattr(value, "closed_left"):  # an interval of pandas, whose ends may be of either type
        opening, closing = "(["[value.closed_left], ")]"[value.closed_right]
        return f"{opening}{_text(value.left)}, {_text(value.right)}{closing}"
    if not isinstance(value, Real):
        return str(value)
    # Seven digits are those that single and double precision share.
    return f"{float(value):.7g}" if value % 1 else str(math.trunc(value))


def _entries(column: Any) -> list[Any]:
    array = np.asarray(column)
    if array.dtype.kind in "mM":  # in one unit, which Python's own types hold
        array = array.astype(f"{array.dtype.kind}8[us]")
    return list(array.tolist())


def _texts(column: Any) -> set[str]:
    return set(map(_text, set(_entries(column))))


def _columns(table: Any, name: str) -> list[Any]:
    table = unwrapped(table, name)
    if is_frame(table):
        return frame_columns(table)
    array = np.asarray(table, None if hasattr(table, "dtype") else object)
    if array.ndim != 2:
        raise ValueError(f"`{name}` must have shape (n, inputs), but has shape {array.shape}.")
    return list(array.T)


def _is_numeral(text: str) -> bool:
    with suppress(ValueError):
        return bool(np.isfinite(float(text)))
    return False


def _holds_categories(column: Any, label: Any) -> bool:
    """By the dtype of a column of pandas, Polars or Arrow."""
    dtype = getattr(column, "dtype", getattr(column, "type", None))
    if str(dtype).lower().startswith(("categor", "enum", "dictionary")):
        return True
    if getattr(dtype, "kind", "O") in "biufcmM" or np.asarray(column).dtype.kind not in "OUT":
        return False
    entries = [entry for entry in set(_entries(column)) if _text(entry)]
    strings = [entry for entry in entries if isinstance(entry, str)]
    numerals = sum(map(_is_numeral, strings))
    if strings and (
        len(strings) < len(entries) or numerals > max(_MOST_NUMERALS, len(strings) / 2)
    ):
        example = min(strings, key=lambda text: (_is_numeral(text), text))
        raise ValueError(
            f"Column {label!r} of `X` holds numbers, but also or only as strings, such as "
            f"{example!r}. Convert it to numbers or, if it names categories, to a categorical "
            "dtype."
        )
    return bool(strings)


def _chosen(features: Any, X: Any) -> Array:
    """The numbers of the columns that `categorical_features` asks for."""
    if isinstance(features, str) and features == "from_dtype":
        pairs = zip(frame_columns(X), frame_names(X), strict=True) if is_frame(X) else ()
        return np.flatnonzero([_holds_categories(*pair) for pair in pairs])
    if features is None or not (given := np.asarray(features)).size:
        return np.empty(0, np.intp)
    count = X.shape[-1] if hasattr(X, "shape") else len(_columns(X, "X"))
    names = table_labels(X).names or ()
    if given.ndim == 1 and given.dtype.kind in "UO" and set(given) <= set(names):
        return np.flatnonzero(np.isin(names, given))
    if given.dtype.kind == "b" and given.shape == (count,):
        return np.flatnonzero(given)
    if given.ndim == 1 and given.dtype.kind in "iu" and 0 <= given.min() <= given.max() < count:
        return np.unique(given)
    raise ValueError(
        f'`categorical_features` must be "from_dtype", None, a mask of the {count} columns of `X`, '
        f"or a list of their numbers or of their names; got {features!r}."
    )


def refuse_text(X: Any) -> None:
    """For a table that has no categories, or whose levels have been numbered."""
    if is_frame(X):
        pairs = zip(frame_names(X), frame_columns(X), strict=True)
    elif isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "OUT":
        pairs = zip(range(X.shape[1]), X.T, strict=True)
    else:
        return
    for label, column in pairs:
        is_numbers = getattr(getattr(column, "dtype", None), "kind", "O") in "biufc"
        for entry in () if is_numbers else _entries(column):
            if isinstance(entry, str) and not _is_numeral(entry):
                raise ValueError(
                    f"Column {label!r} of `X` holds strings, such as {entry!r}, but is not among "
                    "the `categorical_features`. Name it there, or convert it to numbers."
                )


def _check_levels(texts: set[str], rows: int, label: Any) -> None:
    fractions = sum(_is_numeral(text) and float(text) % 1 != 0 for text in texts)
    if fractions > max(_MOST_NUMERALS, rows / 2):
        raise ValueError(
            f"Column {label!r} of `X` is taken for a category, but has {fractions:,} different "
            f"fractions in {rows:,} rows. Check `categorical_features`, whose numbers are wrong "
            "once a selector has dropped a column."
        )
    if len(texts) > MOST_LEVELS:
        raise ValueError(
            f"Column {label!r} of `X` has {len(texts):,} levels; the limit is {MOST_LEVELS}. Drop "
            "it if it only names the rows, or merge its rare levels."
        )
    if len(texts) > max(_MOST_NUMERALS, _OWN_LEVELS * rows):
        warn(
            f"Column {label!r} of `X` is taken for a category, but has {len(texts)} levels in "
            f"{rows} rows, such as {min(texts)!r}. Convert it if it holds numbers or dates, and "
            "drop it if it only names the rows."
        )


def _sorted(texts: Iterable[str]) -> Array:
    """Numerals come first, in the order of their values."""
    order = sorted(texts, key=lambda text: (float(text) if _is_numeral(text) else np.inf, text))
    return np.array(order, str)


@dataclass(frozen=True, eq=False)
class Categories:
    """For each column, the texts of its `levels` in the order of their numbers, or None."""

    levels: tuple[Array | None, ...]

    @classmethod
    def of(cls, X: Any, features: Any) -> "Categories | None":
        """Those of a training table, or None if `features` asks for none."""
        if not len(chosen := _chosen(features, X)):
            return None
        if is_dask(X):
            import dask

            blocks = X.rechunk({1: -1}).to_delayed().ravel()
            find = dask.delayed(lambda block: [_texts(block[:, k]) for k in chosen])
            found = [set().union(*s) for s in zip(*dask.compute(*map(find, blocks)), strict=True)]
            rows, count = X.shape
        else:
            columns = _columns(X, "X")
            found, rows, count = [_texts(columns[k]) for k in chosen], len(columns[0]), len(columns)
        labels = table_labels(X).names or range(count)
        for k, texts in zip(chosen, found, strict=True):
            _check_levels(texts, rows, labels[k])
        by_column = dict(zip(chosen, map(_sorted, found), strict=True))
        return cls(tuple(map(by_column.get, range(count))))

    @property
    def counts(self) -> Array:
        """Of each column's levels. It is 0 for a column of numbers."""
        return np.array([0 if texts is None else len(texts) for texts in self.levels], np.intp)

    def numbered(self, X: Any, name: str = "X") -> Any:
        """The table as numbers, with each level's own, or `NO_LEVEL` for any other entry.

        A Dask array stays one.
        """
        if is_dask(X):
            return X.rechunk({1: -1}).map_blocks(self.numbered, meta=np.empty((0, 0)))
        if len(columns := _columns(X, name)) != len(self.levels):
            raise ValueError(f"`{name}` has {len(columns)} columns; expected {len(self.levels)}.")
        out, labels = np.empty((len(columns[0]), len(columns))), table_labels(X).names
        for k, (column, texts) in enumerate(zip(columns, self.levels, strict=True)):
            if texts is None:
                out[:, k] = numeric(
                    column, f"{name}[{labels[k]!r}]" if labels else f"{name}[:, {k}]"
                )
                continue
            numbers, entries = {text: i for i, text in enumerate(texts.tolist())}, _entries(column)
            own = {entry: numbers.get(_text(entry), NO_LEVEL) for entry in set(entries)}
            out[:, k] = [own[entry] for entry in entries]
        return out
