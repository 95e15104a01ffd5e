"""A fitted model as one C99 file."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._inputs.options import choice
from ..dynamics.narx import NARX
from ..estimators.base import RBFEstimator
from ..estimators.classifier import RBFClassifier
from ..estimators.regressor import RBFRegressor
from ..model.model import Model
from ..model.stack import Stack, as_stack, first_part
from .c_network import network_source
from .c_single import in_single_precision, periodic_reach, single_of
from .c_single_runs import STEPS, run_errors
from .c_system import stepping

_KEYWORDS = (
    "auto break case char const continue default do double else enum extern float for goto if "
    "inline int long register restrict return short signed sizeof static struct switch typedef "
    "union unsigned void volatile while"
)
# For each type: the macro that counts its binary digits, their number, and its bits.
_TYPES = {"double": ("DBL_MANT_DIG", 53, 64), "float": ("FLT_MANT_DIG", 24, 32)}


def _legend(title: str, names: Iterable[Any] | None) -> list[str]:
    """Lines of a comment. Only characters that mean nothing to C are kept: no `*`, `/`, `?` or
    `\\`."""
    if names is None:
        return []
    texts = (str(name).encode("ascii", "xmlcharrefreplace").decode() for name in names)
    safe = (re.sub(r"[^\w .,:;&#()\[\]%+=<>-]", "_", text) for text in texts)
    return ["", f"{title}:", *(f"  {k}: {name}" for k, name in enumerate(safe))]


def _regressor(stack: Stack, name: str) -> str:
    comment = "The outputs y at the inputs x."
    if len(stack.parts) == 1:
        return network_source(stack.parts[0].network, name, f"{name}_predict", comment)
    sources, calls = [], ""
    for k, (part, columns) in enumerate(zip(stack.parts, stack.columns, strict=True)):
        function = f"{name}_part{k}"
        sources.append(network_source(part.network, function, function, "Some outputs.", "static "))
        calls += f"    {function}(x, part);\n"
        calls += "".join(f"    y[{o}] = part[{i}];\n" for i, o in enumerate(columns))
    whole = f"""\
/* {comment} */
void {name}_predict(const double x[{stack.inputs}], double y[{stack.outputs}])
{{
    double part[{max(map(len, stack.columns))}];
{calls}}}
"""
    return "\n".join([*sources, whole])


def _classifier(part: Model, name: str) -> str:
    inputs, outputs, count = part.inputs, part.outputs, max(part.outputs, 2)
    binary = "    p[1] = 0.5 * p[0];\n    p[0] = -p[1];\n" * (outputs == 1)
    scores = network_source(part.network, name, f"{name}_scores", "As decision_function.")
    return f"""\
{scores}
/* Returns the number of the likeliest class, and fills p with each class's probability.
 * Returns -1 if an input is NaN. */
int {name}_predict(const double x[{inputs}], double p[{count}])
{{
    int best = 0;
    double total = 0.0;
    {name}_scores(x, p);
{binary}    for (int c = 1; c < {count}; c++)
        if (p[c] > p[best])
            best = c;
    const double top = p[best];
    for (int c = 0; c < {count}; c++) {{
        p[c] = exp({float(part.sharpness)!r} * (p[c] - top));
        total += p[c];
    }}
    for (int c = 0; c < {count}; c++)
        p[c] /= total;
    return total > 0.0 ? best : -1;
}}
"""


def _levels_legend(estimator: RBFEstimator) -> list[str]:
    lines = []
    for k, texts in enumerate(estimator.categories_):
        named = None if texts is None else [text or "(missing)" for text in texts]
        lines += _legend(f"Levels of x[{k}], where any other number is no level", named)
    return lines


def _file(name: str, lines: list[str], body: str, dtype: str) -> str:
    """The `body`, after a comment of these `lines`, a guard, and a check of the type's width."""
    head = "".join(f" * {line}".rstrip() + "\n" for line in lines)
    macro, digits, bits = _TYPES[dtype]
    advice = ' Export it again with dtype="float".' * (dtype == "double")
    return f"""\
/*
{head} */

#ifndef FASTRBF_{name}_INCLUDED
#define FASTRBF_{name}_INCLUDED

#include <float.h>
#include <limits.h>
#include <math.h>

#if {macro} < {digits}
#error This model needs a {dtype} of {bits} bits.{advice}
#endif
typedef char {name}_needs_a_{dtype}_of_{bits}_bits[sizeof({dtype}) * CHAR_BIT >= {bits} ? 1 : -1];

{body}
#endif
"""


