"""The GPU path. Nothing here touches CUDA until `device="cuda"` is asked for."""

from functools import partial
from importlib.util import find_spec
from typing import Any

from numba import config

from .._inputs.options import choice
from ..basis.centers import Centers
from ..selection.problem import Options


def checked_device(device: Any) -> str:
    if choice(device, "device", ("cpu", "cuda")) == "cuda":
        if not (find_spec("numba_cuda") or config.ENABLE_CUDASIM):
            raise RuntimeError(
                "device='cuda' needs numba-cuda, which is not installed. Install fastrbf's `cuda` "
                "extra, or pass device='cpu'."
            )
        try:
            from .kernels import cuda
        except ImportError as error:
            raise RuntimeError(
                f"device='cuda' needs numba-cuda, which failed to load: {error}. Install fastrbf's "
                "`cuda` extra again, or pass device='cpu'."
            ) from error
        if not cuda.is_available():
            raise RuntimeError(
                "device='cuda' needs a CUDA GPU, and none was found. Check the NVIDIA driver, or "
                "pass device='cpu'."
            )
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
