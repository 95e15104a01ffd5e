"""How the finalists' two losses decide between them, for losses that are made up."""

import math
from types import SimpleNamespace

import pytest

from fastrbf import NARX, RBFRegressor
from fastrbf.dynamics import search
from fastrbf.dynamics.judging import Verdict
from fastrbf.dynamics.steps import Steps
from tests.dynamics.systems import LAGS, record


@pytest.mark.parametrize(
    ("held_out", "own", "expected"),
    [
        ((-2.0, -1.9), (-2.0, -2.1), 0),
        ((-2.0, -1.9), (-2.0, -2.3), 1),
        ((-2.0, -1.99), (-1.0, -2.0), 1),
    ],
    ids=["a little lower", "much lower", "higher"],
)
def test_a_low_loss_on_the_record_itself_counts_in_part_and_a_high_one_in_full(
    held_out, own, expected, monkeypatch, rng
):
    u, y = record(rng, 100)
    narx = NARX(RBFRegressor(n_terms=4), free_run=False, **LAGS).fit(u, y)
    steps = Steps.of(narx._records(u, y), narx.structure_)
    fit = SimpleNamespace(network=narx.estimator_.model_.network, terms=SimpleNamespace(units=1.0))
    found, losses = [Verdict(loss, None, []) for loss in held_out], iter(own)
    monkeypatch.setattr(search, "_finalists", lambda found, _: found)
    monkeypatch.setattr(search, "final_fit", lambda *_: fit)
    monkeypatch.setattr(search, "mean_square", lambda *_: math.exp(2 * next(losses)))
    monkeypatch.setattr(search, "_is_fragile", lambda *_: False)
    assert search.winner(found, steps)[1] is found[expected]
