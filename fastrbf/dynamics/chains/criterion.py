"""The Bayesian information criterion, which guides the search among chains."""

import math
from collections.abc import Iterable

import numpy as np

from .chain import Response

_FEWEST = math.e**2  # independent errors; a parameter then costs what Akaike's criterion asks


def ranked(responses: Iterable[Response]) -> list[Response]:
    """From the least `n log(mean square) + size · log n + 2 Σ log(1 + delay)`.

    Here n is how many independent errors the closest fit's are worth. The last term is the length
    of a code for the delays. It prefers the shortest where an input repeats itself. A curve gains
    nothing by errors below a sensor's rounding, or it would learn that staircase and its slopes.
    """
    if not (responses := list(responses)):
        return []
    count = max(min(responses, key=lambda r: r.mean_square).independent, _FEWEST)

    def criterion(response: Response) -> float:
        size = response.chain.size * math.log(count)
        delays = 2 * float(np.log1p(response.chain.entry.delays).sum())
        floor = response.experiment.rounding if response.chain.curves else 0.0
        return count * math.log(max(response.mean_square, floor)) + size + delays

    return sorted(responses, key=criterion)


def best_of(responses: Iterable[Response]) -> Response:
    return ranked(responses)[0]


def _records(responses: Iterable[Response]) -> list[Response]:
    """From the smallest, each that is the best of those up to its size."""
    found: list[Response] = []
    for response in sorted(responses, key=lambda r: (r.chain.size, r.mean_square)):
        if not found or best_of([found[-1], response]) is response:
            found.append(response)
    return found


def leaky(responses: Iterable[Response]) -> list[Response]:
    """Those with no integrator."""
    return [response for response in responses if not response.chain.last.integrators]


def worthwhile(responses: list[Response]) -> list[Response]:
    """Each that is the best up to its size, of all or of those with no integrator.

    The criterion cannot be left to choose one. A larger chain may spend its poles on a drift or a
    nonlinearity, and only a run from another start shows that.
    """
    return list(dict.fromkeys(_records(responses) + _records(leaky(responses))))
