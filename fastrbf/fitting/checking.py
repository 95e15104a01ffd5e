"""The tuning checks itself against all the rows: it drops wild ones, and mends what it missed."""

from dataclasses import dataclass, replace

import numpy as np

from .._runtime.progress import progress
from .._runtime.types import Array
from ..data.rows import Drawn
from ..data.sample import Observations
from ..network.network import Network
from .candidates import posterior
from .outliers import absurd_observations, wild_observations
from .sampling import Data, Maps, mapped, sampled
from .settings import Settings
from .tuning import Tuning, tuned

_MOST_ROUNDS = 4  # of dropping wild rows, as the wildest hide the others
# The share of the squared errors that dropped rows must hold to be worth tuning again for.
_RETUNE = 0.5
_PILOT_ROWS = 1500
_MARGIN = 1.5  # times the pilot's largest error on the sample: a larger one is a surprise
_MOST_ADDED = 2000  # surprises that join the sample


def _without(data: Data, is_wild: Array, settings: Settings) -> Data:
    """Less the rows of the observations in the mask."""
    if not (is_wild := is_wild[data.observation]).any():
        return data
    rows = replace(data.rows, dropped=np.union1d(data.rows.dropped, data.drawn.numbers[is_wild]))
    return sampled(rows, data.drawn.take(~is_wild), data.is_whole, settings)


def _without_wild_rows(data: Data, settings: Settings, rare: Array) -> tuple[Data, Tuning]:
    if settings.robust:
        data = _without(data, absurd_observations(data), settings)
    tuning = tuned(data, settings, rare)
    for _ in range(_MOST_ROUNDS * settings.robust):
        is_wild, share = wild_observations(data, tuning)
        data = _without(data, is_wild, settings)
        if share < _RETUNE:
            break
        tuning = tuned(data, settings, rare)
    return data, tuning


@dataclass(frozen=True, eq=False)
class _Pilot:
    """A quick model from the sample, which picks out the rows that it cannot explain."""

    networks: list[Network]
    groups: list[Array]
    maps: Maps
    magnitudes: Array
    limits: Array | float = 0.0

    def errors(self, drawn: Drawn) -> Array:
        X, errors, _, _ = self.maps.applied(drawn)
        errors = errors / self.magnitudes
        for network, group in zip(self.networks, self.groups, strict=True):
            errors[:, group] -= network(X)
        return np.abs(errors)

    def surprises(self, drawn: Drawn) -> Drawn:
        return drawn.take(~(self.errors(drawn) <= self.limits).all(axis=1) & (drawn.weights > 0))


def _surprises(data: Data, tuning: Tuning, settings: Settings) -> Drawn:
    """The rows outside the sample that are further from a pilot model than any row in it."""
    view = mapped(data, tuning.maps, settings.symmetry)
    points = np.sort(
        settings.rng.permutation(len(view.sample))[: min(_PILOT_ROWS, len(view.sample) // 2 + 1)]
    )
    few = view.sample[points]
    seen = Observations(np.arange(len(few)), few.Y, few.weights)
    networks = [
        posterior(few, seen, process, group, settings.symmetry, None).network
        for process, group in zip(tuning.processes, tuning.groups, strict=True)
    ]
    pilot = _Pilot(networks, tuning.groups, tuning.maps, view.magnitudes)
    pilot = replace(pilot, limits=_MARGIN * pilot.errors(data.drawn).max(axis=0) + 1e-9)
    with progress(settings.verbose, "checking", "block", data.rows.blocks) as tick:
        return data.rows.reduce(pilot.surprises, Drawn.joined, tick)


def checked_tuning(data: Data, settings: Settings) -> tuple[Data, Tuning]:
    """The data less their wild rows, which `rows.dropped` lists, and the tuning for the rest."""
    data, tuning = _without_wild_rows(data, settings, np.empty(0, np.intp))
    if data.is_whole or (settings.spread is not None and not settings.robust):
        return data, tuning
    if not len((found := _surprises(data, tuning, settings)).X):
        return data, tuning
    # Surprises with inputs that the sample never had come first: they are the likeliest to be real.
    is_new = ((data.drawn.X.min(axis=0) > found.X) | (data.drawn.X.max(axis=0) < found.X)).any(
        axis=1
    )
    order = np.argsort(~is_new + settings.rng.random(len(is_new)))
    room = min(_MOST_ADDED, max(len(data.drawn.X) // 25, _MOST_ADDED // 20))
    added, rest = found.take(order[:room]), found.numbers[order[room:]]
    data = sampled(data.rows, data.drawn.joined(added), False, settings)
    data, tuning = _without_wild_rows(data, settings, added.numbers[is_new[order[:room]]])
    if np.isin(added.numbers, data.rows.dropped).mean() > 0.5:  # then so are the others wild
        data = replace(data, rows=replace(data.rows, dropped=np.union1d(data.rows.dropped, rest)))
    return data, tuning
