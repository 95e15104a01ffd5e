"""Warnings that point at the user's own line."""

import inspect
import warnings
from itertools import count


def warn(message: str) -> None:
    """At the first caller outside this package, however deep the call is."""
    frame = inspect.currentframe()
    for level in count(1):
        if frame is None or not frame.f_globals.get("__name__", "").startswith("fastrbf."):
            return warnings.warn(message, stacklevel=level)
        frame = frame.f_back
