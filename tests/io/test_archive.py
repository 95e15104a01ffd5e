from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.svm import SVR

from fastrbf import NARX, RBFRegressor, load, save
from tests.models import ALL_MODELS, FRAME, MODELS, NEWER_MODELS, X, Y, answers


@pytest.fixture
def path(tmp_path):
    save(MODELS["regressor"](), tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("name", ALL_MODELS)
def test_a_loaded_model_is_the_same(name, path):
    model = ALL_MODELS[name]()
    save(model, path)
    loaded = load(path)
    assert_array_equal(answers(loaded), answers(model))
    for attribute in "choices_", "loo_score_":
        assert getattr(loaded, attribute, None) == getattr(model, attribute, None)
    assert vars(loaded).keys() == vars(model).keys()
    assert [p.name for p in path.parent.iterdir()] == ["model"]


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        *(("format_1", name) for name in MODELS),
        *(("format_2", name) for name in MODELS | NEWER_MODELS),
    ],
)
def test_released_files_still_open(folder, name):
    files = Path(__file__).parents[1] / folder
    expected = np.load(files / "answers.npz")[name]
    assert_allclose(
        answers(load(files / f"{name}.npz")),
        expected,
        rtol=1e-7,
        atol=1e-9 if folder == "format_1" else 1e-5,
    )


def test_a_loaded_model_can_be_refitted(path):
    assert_array_equal(answers(clone(load(path)).fit(FRAME, Y)), answers(load(path)))


@pytest.mark.slow
def test_truncated_and_damaged_files(path):
    whole, expected = path.read_bytes(), answers(load(path))
    for cut in range(0, len(whole), 997):
        path.write_bytes(whole[:cut])
        with pytest.raises(ValueError, match="truncated or damaged"):
            load(path)
    for at in range(0, len(whole), 97):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 255]) + whole[at + 1 :])
        try:
            assert_array_equal(answers(load(path)), expected)  # a byte that nothing reads
        except ValueError as error:
            assert "truncated or damaged" in str(error)


def test_foreign_edited_and_newer_files(path):
    arrays = dict(np.load(path, allow_pickle=False))
    for contents, message in [
        ({"x": X}, "not a fastrbf model"),
        (arrays | {"centers": X}, "checksum"),
        (arrays | {"centers": np.array([print])}, "not a fastrbf model"),
        (arrays | {"format_version": 4}, "version 4.*Upgrade"),
    ]:
        with path.open("wb") as file:
            np.savez(file, **contents)
        with pytest.raises(ValueError, match=message):
            load(path)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    before = path.read_bytes()
    with pytest.raises(ValueError, match="not fitted"):
        save(RBFRegressor(), path)
    for foreign in SVR(), NARX(SVR(), y_lags=[1], u_lags=[0]).fit(X, Y):
        with pytest.raises(TypeError, match="SVR"):
            save(foreign, path)

    def full(file, **_):
        file.write(b"half")
        raise OSError("disk full")

    monkeypatch.setattr(np, "savez", full)
    with pytest.raises(OSError, match="disk full"):
        save(MODELS["grid"](), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_the_one_limit_of_an_older_output_map_holds_on_both_sides():
    path = Path(__file__).parents[1] / "format_2" / "mapped.npz"
    anchor, gain, limit = (
        np.load(path)[f"output_map/{name}"] for name in ("anchor", "gain", "limit")
    )
    found = load(path).model_.network.output_map.back(np.array([-limit, -limit - 2]))
    edge = anchor - gain * np.sinh(limit)
    assert_allclose(found, [edge, edge - 2 * gain * np.cosh(limit)])
