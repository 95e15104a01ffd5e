"""The GPU path. Nothing here touches CUDA until `device="cuda"` is asked for."""

from functools import partial
from typing import Any

from .._inputs.options import choice
from ..basis.centers import Centers
from ..selection.problem import Options


def checked_device(device: Any) -> str:
    if choice(device, "device", ("cpu", "cuda")) == "cuda":
        advice = "Install fastrbf's `cuda` extra and an NVIDIA driver, or pass device='cpu'."
        try:
            from .kernels import cuda
        except ImportError as error:
            raise RuntimeError(f"device='cuda' needs numba-cuda ({error}). {advice}") from error
        if not cuda.is_available():
            raise RuntimeError(f"device='cuda' needs a CUDA GPU, and none was found. {advice}")
    return str(device)


def centers_on(device: str, centers: Centers) -> Any:
    """An object with the `evaluate` of `centers`, which runs on a checked `device`."""
    if device == "cpu":
        return centers
    from .centers import DeviceCenters

    return DeviceCenters(centers)


def screen_on(device: str, options: Options) -> Any:
    """What `Problem.screen` takes for a checked `device`."""
    if device == "cpu":
        return None
    from .screen import DeviceScreen

    return partial(DeviceScreen, options)