def _require_name(name: Any) -> None:
    is_identifier = isinstance(name, str) and name.isascii() and name.isidentifier()
    if not is_identifier or name.startswith("_") or name in _KEYWORDS.split():
        raise ValueError(
            "`name` must be a C identifier: ASCII letters, digits and underscores, with a letter "
            f"first, and no keyword; got {name!r}."
        )


def _estimator_of(model: Any) -> RBFEstimator:
    """The fitted one that `model` is, or holds."""
    if not isinstance(model, RBFEstimator | NARX):
        raise TypeError(
            f"`model` must be an `RBFRegressor`, an `RBFClassifier` or a `NARX`; got a "
            f"{type(model).__name__}."
        )
    check_is_fitted(model)
    if isinstance(model, RBFEstimator):
        return model
    if type(model.estimator_) is not RBFRegressor:
        raise TypeError(
            f"`model` holds a {type(model.estimator_).__name__}, which cannot be exported. Fit "
            "it with the default estimator, or an `RBFRegressor`."
        )
    return model.estimator_


def export_c(
    model: RBFRegressor | RBFClassifier | NARX,
    name: str,
    *,
    dtype: Literal["double", "float"] = "double",
) -> str:
    """The text of one C99 file that evaluates `model`.

    It needs only the standard math library, and allocates nothing. All arguments are arrays of
    the `dtype`.

    - A regressor gives `void name_predict(x, y)`.
    - A classifier gives `int name_predict(x, probabilities)` and `void name_scores(x, scores)`.
    - A `NARX` gives the type `name_state`, `name_observe(state, u, y)` to record a measured step,
      and `name_step(state, u, y)` to take one of the free run. With no input, both lack `u`.

    Parameters
    ----------
    model : RBFRegressor, RBFClassifier, or NARX around an RBFRegressor
    name : str
        A C identifier, with which every name in the file begins.
    dtype : "double" or "float"
        With "float", the file has no double in it, and states how far it is from `predict`.

    Raises
    ------
    ValueError
        If floats would be off by over a twentieth of the noise, and over 1e-5 of the range.

    Examples
    --------
    >>> import numpy as np
    >>> from fastrbf import RBFRegressor, export_c
    >>> X = np.linspace(0, 3, 30)[:, None]
    >>> source = export_c(RBFRegressor().fit(X, np.sin(X)), "wave")
    >>> "void wave_predict(const double x[1], double y[1])" in source
    True
    """
    _require_name(name)
    choice(dtype, "dtype", tuple(_TYPES))
    estimator = _estimator_of(model)
    stack = as_stack(estimator.model_)
    lines = [f"{name}: a fitted {type(model).__name__} of fastrbf, in C99."]
    if dtype == "float":
        extent = np.max([part.extent for part in stack.parts], axis=0)
        alike = (replace(part, extent=extent) for part in stack.parts)
        parts, errors, _ = zip(*map(single_of, alike), strict=True)
        stack = replace(stack, parts=parts)
        title = "Between the training rows, each output or score is off by at most about"
        lines += _legend(title, (f"{error:.2g}" for error in stack.gathered(errors, axis=0)))
        for k, reach in periodic_reach(parts[0]).items():
            lines += [f"That holds while the periodic x[{k}] is within {reach:.3g} of 0."]

    if isinstance(model, NARX):
        if dtype == "float" and model.structure_.input_range is not None:
            in_a_run = run_errors(
                first_part(estimator.model_), stack.parts[0].network, model.structure_
            )
            title = f"In a free run of {STEPS} steps, each output is off by at most about"
            lines += _legend(title, (f"{error:.2g}" for error in in_a_run))
        u, y = model.structure_.labels
        lines += _legend("Inputs u", u.names) + _legend("Outputs y", y.names)
        comment = "One step ahead, from the regressors x."
        body = network_source(stack.parts[0].network, name, f"{name}_predict", comment)
        body += "\n" + stepping(model.structure_, name)
    elif isinstance(model, RBFClassifier):
        lines += _legend("Inputs x", stack.labels.names) + _legend("Classes", model.classes_)
        body = _classifier(stack.parts[0], name)
    else:
        lines += _legend("Inputs x", stack.labels.names)
        body = _regressor(stack, name)
    body = in_single_precision(body) if dtype == "float" else body
    return _file(name, lines + _levels_legend(estimator), body, dtype)
