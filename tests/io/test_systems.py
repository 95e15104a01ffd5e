"""A system's saved blocks and information come back whole, or are refused or harmless."""

import functools
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastrbf import NARX, DivergenceError, load, save
from fastrbf._inputs.labels import ColumnLabels
from fastrbf.dynamics.band import Band
from fastrbf.dynamics.block import Block, Encoder
from fastrbf.dynamics.curve import Curve
from fastrbf.dynamics.describing import as_estimator
from fastrbf.dynamics.information import Information
from fastrbf.dynamics.steps import Steps
from fastrbf.dynamics.structure import Structure
from fastrbf.dynamics.system import System
from fastrbf.dynamics.transfer import Transfer
from fastrbf.io.entries import Reader
from fastrbf.io.estimators import read_estimator
from tests.io.test_format import forge, forgeries

U, Y = np.random.default_rng(0).normal(size=(2, 40, 2))


@functools.cache
def system():
    """Built by hand, with a block that has an encoder and one that has none."""
    rng = np.random.default_rng(1)
    curves = [Curve(rng.normal(size=3), width, rng.normal(size=4)) for width in (0.7, 0.9, 1.1)]
    encoder = Encoder(1, 0.3, curves[0], rng.normal(size=(2, 5, 3)), rng.normal(size=2))
    slow = Transfer(np.array([-0.9, 0.2]), rng.normal(size=(2, 2)), (1, 2))
    static = Transfer(np.zeros(0), np.array([[0.0], [2.0]]), (0, 0))
    blocks = (
        Block(slow, rng.normal(size=2), curves[1], [0, 1], encoder),
        Block(static, rng.normal(size=2), curves[2], [2, 3]),
    )
    blank = Structure.blank([(U, Y)], (ColumnLabels(), ColumnLabels()), False)
    structure = replace(blank.with_lags([1], []), blocks=blocks)
    steps, model = Steps.of([(U, Y)], structure), NARX()
    linear = System.linear(structure, rng.uniform(-0.3, 0.3, (2, 1 + structure.width)))
    model.estimator_, model.structure_ = as_estimator(linear, steps, np.ones(2)), structure
    model.band_, model._information = (
        Band.unknown(2),
        Information.of(model.estimator_.model_, [(U, Y)], steps),
    )
    return model


def answers(model):
    stepper = model.stepper(U[:9], Y[:9])
    stepper.observe(U[9], Y[9])
    found = [model.simulate(U, Y[:9]), stepper.step(U[10]), model.linearize(U[0], Y[0]).A]
    return [*found, model.structure_.input_range]


@pytest.fixture
def arrays(tmp_path):
    save(system(), tmp_path / "model")
    return {key: array for key, array in np.load(tmp_path / "model").items() if key != "sha256"}


def test_a_saved_system_runs_and_learns_as_it_did(tmp_path):
    save(model := system.__wrapped__(), tmp_path / "model")
    loaded = load(tmp_path / "model")
    for _ in range(3):
        for found, expected in zip(answers(loaded), answers(model), strict=True):
            assert_array_equal(found, expected)
        for own in loaded, model:
            own.partial_fit(U, Y[::-1], forgetting=0.9)
        save(loaded, tmp_path / "model")
        loaded = load(tmp_path / "model")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "folder",
    [
        "blocks/0/encoder",
        "blocks/0",
        "blocks/0/curve",
        "blocks/1",
        "information",
        "information/1",
        "u",
    ],
)
def test_forged_entries_are_refused_or_harmless(folder, arrays):
    """The archive is left out, which has its own tests and would take most of the time."""
    keys = [key for key in arrays if key.rpartition("/")[0] == folder]
    assert keys
    for key in keys:
        for forged in None, *forgeries(arrays[key]):
            entries = {k: v for k, v in (arrays | {key: forged}).items() if v is not None}
            try:
                model = read_estimator(Reader(entries))
            except ValueError:
                continue
            with suppress(DivergenceError):
                answers(model)
                if folder.startswith("information") and model._information:
                    model.partial_fit(U, Y)


@pytest.mark.parametrize(
    ("key", "forged"),
    [
        ("blocks/0/b", np.zeros((2, 0))),
        ("blocks/0/delays", np.array([-1, 2])),
        ("blocks/0/delays", np.array([1, 2**40])),
        ("blocks/0/lags", np.array([-1, 0])),
        ("blocks/1/lags", np.zeros(0, int)),
        ("blocks/0/middle", np.zeros(3)),
        ("blocks/0/curve/width", np.array(0.0)),
        ("blocks/0/curve/weights", np.ones(3)),
        ("blocks/0/encoder/output", np.array(2)),
        ("blocks/0/encoder/weights", np.zeros((2, 0, 3))),
        ("blocks/0/encoder/level", np.zeros(1)),
        ("blocks/0/encoder/inverse/centers", np.full(3, np.nan)),
        ("information/roots", -np.ones((2, 2))),
        ("information/0/used", np.arange(1, 8)),
        ("information/1/factor", np.zeros((7, 7))),
        ("information/1/pull", np.zeros(1)),
        ("information/pending", np.array(1)),
        ("information/recent", np.zeros((2, 4))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_entry_is_named(key, forged, arrays, tmp_path):
    assert key in arrays
    forge(tmp_path / "model", arrays | {key: forged})
    with pytest.raises(ValueError, match=f"damaged.*'{key}'"):
        load(tmp_path / "model")
