"""Fast radial basis function regression and interpolation."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .basis.matrices import basis_matrix as basis_matrix
    from .basis.matrices import distance_matrix as distance_matrix
    from .dynamics.narx import NARX as NARX
    from .dynamics.running import DivergenceError as DivergenceError
    from .estimators.classifier import RBFClassifier as RBFClassifier
    from .estimators.regressor import RBFRegressor as RBFRegressor
    from .interpolate.grid import GridInterpolator as GridInterpolator
    from .interpolate.scattered import RBFInterpolator as RBFInterpolator
    from .io.archive import load as load
    from .io.archive import save as save
    from .io.c_source import export_c as export_c
    from .plotting import plot_fit as plot_fit
    from .plotting import plot_path as plot_path
    from .plotting import plot_run as plot_run
    from .priors.symmetry import Symmetry as Symmetry
    from .selection.api import forward_select as forward_select
    from .selection.result import Selection as Selection
    from .toeplitz.operator import Toeplitz as Toeplitz
    from .toeplitz.operator import solve_toeplitz as solve_toeplitz

__version__ = "0.2.0"

# Each name loads its module on first use, so a program pays only for the parts that it calls.
_MODULES = {
    "basis_matrix": "basis.matrices",
    "distance_matrix": "basis.matrices",
    "forward_select": "selection.api",
    "Selection": "selection.result",
    "RBFRegressor": "estimators.regressor",
    "RBFClassifier": "estimators.classifier",
    "NARX": "dynamics.narx",
    "DivergenceError": "dynamics.running",
    "Symmetry": "priors.symmetry",
    "Toeplitz": "toeplitz.operator",
    "solve_toeplitz": "toeplitz.operator",
    "GridInterpolator": "interpolate.grid",
    "RBFInterpolator": "interpolate.scattered",
    "save": "io.archive",
    "load": "io.archive",
    "export_c": "io.c_source",
    "plot_run": "plotting",
    "plot_path": "plotting",
    "plot_fit": "plotting",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'fastrbf' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f".{_MODULES[name]}", __name__), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
